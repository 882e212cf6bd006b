/* A hook's loads and stores. Consecutive elements are one access; any others go lane by lane. */
#include "codegen/one_row.h"
#include "codegen/printer.h"
#include "codegen/repeats.h"
#include "codegen/spelling.h"
#include "ir/index.h"
#include "plan/overflow.h"

static const char *buffer_name(const Printer *p, const Tensor *memory) {
  int i = 0;
  while (p->step->arguments.at[i].buffer->memory != memory) i++;
  return format(p->ctx, "b%d", i);
}

/* Whether a guard that holds in the first and the last lane holds in all. */
static bool is_convex(const Block *s, Expr guard) {
  int64_t stride;
  if (!varies(s, guard)) return true;
  if (guard->op == OP_AND) return is_convex(s, guard->arg[0]) && is_convex(s, guard->arg[1]);
  return (guard->op == OP_LT || guard->op == OP_LE) && guard->arg[0]->type == TYPE_INDEX &&
         index_stride(ex_sub(guard->arg[0], guard->arg[1]), SLOT_LANE, &stride) &&
         !(guard->vars & s->p->varying & ~one_slot(SLOT_LANE));
}

static Expr in_all_lanes(const Block *s, Expr guard) {
  Expr first = at_lane(guard, 0);
  return ex_and(first, at_lane(guard, s->p->hook->lanes - 1));
}

typedef enum { ACCESS_SCATTERED, ACCESS_CONSECUTIVE, ACCESS_ALIGNED, ACCESS_ALTERNATE, ACCESS_STRIDED } Access;

static bool is_one_run(const Block *s, Type type, Expr position, Expr guard) {
  if (!counts_lanes(s, position) || type_size(type) > 4 || type == TYPE_U32) return false;
  return is_convex(s, guard) && !ex_is(in_all_lanes(s, guard), 0);
}

static Access access_of(const Block *s, Type type, Expr position, Expr guard) {
  if (!is_one_run(s, type, position, guard)) return ACCESS_SCATTERED;
  if (index_alignment(at_lane(position, 0)) >= s->p->hook->lanes) return ACCESS_ALIGNED;
  return s->p->plan->machine.unaligned_vectors ? ACCESS_CONSECUTIVE : ACCESS_SCATTERED;
}

/* The prelude may have its own loads and stores for these. */
static bool moves_as_words(const Block *s, Type type, int lanes) {
  return s->p->plan->machine.byte_words && type_is_byte(type) && (lanes == 4 || lanes == 8);
}

/* Summed at a pointer's width, neighbouring addresses share a register on a CPU. */
static const char *offset(Block *s, Expr position) {
  return s->p->plan->machine.cpu && is_sum(position) ? sum_value(s, position, true) : expr_text(s, position);
}

static const char *pointer(Block *s, const Tensor *memory, Expr position) {
  return format(s->p->ctx, "%s + %s", buffer_name(s->p, memory), offset(s, position));
}

/* From one lane of a load to the next, where that is even; else 0. */
static int64_t lane_stride(Expr load) {
  int64_t stride;
  return index_stride(load->arg[0], SLOT_LANE, &stride) ? stride : 0;
}

/* A GPU may move halves one by one unless it is told that their vector is aligned. Without unaligned ones, all are. */
static const char *alignment_prefix(const Block *s, int lanes, Access access) {
  const Machine *machine = &s->p->plan->machine;
  return access == ACCESS_ALIGNED && lanes > 1 && machine->unaligned_vectors && !machine->cpu ? "aligned_" : "";
}

