/* Products of quantized tensors become products of their bytes. With a = sa (A - za) and b = sb (B - zb),
 *
 *   sum a b = sa sb (sum A B - zb sum A - za sum B + K za zb),
 *
 * where the sums over one factor fold away for a weight, and drop out where the other's zero point is 0. What follows
 * the integer product is ordinary maps, so it fuses into the store. */
#include "rewrite/passes.h"

enum { MOST_DEPTH = 12, MOST_TERMS = INT32_MAX / (255 * 255) };
enum { EXACT_TERMS = 256 }; /* the products of bytes that a float adds up exactly */

/* guard ? (bytes - zero) * scale : 0 */
typedef struct {
  Expr bytes, guard, zero, scale; /* scale may be NULL */
} Quantized;

static bool match(Expr e, Quantized *q, int depth);

static bool match_under(Expr guard, Expr e, Quantized *q, int depth) {
  if (!match(e, q, depth) || (q->zero->vars | (q->scale ? q->scale->vars : 0)) & guard->vars) return false;
  q->guard = ex_and(q->guard, guard);
  return true;
}

static bool match(Expr e, Quantized *q, int depth) {
  if (++depth > MOST_DEPTH) return false;
  switch (e->op) {
  case OP_LOAD: {
    Expr plain = ex_load(e->tensor, load_coords(e));
    if (!type_is_byte(e->type))
      return e->tensor->kind == TENSOR_MAP && match_under(load_guard(e), ex_inline(plain), q, depth);
    *q = (Quantized){plain, load_guard(e), ex_number(e->graph, TYPE_I32, 0), NULL};
    return true;
  }
  case OP_CAST: return (e->type == TYPE_I32 || e->type == TYPE_F32) && match(e->arg[0], q, depth) && !q->scale;
  case OP_SELECT: return ex_is(e->arg[2], 0) && !e->arg[0]->loads && match_under(e->arg[0], e->arg[1], q, depth);
  case OP_SUB:
    if (e->type != TYPE_I32 || !match(e->arg[0], q, depth) || !ex_is(q->zero, 0) || !ex_is(q->guard, 1)) return false;
    q->zero = e->arg[1];
    return true;
  case OP_MUL:
    if (e->type != TYPE_F32 || !match(e->arg[0], q, depth) || e->arg[1]->vars & q->guard->vars) return false;
    q->scale = q->scale ? ex_mul(q->scale, e->arg[1]) : e->arg[1];
    return true;
  default: return false;
  }
}

/* The same values from bytes of the other sign, which are 128 less or more. `twins` has such a copy of each tensor,
 * which fusion puts in its producer's store. */
static void change_sign(Quantized *q, Map *twins) {
  Tensor *bytes = q->bytes->tensor, *twin = map_get(twins, bytes);
  Type type = bytes->type == TYPE_I8 ? TYPE_U8 : TYPE_I8;
  Expr shift = ex_like(q->zero, type == TYPE_U8 ? 128 : -128);
  if (!twin) {
    Expr value = ex_cast(ex_load(bytes, tensor_coords(bytes)), TYPE_I32);
    twin = tensor_map(type, bytes->shape, ex_cast(ex_add(value, shift), type));
    map_put(bytes->graph->ctx, twins, bytes, twin);
  }
  q->bytes = ex_load(twin, load_coords(q->bytes));
  q->zero = ex_add(q->zero, shift);
}

/* Padding takes the zero point, which a byte must be able to hold. */
static bool can_pad(const Quantized *q) {
  return ex_is(q->guard, 1) || ex_cast(ex_cast(q->zero, q->bytes->type), TYPE_I32) == q->zero;
}

static Expr padded_bytes(const Quantized *q) {
  if (ex_is(q->guard, 1)) return q->bytes;
  return ex_guarded(q->guard, q->bytes, ex_cast(q->zero, q->bytes->type));
}

static bool match_factor(Expr factor, Slots summed, Quantized *q) {
  return match(factor, q, 0) && !((q->zero->vars | (q->scale ? q->scale->vars : 0)) & summed) && can_pad(q);
}

/* The factor as bytes, or NULL; with `twins`, of the other sign. A padded one stays a plain load of a map, so that its
 * window can be read back. */
static Expr byte_factor(Expr factor, Quantized *q, Map *twins) {
  if (twins) change_sign(q, twins);
  if (ex_is(q->guard, 1) || factor->op != OP_LOAD || !ex_is(load_guard(factor), 1)) return padded_bytes(q);
  Quantized own;
  if (!match(factor->tensor->body, &own, 0) || !can_pad(&own)) return NULL;
  if (twins) change_sign(&own, twins);
  Expr body = padded_bytes(&own);
  return ex_load(tensor_map(body->type, factor->tensor->shape, body), load_coords(factor));
}

/* Each result has its own weights and its own inputs, so no instruction for several terms can be fed. */
static bool is_depthwise(const Tensor *t) {
  return !(t->rhs->vars & ~t->lhs->vars & slots_below(t->shape.rank)) && reads_only_weights(t->rhs);
}

static Expr sum_of_factor(const Tensor *t, Expr bytes) {
  Shape shape = t->shape;
  for (int i = 0; i < shape.rank; i++)
    if (!has_slot(bytes->vars, i)) shape_set_size(&shape, i, ex_index(t->graph, 1));
  return ex_load(tensor_reduce(TYPE_I32, shape, t->inner, OP_ADD, ex_cast(bytes, TYPE_I32)), tensor_coords(t));
}

