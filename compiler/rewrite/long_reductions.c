/* A reduction gets two levels where its rows alone would leave cores idle or outrun a cache, where a float sum would
 * grow inaccurate, or where it runs over a group of channels, which lie beside those of the other groups. The first
 * level reduces chunks of each row, and the second their results; very many of those get a third. */
#include "ir/polynomial.h"
#include "rewrite/passes.h"

enum { VERY_LONG = 1 << 16, RUN_CHUNK = 4096 }; /* elements */

/* What a row's place in memory will be, as far as the graph tells. */
typedef struct {
  Expr images;      /* that it spans */
  int64_t channels; /* in each */
  bool grouped;     /* they are some of many */
  bool contiguous;
  bool interleaved; /* it has all of an image's channels, which lie side by side at each pixel */
} Row;

/* Each channel of a row has `length` elements, which are cut into chunks. */
typedef struct {
  Row row;
  Expr length;
  Expr chunks, chunk; /* how many, and the elements of each but the last */
} Cut;

typedef struct {
  Graph *graph;
  Map sums; /* from a term of the first level to its sum over the chunks */
} Splitter;

static Expr term_of(const Tensor *t) {
  Type type = value_type(t->type);
  return t->body ? t->body : ex_mul(ex_cast(t->lhs, type), ex_cast(t->rhs, type));
}

static Expr at_position(const Tensor *t, Expr term, Expr position) {
  Axes inner = axes_of(&t->inner, t->shape.rank);
  Bindings bindings = {0};
  bind_axes(&bindings, &inner, position);
  return ex_substitute(term, &bindings);
}

/* ---- Where to cut ---- */

static Expr largest_load(Expr e, Expr position) {
  Exprs loads = ex_loads(e);
  Expr largest = NULL;
  for (int i = 0; i < loads.count; i++) {
    if (!(loads.at[i]->vars & position->vars) || loads.at[i]->tensor->constant) continue;
    if (!largest || tensor_elements(loads.at[i]->tensor) > tensor_elements(largest->tensor)) largest = loads.at[i];
  }
  return largest;
}

static bool is_same_for_first(Expr coordinate, Expr position, Expr count) {
  int slot = (int)position->slot;
  return !has_slot(ex_bind(coordinate, slot, ex_var_below(slot, count))->vars, slot);
}

/* ONNX has the channels in axis 1. A row that spans some has position / pixels there. */
static void look_for_channels(Expr load, Expr position, Expr length, Row *row) {
  const Shape *shape = &load->tensor->shape;
  if (shape->rank < 3 || row->channels > 1 || !(load->arg[1]->vars & position->vars)) return;
  Axes all = axes_of(shape, 0), image = axes_among(&all, ~slots_below(2));
  Expr pixels = axes_count(load->graph, &image), planes = exact_quotient(length, pixels);
  if (!planes || !is_same_for_first(load->arg[1], position, pixels)) return;

  Expr images = shape->size[1] ? NULL : exact_quotient(planes, ex_index(load->graph, shape->dim[1]));
  if (!images && !ex_is_const(planes)) return;
  row->images = images ? images : ex_index(load->graph, 1); /* unless it has only some of an image's channels */
  row->channels = images ? shape->dim[1] : planes->lo;
  row->grouped = row->channels > 1 && load->arg[1]->vars & ~position->vars;
}

/* Its channels then follow one another. Only an input's layout is certain this early. */
static bool reads_input_in_order(Expr load, Expr position) {
  const Tensor *source = load->tensor;
  if (source->kind != TENSOR_INPUT) return false;
  return !is_same_for_first(load->arg[source->shape.rank - 1], position, ex_index(load->graph, 2));
}

static Row plain_row(Graph *graph, bool contiguous) {
  return (Row){ex_index(graph, 1), .channels = 1, .contiguous = contiguous};
}