static const char *read_memory(Block *s, Expr load, Expr position, int lanes, Access access) {
  Context *ctx = s->p->ctx;
  Type type = load->tensor->type;
  if (type == TYPE_F16)
    return format(ctx, "%sload_half_%d(%s)", alignment_prefix(s, lanes, access), lanes,
                  pointer(s, load->tensor, position));
  if (moves_as_words(s, type, lanes))
    return format(ctx, "load_%s_%d(%s)", spell_memory_type(type), lanes, pointer(s, load->tensor, position));
  if (lanes == 1)
    return format(ctx, type == TYPE_BOOL ? "(%s[%s] != 0)" : "%s[%s]", buffer_name(s->p, load->tensor),
                  bare(ctx, offset(s, position)));
  static const char *const macros[] = {
      [ACCESS_CONSECUTIVE] = "LOAD", [ACCESS_ALIGNED] = "LOAD_ALIGNED", [ACCESS_ALTERNATE] = "LOAD_ALTERNATE"};
  const char *from = pointer(s, load->tensor, position), *text;
  if (access == ACCESS_STRIDED)
    text = format(ctx, "LOAD_STRIDED(%s, %d, %s, %lld)", spell_memory_type(type), lanes, from,
                  (long long)lane_stride(load));
  else
    text = format(ctx, "%s(%s, %d, %s)", macros[access], spell_memory_type(type), lanes, from);
  if (type_size(type) < 4) text = format(ctx, "convert_int%d(%s)", lanes, text);
  return type == TYPE_BOOL ? format(ctx, "(%s != 0)", text) : text;
}

/* A CPU puts evenly spaced elements together in a register, with one guard for them all. Every other element, as under
 * a stride of 2, is two vectors and a shuffle. */
static Access spaced_access(const Block *s, Expr load) {
  Type type = load->tensor->type;
  if (!s->p->plan->machine.cpu || s->p->hook->lanes < 4 || !(type == TYPE_F32 || type_is_byte(type)))
    return ACCESS_SCATTERED;
  int64_t stride = lane_stride(load);
  if (!stride || varies(s, at_lane(load->arg[0], 0)) || !is_convex(s, load_guard(load))) return ACCESS_SCATTERED;
  return stride == 2 ? ACCESS_ALTERNATE : ACCESS_STRIDED;
}

/* In how many lanes a convex guard holds when it holds in some but not all, if those are always the same first ones,
 * as at the end of a row that is no whole number of vectors. Else 0. */
static int lanes_left(const Block *s, Expr guard) {
  int lanes = s->p->hook->lanes;
  if (guard->op == OP_AND) {
    int left = lanes_left(s, guard->arg[varies(s, guard->arg[1])]);
    return !varies(s, guard->arg[0]) || left == lanes_left(s, guard->arg[0]) ? left : 0;
  }
  /* It must read "whole vectors + lane < bound"; then the bound's remainder is the answer. */
  Sum excess;
  sum_of(&excess, ex_sub(guard->arg[0], guard->arg[1]));
  for (int i = 0; i < excess.count; i++) {
    Term term = excess.terms[i];
    bool fits = varies(s, term.atom) ? term.factor == 1 : term.factor % lanes == 0;
    if (!fits) return 0;
  }
  int64_t bound = (guard->op == OP_LE) - excess.constant;
  return (int)floor_mod(bound, lanes);
}

/* A CPU moves those lanes as a few shorter vectors. */
static int lanes_in_tail(const Block *s, Expr guard, Type type, Access access) {
  bool consecutive = access == ACCESS_CONSECUTIVE || access == ACCESS_ALIGNED;
  return s->p->plan->machine.cpu && type != TYPE_BOOL && consecutive ? lanes_left(s, guard) : 0;
}

/* The next piece of a tail, as the components of a vector. */
static const char *tail_piece(Context *ctx, int first, int count, int *lanes) {
  for (*lanes = 8; first + *lanes > count;) *lanes /= 2;
  return format(ctx, "s%.*s", *lanes, &"0123456789abcdef"[first]);
}

static const char *load_with_tail(Block *s, Expr e, const char *whole, int count) {
  Context *ctx = s->p->ctx;
  const char *all = expr_text(s, in_all_lanes(s, load_guard(e))), *some = expr_text(s, at_lane(load_guard(e), 0));
  const char *name = fresh_name(s->p), *pieces = "";
  for (int first = 0, lanes; first < count; first += lanes) {
    const char *piece = tail_piece(ctx, first, count, &lanes);
    pieces = format(ctx, "%s%s%s.%s = %s", pieces, first ? ", " : "", name, piece,
                    read_memory(s, e, at_lane(e->arg[0], first), lanes, ACCESS_CONSECUTIVE));
  }
  text_printf(&s->text, "  %s %s = 0;\n  if (%s) %s = %s;\n  else if (%s) %s;\n", type_of(s, e, s->p->hook->lanes),
              name, bare(ctx, all), name, whole, bare(ctx, some), pieces);
  return name;
}

