#include "ir/sweep.h"

#include "base/mapping.h"
#include "ir/eval.h"
#include "ir/region.h"
#include "ir/rewrite.h"
#include "ir/scalar.h"

enum { ROW = 256 };

/* A node's values along the row: one where it does not move with the row, else all. */
typedef struct Register {
  Expr e;
  const struct Register *arg[3]; /* of a load: its position and guard */
  const void *data;
  Scalar *at;
  int step;
} Register;

typedef struct {
  const Sweep *sweep;
  int axis;
  Map by_expr;
  Vec(Register *) registers;
} Program;

static const Register *compile(Program *p, Expr e) {
  Register *r = map_get(&p->by_expr, e);
  if (r) return r;
  Context *ctx = e->graph->ctx;
  r = NEW(ctx, Register);
  *r = (Register){.e = e, .step = p->axis >= 0 && has_slot(e->vars, p->axis)};
  if (e->op == OP_LOAD) {
    r->arg[0] = compile(p, coords_flatten(e->graph, load_coords(e), &e->tensor->shape));
    r->arg[1] = compile(p, load_guard(e));
    r->data = map_get(p->sweep->data, e->tensor);
  } else {
    for (int i = 0; i < e->count; i++) r->arg[i] = compile(p, e->arg[i]);
  }
  map_put(ctx, &p->by_expr, e, r);
  PUSH(ctx, p->registers, r);
  return r;
}

#define ARG(n) r->arg[n]->at[i * r->arg[n]->step]
#define EACH(statement)                                                                                                \
  for (int i = 0; i < count; i++) (statement)

static void run_load(const Register *r, int count) {
  const Tensor *t = r->e->tensor;
  uint64_t elements = (uint64_t)tensor_elements(t);
  for (int i = 0; i < count; i++) {
    int64_t position = ARG(0).i;
    if (!ARG(1).i)
      r->at[i].i = 0;
    else if ((uint64_t)position >= elements)
      fail(t->graph->ctx, "internal error: a load of node '%s' is out of bounds", t->origin->node);
    else if (t->type == TYPE_F32)
      r->at[i].f = ((const UnalignedFloat *)r->data)[position];
    else
      r->at[i] = element_get(t->type, r->data, position);
  }
}

/* The operators that weights pass through get loops of their own. */
static bool run_common(const Register *r, int count) {
  Op op = r->e->op;
  if (r->e->type == TYPE_INDEX && op == OP_ADD)
    EACH(r->at[i].i = (int64_t)((uint64_t)ARG(0).i + (uint64_t)ARG(1).i));
  else if (r->e->type == TYPE_INDEX && op == OP_MUL)
    EACH(r->at[i].i = (int64_t)((uint64_t)ARG(0).i * (uint64_t)ARG(1).i));
  else if (r->e->type == TYPE_F32 && op == OP_MUL)
    EACH(r->at[i].f = (float)(ARG(0).f * ARG(1).f));
  else if (op == OP_LT && r->e->arg[0]->type == TYPE_INDEX)
    EACH(r->at[i].i = ARG(0).i < ARG(1).i);
  else
    return false;
  return true;
}

static void run(const Register *r, const int64_t *point, int count) {
  Expr e = r->e;
  if (run_common(r, count)) return;
  switch (e->op) {
  case OP_CONST: r->at[0] = e->value; break;
  case OP_VAR: EACH(r->at[i].i = point[e->slot] + i); break;
  case OP_TURN: r->at[0].i = e->region->now; break;
  case OP_LOAD: run_load(r, count); break;
  case OP_CAST: EACH(r->at[i] = scalar_cast(e->type, e->arg[0]->type, ARG(0))); break;
  case OP_BITCAST: EACH(r->at[i] = scalar_bitcast(e->type, e->arg[0]->type, ARG(0))); break;
  case OP_SELECT: EACH(r->at[i] = ARG(0).i ? ARG(1) : ARG(2)); break;
  default: EACH(r->at[i] = scalar_apply(e->op, e->arg[0]->type, ARG(0), ARG(e->count - 1)));
  }
}

/* The last axis that is long enough to pay for a row, else the longest. */
static int row_axis(const Sweep *s) {
  int best = s->rank - 1;
  for (int i = best; i >= 0 && !s->in_order && s->extent[best] < 16; i--)
    if (s->extent[i] > s->extent[best]) best = i;
  return best;
}

/* Steps to the next row, and gives the slots that changed: none at the end. */
static Slots advance(const Sweep *s, int axis, int64_t *point) {
  Slots changed = 0;
  for (int i = s->rank - 1; i >= 0; i--) {
    int64_t step = i == axis ? ROW : 1;
    if (s->extent[i] > step) changed |= one_slot(i);
    if ((point[i] += step) < s->extent[i]) return changed;
    point[i] = 0;
  }
  return 0;
}

void sweep(const Sweep *s) {
  for (int i = 0; i < s->rank; i++)
    if (!s->extent[i]) return;
  Context *ctx = s->roots[0]->graph->ctx;
  Program p = {.sweep = s, .axis = row_axis(s)};
  const Register *roots[SWEEP_ROOTS];
  for (int i = 0; i < SWEEP_ROOTS; i++) roots[i] = compile(&p, s->roots[i]);
  int64_t length = p.axis < 0 ? 1 : s->extent[p.axis], width = min_i64(length, ROW), point[AXIS_SLOTS] = {0};
  Scalar *storage = allocate_block(ctx, p.registers.count * width * (int64_t)sizeof *storage);
  for (int i = 0; i < p.registers.count; i++) p.registers.at[i]->at = storage + i * width;
  Row rows[SWEEP_ROOTS];
  for (int i = 0; i < SWEEP_ROOTS; i++) rows[i] = (Row){roots[i]->at, roots[i]->step};

  const Slots everything = ~(Slots)0; /* at first, when even constants are still to be computed */
  for (Slots changed = everything; changed; changed = advance(s, p.axis, point)) {
    int count = p.axis < 0 ? 1 : (int)min_i64(length - point[p.axis], ROW);
    for (int i = 0; i < p.registers.count; i++) {
      const Register *r = p.registers.at[i];
      if (changed == everything || r->e->vars & changed) run(r, point, r->step ? count : 1);
    }
    s->visit(s->user, rows, count);
  }
  for (int i = 0; i < p.registers.count; i++)
    if (p.registers.at[i]->data) note_bytes_read(ctx, tensor_bytes(p.registers.at[i]->e->tensor));
  release_block(ctx, storage);
  map_release(ctx, &p.by_expr);
}