static Row trace_row(const Tensor *t) {
  enum { MOST_MAPS = 12 };
  Expr length = shape_count(t->graph, &t->inner), position = ex_var_below(t->shape.rank, length);
  Expr load = largest_load(at_position(t, term_of(t), position), position);
  Row row = plain_row(t->graph, true);
  for (int i = 0; load && i < MOST_MAPS; i++) {
    const Tensor *source = load->tensor;
    look_for_channels(load, position, length, &row);
    if (source->kind == TENSOR_MAP) {
      load = largest_load(ex_inline(load), position);
      continue;
    }
    bool channels_last = source->shape.rank > 2 && source->inner.rank > 1; /* as convolutions and pools leave them */
    row.contiguous = load->arg[channels_last ? 1 : source->shape.rank - 1]->vars & position->vars;
    row.interleaved = channels_last && row.channels > 1 && !row.grouped;
    if (row.contiguous && !row.grouped && reads_input_in_order(load, position)) return plain_row(t->graph, true);
    break;
  }
  return row;
}

/* One near the wanted size that divides the length, if there is one. */
static int64_t chunk_for(int64_t length, int64_t wanted) {
  enum { VECTOR = 8 };
  if (length <= 2 * wanted) return length;
  int64_t unit = length % VECTOR ? 1 : VECTOR;
  for (int64_t distance = 0; distance <= wanted / 2; distance += unit) {
    if (length % (wanted + distance) == 0) return wanted + distance;
    if (length % (wanted - distance) == 0) return wanted - distance;
  }
  return wanted;
}

/* A ranged length is shared evenly, so that a short row takes few turns. A chunk is a multiple of `unit`. */
static Cut cut_ranged(Row row, Expr length, int64_t most, int64_t unit) {
  Expr chunks = ix_ceil_div(length, most), units = size_ceil_div(ix_ceil_div(length, unit), chunks);
  return (Cut){row, length, chunks, ix_mul(ix_clamp(units, 1, most / unit), unit)};
}

static Cut cut_fixed(Row row, Expr length, int64_t chunk) {
  return (Cut){row, length, ix_ceil_div(length, chunk), ex_index(length->graph, chunk)};
}

/* Whether rows that lie side by side, as an image's channels do, are slow as wholes. A GPU takes several to a
 * work-group, so many more are needed to fill it. A CPU takes one vector from each pixel, and would go through more
 * than its cache holds for each. A norm goes through its rows three times. */
static bool are_slow_side_by_side(const Machine *machine, int64_t rows, int64_t length, bool of_norm) {
  enum { LONG_ON_A_CPU = 512, LONG = 1 << 11, ROWS_A_CORE = 32, LARGE = 1 << 20 };
  enum { LONG_FOR_A_NORM = 1 << 13 };
  if (machine->cpu) return length >= LONG_ON_A_CPU && rows * length * (int64_t)sizeof(float) > machine->second_cache;
  return rows < ROWS_A_CORE * machine->cores && length >= LONG &&
         (rows * length >= LARGE || (of_norm && length >= LONG_FOR_A_NORM));
}

static bool choose_cut(const Machine *machine, const Tensor *t, bool of_norm, Cut *cut) {
  enum { FEW_ROWS = 64, FEW_PIXELS = 16, SHORT = 256, WIDEST_VECTOR = 16 };
  enum { PIXELS_CHUNK = 256, PIXELS_CHUNK_ON_A_CPU = 64 };
  int64_t rows = tensor_elements(t), length = shape_elements(&t->inner);
  if (t->kind == TENSOR_CONTRACT && (rows >= FEW_ROWS || length <= VERY_LONG)) return false;
  if (length < 2 * FEW_PIXELS) return false;

  Row row = trace_row(t);
  bool reorders = !machine->cpu && t->inner.rank > 1; /* a GPU puts the channels last, if they are still an axis */
  bool by_channels = row.grouped || (row.interleaved && !reorders);      /* which would gather every vector */
  bool has_pixels = by_channels || (row.contiguous && row.channels > 1); /* whose channels a plain cut would gather */
  if (length / row.channels / size_bound(row.images) < (has_pixels ? FEW_PIXELS : SHORT)) {
    row = plain_row(t->graph, row.contiguous);
    by_channels = false;
  }
  bool slow = !row.contiguous && are_slow_side_by_side(machine, rows, length, of_norm);
  if (!by_channels && !slow && length <= VERY_LONG) return false;

  bool in_one_run = row.contiguous && row.channels == 1;
  int64_t wanted = in_one_run ? RUN_CHUNK : machine->cpu ? PIXELS_CHUNK_ON_A_CPU : PIXELS_CHUNK;
  Expr part = exact_quotient(shape_count(t->graph, &t->inner), ix_mul(row.images, row.channels));
  CHECK(t->graph->ctx, part != NULL);
  if (part->ranged) {
    *cut = cut_ranged(row, part, wanted, in_one_run ? WIDEST_VECTOR : 1);
    return true;
  }

  /* A CPU's vectors would have to be gathered where they cross from one run of the last axis to the next. */
  int64_t run = t->inner.dim[t->inner.rank - 1];
  bool odd_runs = machine->cpu && in_one_run && run % machine->lanes && run >= SHORT && run <= VERY_LONG;
  *cut = cut_fixed(row, part, odd_runs ? run : chunk_for(part->lo, wanted));
  return true;
}

