#include "step/streams.h"

#include "ir/constants.h"
#include "memory/weights.h"

enum { BYTE_BITS = 8 };

static bool reads_only_constants(Expr e) {
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++)
    if (!loads.at[i]->tensor->constant) return false;
  return loads.count && !e->ranged;
}

/* The one axis of a plain load that runs along K, or -1. */
static int axis_along(Expr load, Axis k) {
  int found = -1;
  if (load->op != OP_LOAD || !ex_is(load_guard(load), 1)) return -1;
  for (int i = 0; i < load->tensor->shape.rank; i++) {
    if (!has_slot(load->arg[i]->vars, k.slot)) continue;
    if (found >= 0 || load->arg[i] != axis_var(load->graph, k)) return -1;
    found = i;
  }
  return found;
}

/* In rows of whole pieces, unless it has another layout already. */
static bool lay_out(Planner *p, StreamedWeight *weight, Expr load, Type storage) {
  Layout wanted = layout_plain(&load->tensor->shape);
  layout_make_fastest(&wanted, weight->k_axis);
  weight->at = load_coords(load);
  weight->buffer = weight_buffer(p->memory, load->tensor, storage, &wanted);
  const Layout *layout = &weight->buffer->layout;
  if (layout_fastest_axis(layout) != weight->k_axis || layout->panel || layout->word) return false;
  return layout->padded.dim[weight->k_axis] * type_size(storage) % STREAM_PIECE_BYTES == 0;
}

/* The terms of a piece of it, or 0 if it cannot be streamed. */
static int take_weight(Planner *p, StreamedWeight *weight, Expr e, Axis k, const GemmWeight *known) {
  Fields *fields = &weight->fields;
  *fields = fields_in(e, k);
  if (fields->bits) {
    int terms = STREAM_PIECE_BYTES * BYTE_BITS / fields->bits;
    weight->k_axis = fields->bytes.k_axis;
    return fields_share_blocks(fields, k, terms) && lay_out(p, weight, fields->load, fields->load->type) ? terms : 0;
  }
  weight->k_axis = axis_along(e, k);
  if (weight->k_axis < 0) return 0;
  Type storage = known ? known->storage : fused(p->fusion, e->tensor)->storage;
  if (storage != TYPE_F16 && storage != TYPE_F32) return 0;
  return lay_out(p, weight, e, storage) ? STREAM_PIECE_BYTES / type_size(storage) : 0;
}

static bool add_product(Planner *p, Streams *s, int pass, Expr factor, Expr e, const GemmWeight *known) {
  StreamedWeight weight = {.pass = pass};
  int terms = take_weight(p, &weight, e, s->k.at[0], known);
  if (!terms || s->k.at[0].extent % terms || factor->type != TYPE_F32) return false;
  if (s->factor && (s->factor != factor || s->piece_terms != terms)) return false;
  s->factor = factor;
  s->piece_terms = terms;
  PUSH(p->ctx, s->weights, weight);
  return true;
}

static bool see_contraction(Planner *p, Streams *s, const Gemm *gemm) {
  const GemmWeight *weight = &gemm->weight;
  if (gemm->type != TYPE_F32 || gemm->batch.count || !reads_only_constants(gemm->b)) return false;
  s->m = gemm->m;
  s->n = gemm->n;
  if (!weight->constant) return add_product(p, s, 0, gemm->a, gemm->b, NULL);
  Coords at = {.rank = weight->constant->shape.rank};
  if (weight->batch_axis >= 0) at.at[weight->batch_axis] = ex_index(p->graph, 0);
  at.at[weight->k_axis] = axes_position(p->graph, &gemm->k);
  at.at[weight->n_axis] = axes_position(p->graph, &gemm->n);
  return add_product(p, s, 0, gemm->a, ex_load(weight->constant, at), weight);
}

/* Which of a term's factors is a matrix of weights, or -1. */
static int weight_in(Expr term, const Axes *rows) {
  for (int i = 1; term->op == OP_MUL && i >= 0; i--)
    if (term->arg[i]->vars & axes_slots(rows) && reads_only_constants(term->arg[i])) return i;
  return -1;
}

static bool stores_only_rows(const Planner *p, const Group *group) {
  for (int i = 0; i < group->members.count; i++) {
    const Fused *member = fused(p->fusion, group->members.at[i]);
    if (member->stored && !member->per_row) return false;
  }
  return true;
}

static bool see_passes(Planner *p, Streams *s) {
  const RowReduction *r = s->reduction;
  Slots of_weights = 0, of_others = 0;
  for (int i = 0; i < r->pass_count; i++) {
    Expr term = r->passes[i].term;
    if (r->passes[i].combine != OP_ADD || term->type != TYPE_F32 || term->vars & ~slots_below(AXIS_SLOTS)) return false;
    int side = weight_in(term, &r->rows);
    of_others |= side < 0 ? term->vars : term->arg[1 - side]->vars;
    if (side < 0) {
      PUSH(p->ctx, s->statistics, i);
      continue;
    }
    if (!add_product(p, s, i, term->arg[1 - side], term->arg[side], NULL)) return false;
    of_weights |= term->arg[side]->vars;
  }
  Axes rows = axes_among(&r->group->domain, axes_slots(&r->rows));
  s->m = axes_among(&rows, ~of_weights);
  s->n = axes_among(&rows, of_weights);
  return s->weights.count && !(of_others & axes_slots(&s->n)) && stores_only_rows(p, r->group);
}

const Streams *streams_of(Planner *p, const Work *work) {
  const RowReduction *r = work->reduction;
  if (!r || r->columns.count != 1) return NULL;
  Streams *s = KEEP(p->ctx, Streams, r, .k = r->columns);
  bool seen = work->group->root ? work->gemm && see_contraction(p, s, work->gemm) : see_passes(p, s);
  return seen && axes_size(&s->m) <= THIN_ROWS ? s : NULL;
}