static Access load_access(const Block *s, Expr load) {
  if (lanes_of(s, load) == 1) return ACCESS_ALIGNED;
  Access access = access_of(s, load->tensor->type, load->arg[0], load_guard(load));
  return access == ACCESS_SCATTERED ? spaced_access(s, load) : access;
}

/* NULL unless lanes share their elements. A vector that is partly outside its guard still goes lane by lane. */
static const char *load_repeats(Block *s, Expr e) {
  Expr guard = load_guard(e);
  if (!s->p->plan->machine.cpu || !is_convex(s, guard)) return NULL;
  Expr whole = in_all_lanes(s, guard), blend = blend_of_repeats(s, ex_replace(e, guard, whole));
  if (!blend) return NULL;
  const char *text = widened(s, blend, expr_text(s, blend), s->p->hook->lanes);
  return varies(s, guard) ? by_lanes(s, e, expr_text(s, whole), text) : declare(s, e, text);
}

static const char *gather(Block *s, Expr e) {
  const char *repeats = load_repeats(s, e);
  if (repeats) return repeats;
  Expr whole = ex_bool(e->graph, true), simpler = within_one_row(s, e, &whole);
  bool is_vector = simpler != e && simpler->op == OP_LOAD && varies(s, simpler);
  Access access = is_vector ? load_access(s, simpler) : ACCESS_SCATTERED;
  if (access == ACCESS_SCATTERED) return by_lanes(s, e, NULL, NULL);
  const char *text = read_memory(s, simpler, at_lane(simpler->arg[0], 0), s->p->hook->lanes, access);
  return by_lanes(s, e, expr_text(s, ex_and(whole, in_all_lanes(s, load_guard(simpler)))), text);
}

const char *load_value(Block *s, Expr e) {
  int lanes = lanes_of(s, e);
  Expr position = e->arg[0], guard = load_guard(e);
  Access access = load_access(s, e);
  if (access == ACCESS_SCATTERED) return gather(s, e);
  const char *text = read_memory(s, e, lanes > 1 ? at_lane(position, 0) : position, lanes, access);
  int tail = lanes_of(s, guard) > 1 ? lanes_in_tail(s, guard, e->tensor->type, access) : 0;
  if (tail) return load_with_tail(s, e, text, tail);
  if (lanes_of(s, guard) > 1) return by_lanes(s, e, expr_text(s, in_all_lanes(s, guard)), text);
  if (!ex_is(guard, 1)) text = format(s->p->ctx, "(%s ? %s : (%s)0)", expr_text(s, guard), text, type_of(s, e, lanes));
  return declare(s, e, text);
}

static const char *write_text(Block *s, const Store *store, Expr position, int lanes, Access access, const char *text) {
  Context *ctx = s->p->ctx;
  const Tensor *memory = store->buffer->memory;
  const char *type = spell_memory_type(memory->type);
  const char *aligned = alignment_prefix(s, lanes, access);
  if (store_may_overflow(store))
    return format(ctx, "%sstore_watched_%d(watch, %s, %s)", aligned, lanes, pointer(s, memory, position),
                  bare(ctx, text));
  if (memory->type == TYPE_F16 || moves_as_words(s, memory->type, lanes))
    return format(ctx, "%sstore_%s_%d(%s, %s)", aligned, type_opencl_name(memory->type), lanes,
                  pointer(s, memory, position), bare(ctx, text));
  if (lanes == 1)
    return format(ctx, "%s[%s] = %s", buffer_name(s->p, memory), bare(ctx, offset(s, position)), bare(ctx, text));
  if (memory->type == TYPE_BOOL) text = spell_zeros_and_ones(ctx, text, lanes);
  if (type_size(memory->type) < 4) text = format(ctx, "NARROW(%s, %d, %s)", type, lanes, text);
  return format(ctx, "STORE%s(%s, %d, %s, %s)", access == ACCESS_ALIGNED ? "_ALIGNED" : "", type, lanes,
                pointer(s, memory, position), bare(ctx, text));
}