/* ---- The two levels ---- */

/* The first level has two more axes: the chunks of all images, and the channels. */
static Shape shape_of_chunks(const Tensor *t, Cut cut) {
  Shape shape = t->shape;
  shape_append_size(&shape, ex_mul(cut.row.images, cut.chunks));
  shape_append(t->graph->ctx, &shape, cut.row.channels);
  return shape;
}

static Expr first_of_chunk(Cut cut, Expr chunk) { return ex_mul(size_mod(chunk, cut.chunks), cut.chunk); }

static Expr through_views(void *user, Expr load) {
  bool is_view = load->tensor->kind == TENSOR_MAP && !load->tensor->constant && load->tensor->body->op == OP_LOAD;
  return is_view && !load->tensor->pinned ? ex_map_loads(ex_inline(load), through_views, user) : load;
}

/* A place past the end of a channel is never read, but would seem to lie in the next one, and keep the divisions of a
 * reshape from cancelling. So they cancel first, for a pixel that is known to lie inside. */
static Expr at_pixel(const Tensor *t, Expr term, Cut cut, Expr plane, Expr place) {
  Expr first = ex_mul(plane, cut.length);
  if (cut.row.channels == 1 || ex_is(ex_lt(place, cut.length), 1)) return at_position(t, term, ex_add(first, place));
  term = at_position(t, term, ex_add(first, ex_var_below(SLOT_PIXEL, cut.length)));
  return ex_bind(ex_map_loads(term, through_views, NULL), SLOT_PIXEL, place);
}

/* Reduces a term of t's domain over each chunk. `around`, if given, is subtracted first and the difference squared. */
static Expr reduce_chunks(Splitter *s, const Tensor *t, Cut cut, Expr term, Expr around) {
  Shape shape = shape_of_chunks(t, cut);
  Coords at = coords_of(s->graph, &shape, 0);
  Expr chunk = at.at[shape.rank - 2], channel = at.at[shape.rank - 1];
  Expr place = ex_add(first_of_chunk(cut, chunk), ex_var_below(shape.rank, cut.chunk));
  term = at_pixel(t, term, cut, ex_add(ix_mul(size_div(chunk, cut.chunks), cut.row.channels), channel), place);
  Expr inside = ex_lt(place, cut.length), nothing = ex_identity(s->graph, t->combine, term->type);
  term = ex_guarded(inside, term, nothing);
  /* With a guard on its load too, `around` could not be an earlier pass of the same step. */
  if (around) term = ex_select(inside, ex_mul(ex_sub(term, around), ex_sub(term, around)), nothing);

  Tensor *known = t->combine == OP_ADD ? map_get(&s->sums, term) : NULL;
  Shape inner = SIZES(cut.chunk);
  if (known && shape_equal(&known->shape, &shape) && shape_equal(&known->inner, &inner)) return ex_load(known, at);
  Tensor *chunks = tensor_reduce(term->type, shape, inner, t->combine, term);
  if (t->combine == OP_ADD) map_put(s->graph->ctx, &s->sums, term, chunks);
  return ex_load(chunks, at);
}