static Expr folded(const Tensor *t, Expr e) {
  Axes axes = axes_of(&t->shape, 0);
  return e->vars && e->op != OP_LOAD && reads_only_weights(e) ? tabulate(e, &axes) : e;
}

static bool factor_product(Tensor *t, const Machine *machine, Map *twins) {
  Axes inner = axes_of(&t->inner, t->shape.rank);
  if (t->type != TYPE_I32 && (t->type != TYPE_F32 || axes_size(&inner) > MOST_TERMS)) return false;
  Quantized a, b;
  t->graph->origin = t->origin;
  if (!match_factor(t->lhs, axes_slots(&inner), &a) || !match_factor(t->rhs, axes_slots(&inner), &b)) return false;

  /* A CPU multiplies single floats faster than integers. An instruction for bytes may want other signs; a weight keeps
   * its own, so that all targets share it. */
  bool in_floats = machine->cpu && is_depthwise(t) && axes_size(&inner) <= EXACT_TERMS;
  Signs signs = is_depthwise(t) ? SIGNS_ANY : machine->dot_signs;
  if (machine->word_product && !in_floats) signs = machine->word_product->signs;
  bool changes = !takes_signs(signs, a.bytes->type, b.bytes->type), changes_b = a.bytes->tensor->constant;
  Expr lhs = byte_factor(t->lhs, &a, changes && !changes_b ? twins : NULL);
  Expr rhs = byte_factor(t->rhs, &b, changes && changes_b ? twins : NULL);
  if (!lhs || !rhs) return false;

  /* The sums come first in the expression, and so run before the product whose store reads them. */
  Expr offset = ex_like(a.zero, 0);
  if (!ex_is(a.zero, 0)) {
    Expr centred = ex_sub(sum_of_factor(t, rhs), ex_mul(b.zero, ex_cast(axes_count(t->graph, &inner), TYPE_I32)));
    offset = folded(t, ex_mul(centred, ex_unary(OP_NEG, a.zero)));
  }
  if (!ex_is(b.zero, 0)) offset = ex_sub(offset, ex_mul(sum_of_factor(t, lhs), b.zero));
  Type summed = in_floats ? TYPE_F32 : TYPE_I32;
  Expr sum = ex_load(tensor_contract(summed, t->shape, t->inner, lhs, rhs), tensor_coords(t));
  sum = ex_cast(ex_add(offset, ex_cast(sum, TYPE_I32)), t->type);
  Expr scale = a.scale && b.scale ? ex_mul(a.scale, b.scale) : a.scale ? a.scale : b.scale;
  become_map(t, scale ? ex_mul(sum, folded(t, scale)) : sum);
  return true;
}

/* The output stage, byte(min(max(rint(x / scale) + zero, low), high)), with the scale as a multiplier. Adding 1.5 *
 * 2^23 rounds ties to even and leaves the integer in the low bits, which spares a GPU its slowest conversions. */
static void shorten_output_stage(Tensor *t) {
  const double shift = 12582912;
  Expr e = t->body;
  if (e->op != OP_CAST || e->arg[0]->op != OP_MIN || e->arg[0]->arg[0]->op != OP_MAX) return;
  Expr high = e->arg[0]->arg[1], low = e->arg[0]->arg[0]->arg[1], rounded = e->arg[0]->arg[0]->arg[0];
  Expr zero = rounded->op == OP_ADD ? rounded->arg[1] : ex_like(rounded, 0);
  if (rounded->op == OP_ADD) rounded = rounded->arg[0];
  if (rounded->op != OP_ROUND || rounded->type != TYPE_F32 || rounded->arg[0]->op != OP_DIV) return;
  Expr x = rounded->arg[0]->arg[0], scale = rounded->arg[0]->arg[1];
  Expr constants[] = {high, low, zero};
  for (int i = 0; i < COUNT_OF(constants); i++)
    if (!ex_is_const(constants[i]) || ex_cast(ex_cast(constants[i], t->type), TYPE_F32) != constants[i]) return;
  if (!ex_is_const(scale) || !(scale->value.f > 1e-30)) return;

  Expr ratio = ex_mul(x, ex_div(ex_like(scale, 1), scale));
  ratio = ex_max(ratio, ex_sub(low, zero));
  ratio = ex_min(ratio, ex_sub(high, zero));
  Expr bits = ex_bitcast(ex_add(ratio, ex_like(ratio, shift)), TYPE_I32);
  t->body = ex_cast(ex_add(bits, ex_cast(zero, TYPE_I32)), t->type);
}

void factor_quantized_products(Graph *graph, const Machine *machine) {
  Map twins = {0};
  Tensors live = live_tensors(graph);
  bool *after_product = NEW_ARRAY(graph->ctx, bool, graph->tensors.count); /* through maps alone */
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    if (t->constant || !tensor_elements(t)) continue;
    Exprs loads = t->kind == TENSOR_MAP ? tensor_loads(t) : (Exprs){0};
    for (int j = 0; j < loads.count; j++) after_product[t->id] |= after_product[loads.at[j]->tensor->id];
    if (after_product[t->id] && type_is_byte(t->type)) shorten_output_stage(t);
    if (t->kind == TENSOR_CONTRACT) after_product[t->id] = factor_product(t, machine, &twins);
  }
}