static const char *write_memory(Block *s, const Store *store, Expr position, int lanes, Access access) {
  return write_text(s, store, position, lanes, access, widened(s, store->value, expr_text(s, store->value), lanes));
}

static const char *when(Block *s, Expr guard, const char *statement) {
  return ex_is(guard, 1) ? statement : format(s->p->ctx, "if (%s) %s", bare(s->p->ctx, expr_text(s, guard)), statement);
}

/* The value is computed as a vector even where it is stored lane by lane. */
static void store_by_lanes(Block *s, const Store *store, const char *before) {
  Expr e = store->value;
  Block loop = begin_lanes(s, "    ");
  if (varies(s, e) && fits_vector(e) && e->op != OP_LOAD) {
    const char *vector = named(s, e);
    lane_of(&loop, e, e->type == TYPE_BOOL ? spell_zeros_and_ones(s->p->ctx, vector, s->p->hook->lanes) : vector);
  }
  end_lanes(&loop, before, when(&loop, store->guard, write_memory(&loop, store, store->position, 1, ACCESS_SCATTERED)));
}

static const char *write_tail(Block *s, const Store *store, int count) {
  Context *ctx = s->p->ctx;
  const char *vector = widened(s, store->value, expr_text(s, store->value), s->p->hook->lanes), *pieces = "";
  for (int first = 0, lanes; first < count; first += lanes) {
    const char *piece = format(ctx, "(%s).%s", vector, tail_piece(ctx, first, count, &lanes));
    pieces = format(ctx, "%s%s%s", pieces, first ? ", " : "",
                    write_text(s, store, at_lane(store->position, first), lanes, ACCESS_CONSECUTIVE, piece));
  }
  return when(s, at_lane(store->guard, 0), pieces);
}

static void scatter(Block *s, const Store *store) {
  Expr whole = ex_bool(store->guard->graph, true);
  Expr position = within_one_row(s, store->position, &whole), guard = within_one_row(s, store->guard, &whole);
  Access access = access_of(s, store->buffer->type, position, guard);
  if (access == ACCESS_SCATTERED) {
    store_by_lanes(s, store, "");
    return;
  }
  Context *ctx = s->p->ctx;
  named(s, store->value);
  const char *statement = write_memory(s, store, at_lane(position, 0), s->p->hook->lanes, access);
  const char *condition = bare(ctx, expr_text(s, ex_and(whole, in_all_lanes(s, guard))));
  store_by_lanes(s, store, format(ctx, "if (%s) %s;\n  else ", condition, statement));
}

void emit_store(Block *s, const Store *store) {
  int lanes = s->p->hook->lanes;
  Access access = lanes > 1 ? access_of(s, store->buffer->type, store->position, store->guard) : ACCESS_ALIGNED;
  if (access == ACCESS_SCATTERED) {
    scatter(s, store);
    return;
  }
  if (varies(s, store->guard)) named(s, store->value);
  const char *statement = write_memory(s, store, at_lane(store->position, 0), lanes, access);
  statement = when(s, in_all_lanes(s, store->guard), statement);
  bool partial = varies(s, store->guard) && !ex_is(in_all_lanes(s, store->guard), 1);
  int tail = partial ? lanes_in_tail(s, store->guard, store->buffer->type, access) : 0;
  if (tail)
    text_printf(&s->text, "  %s;\n  else %s;\n", statement, write_tail(s, store, tail));
  else if (partial)
    store_by_lanes(s, store, format(s->p->ctx, "%s;\n  else ", statement));
  else
    text_printf(&s->text, "  %s;\n", statement);
}

void emit_prefetch(Block *s, Expr load) {
  const char *call = format(s->p->ctx, "PREFETCH(%s)", pointer(s, load->tensor, load->arg[0]));
  call = when(s, load_guard(load), call);
  text_printf(&s->text, "  %s;\n", call);
}