static Expr through_maps(Expr e) {
  while (e->op == OP_LOAD && e->tensor->kind == TENSOR_MAP && ex_is(load_guard(e), 1)) e = ex_inline(e);
  return e;
}

/* The x - r of a sum of (x - r)^2 in which r is the same along the row, as in a variance; else NULL. */
static Expr squared_difference(const Tensor *t) {
  Expr term = t->kind == TENSOR_REDUCE && t->combine == OP_ADD ? through_maps(t->body) : NULL;
  if (!term || term->op != OP_MUL || term->arg[0] != term->arg[1] || !type_is_float(term->type)) return NULL;
  Expr difference = through_maps(term->arg[0]);
  return difference->op == OP_SUB && !(difference->arg[1]->vars & ~slots_below(t->shape.rank)) ? difference : NULL;
}

/* Over a chunk of n elements with mean m, sum (x - r)^2 = sum (x - m)^2 + n (m - r)^2. So the first level need not wait
 * for the row's mean, and shares its pass over the data with that mean's own first level. */
static Expr variance_of_chunks(Splitter *s, const Tensor *t, Cut cut, Expr difference) {
  Expr chunk = ex_var_below(t->shape.rank, ex_mul(cut.row.images, cut.chunks));
  Expr left = ex_sub(cut.length, first_of_chunk(cut, chunk));
  Expr count = ex_cast(ex_min(left, cut.chunk), difference->type);
  Expr mean = ex_div(reduce_chunks(s, t, cut, difference->arg[0], NULL), count);
  Expr offset = ex_sub(mean, difference->arg[1]);
  return ex_add(reduce_chunks(s, t, cut, difference->arg[0], mean), ex_mul(count, ex_mul(offset, offset)));
}

static void split_reduction(Splitter *s, Tensor *t, Cut cut) {
  s->graph->origin = t->origin;
  Expr difference = squared_difference(t);
  t->body = difference ? variance_of_chunks(s, t, cut, difference) : reduce_chunks(s, t, cut, term_of(t), NULL);
  t->kind = TENSOR_REDUCE;
  t->inner = SIZES(ex_mul(cut.row.images, cut.chunks), ex_index(s->graph, cut.row.channels));
  t->lhs = t->rhs = NULL;
}

/* By tensor id: whether it is a variance, or the mean that one is taken around. */
static bool *find_statistics(Graph *graph, const Tensors *live) {
  bool *found = NEW_ARRAY(graph->ctx, bool, graph->tensors.count);
  for (int i = live->count - 1; i >= 0; i--) {
    const Tensor *t = live->at[i];
    Expr difference = squared_difference(t);
    if (!difference && !(found[t->id] && t->kind == TENSOR_MAP)) continue;
    found[t->id] = true;
    Exprs loads = ex_loads(difference ? difference->arg[1] : t->body);
    for (int j = 0; j < loads.count; j++) found[loads.at[j]->tensor->id] = true;
  }
  return found;
}

void split_long_reductions(Graph *graph, const Machine *machine) {
  Splitter s = {graph, {0}};
  Tensors live = live_tensors(graph);
  const bool *of_norm = find_statistics(graph, &live);
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    bool reduces = t->kind == TENSOR_REDUCE || t->kind == TENSOR_CONTRACT;
    Cut cut;
    if (!reduces || t->constant || !tensor_elements(t) || t->shape.rank + 2 > MAX_RANK) continue;
    if (!choose_cut(machine, t, of_norm[t->id], &cut)) continue;
    split_reduction(&s, t, cut);
    Expr results = shape_count(graph, &t->inner); /* of the first level, which lie in one run */
    if (!results->ranged && results->lo > VERY_LONG)
      split_reduction(&s, t, cut_fixed(plain_row(graph, true), results, chunk_for(results->lo, RUN_CHUNK)));
  }
}