/* Whether the lanes where a guard holds are always the first ones. */
static bool is_prefix(const Block *s, Expr guard) {
  if (!varies(s, guard)) return true;
  if (guard->op != OP_LT || guard->arg[0]->type != TYPE_INDEX || varies(s, guard->arg[1])) return false;
  Sum sum;
  sum_of(&sum, guard->arg[0]);
  for (int i = 0; i < sum.count; i++) {
    Expr atom = sum.terms[i].atom, rising = atom->op == OP_FLOORDIV ? atom->arg[0] : atom;
    if (varies(s, atom) && (rising->op != OP_VAR || sum.terms[i].factor < 0)) return false;
  }
  return true;
}

enum { PIECE_BYTES = 16 };

/* Of the start of a load's piece, in bytes, and at most the piece's length. */
static int64_t piece_alignment(Expr load) {
  return min_i64(index_alignment(at_lane(load->arg[0], 0)), PIECE_BYTES / type_size(load->tensor->type)) *
         type_size(load->tensor->type);
}

/* How many bytes to copy for a load, or NULL where it is not one piece in a run of memory that copies can start at. */
static Expr bytes_to_copy(const Block *s, Expr load) {
  int lanes = s->p->hook->lanes;
  if (load->op != OP_LOAD || type_size(load->tensor->type) * lanes != PIECE_BYTES) return NULL;
  Expr guard = load_guard(load);
  Expr uniform = ex_bool(load->graph, true); /* the part of the guard that is the same in all lanes */
  Expr bytes = ex_index(load->graph, 0);
  while (guard->op == OP_AND && varies(s, guard->arg[0]) != varies(s, guard->arg[1])) {
    int varying = varies(s, guard->arg[1]);
    uniform = ex_and(uniform, guard->arg[1 - varying]);
    guard = guard->arg[varying];
  }
  if (!is_prefix(s, guard) || !is_one_run(s, load->tensor->type, load->arg[0], uniform)) return NULL;
  if (piece_alignment(load) < SMALLEST_COPY_BYTES) return NULL;
  for (int lane = 0; lane < lanes; lane++)
    bytes = ex_add(bytes, ex_cast(ex_and(uniform, at_lane(guard, lane)), TYPE_INDEX));
  return ix_mul(bytes, PIECE_BYTES / lanes);
}

static const char *staging_copy(Context *ctx, const Hook *hook, Expr load) {
  if (piece_alignment(load) < PIECE_BYTES) return format(ctx, "stage_by_%d", (int)piece_alignment(load));
  if (hook->rereads) return "stage_cached";
  return hook->verbatim ? "stage_once" : "stage_copy";
}

static bool chooses_whole_pieces(const Block *s, Expr e) { return e->op == OP_SELECT && !varies(s, e->arg[0]); }

/* Whether each piece is one copy or only padding, as those of a concatenation are. */
static bool is_copy_or_padding(const Block *s, Expr e) {
  if (!varies(s, e) || bytes_to_copy(s, e)) return true;
  return chooses_whole_pieces(s, e) && is_copy_or_padding(s, e->arg[1]) && is_copy_or_padding(s, e->arg[2]);
}

static const char *staging_statement(Block *s, Expr e) {
  Context *ctx = s->p->ctx;
  Expr bytes = bytes_to_copy(s, e);
  if (bytes) {
    const char *from = pointer(s, e->tensor, at_lane(e->arg[0], 0));
    return format(ctx, "%s(to, %s, %s);", staging_copy(ctx, s->p->hook, e), from, bare(ctx, expr_text(s, bytes)));
  }
  if (varies(s, e) && is_copy_or_padding(s, e)) {
    const char *condition = bare(ctx, expr_text(s, e->arg[0])), *chosen = staging_statement(s, e->arg[1]);
    return format(ctx, "if (%s) { %s }\n  else %s", condition, chosen, staging_statement(s, e->arg[2]));
  }
  const char *call = e->type == TYPE_F32 ? "stage_halves(" : "stage_bytes(";
  if (staging_may_overflow(s->p->hook)) call = "stage_watched(watch, ";
  return format(ctx, "%sto, %s);", call, widened(s, e, expr_text(s, e), s->p->hook->lanes));
}

/* A factor that already lies in memory as the tensor cores want it is copied without passing through registers. */
void emit_staging(Block *s, Expr e) {
  const char *statement = staging_statement(s, e); /* which may first declare what it needs */
  text_printf(&s->text, "  %s\n", statement);
}
