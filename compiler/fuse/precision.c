/* With --precision fp16, tensors are stored as halves and tensor cores multiply halves, wherever that is safe and gains
 * something. So may a GPU's products of a few terms. All other arithmetic is in float. A float16 model's own tensors
 * are halves either way. */
#include "fuse/precision.h"

#include "fuse/half_range.h"
#include "ir/region.h"

/* Below these, rounding would save next to nothing. */
enum { FEW_ELEMENTS = 256, FEW_WEIGHTS = 4096 };

typedef struct {
  const Fusion *fusion;
  const HalfRisk *risks; /* by tensor id */
} Decision;

/* Whether its values must not pass through a half at all. */
static bool stays_float(const Decision *d, const Tensor *t) {
  return t->origin->keep_fp32 || d->risks[t->id].beyond_range || d->risks[t->id].below_range;
}

/* The result of a reduction or a scan that adds, which grows with its length. A few terms are as a few Adds, unless
 * they are sums themselves, as the levels of a long one are. */
static bool is_long_sum(const Tensor *t) {
  enum { FEW_TERMS = 4 };
  if (t->kind == TENSOR_CONTRACT || t->combine != OP_ADD) return false;
  if (t->kind != TENSOR_REDUCE || shape_elements(&t->inner) > FEW_TERMS) return true;
  Exprs terms = ex_loads(t->body);
  for (int i = 0; i < terms.count; i++)
    if (terms.at[i]->tensor->kind == TENSOR_REDUCE) return true;
  return false;
}

static bool is_safe_as_half(const Decision *d, const Tensor *t) {
  const Fused *state = fused(d->fusion, t);
  if (t->type != TYPE_F32 || !tensor_may_be_half(t) || t->kind == TENSOR_INPUT || state->output) return false;
  if (t->sources || is_store_part(t)) return false; /* rounding would add up over the turns */
  if (stays_float(d, t) || d->risks[t->id].needs_float || state->compared) return false;
  return state->role != ROLE_MEMBER || !is_long_sum(t);
}

static bool gains_as_half(const Decision *d, const Tensor *t) {
  if (fused(d->fusion, t)->role == ROLE_MEMBER) return tensor_elements(t) > FEW_ELEMENTS;
  bool is_matrix = axes_of(&t->shape, 0).count > 1; /* no bias or scale */
  return is_matrix && tensor_elements(t) > FEW_WEIGHTS;
}

/* Whether an operand of a contraction or an attention may be rounded to a half. */
static bool fits_half(const Decision *d, Expr e) {
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++)
    if (loads.at[i]->tensor->kind == TENSOR_DATA && stays_float(d, loads.at[i]->tensor)) return false;
  bool is_half_already = e->op == OP_ROUND_HALF || (e->op == OP_LOAD && e->tensor->type == TYPE_F16);
  return e->type == TYPE_F32 && (d->fusion->graph->fp16 || is_half_already);
}

static void decide_operands(const Decision *d, Group *group) {
  const Tensor *root = group->root, *result = group->members.at[0];
  if (value_type(root->type) != TYPE_F32) return;
  group->precision.may_transform = !root->origin->keep_fp32;
  if (stays_float(d, result)) return;
  bool fp16 = d->fusion->graph->fp16, own_halves = root->type == TYPE_F16;
  if (root->kind == TENSOR_ATTENTION) {
    /* Its probabilities are rounded too, so halves among its operands are not reason enough. */
    bool fits = fits_half(d, root->query) && fits_half(d, root->key) && fits_half(d, root->values);
    group->precision.half_operands = own_halves || (fp16 && fits);
  } else if (root->kind == TENSOR_CONTRACT) {
    group->precision.half_operands = own_halves || (fits_half(d, root->lhs) && fits_half(d, root->rhs));
    group->precision.half_products = fp16 && group->precision.half_operands;
    bool is_outer_product = shape_elements(&root->inner) == 1; /* as of positions and rates, which gives angles */
    Expr weight = weight_is_lhs(group) ? root->lhs : root->rhs;
    group->precision.half_weights = fp16 && !is_outer_product && fits_half(d, weight);
  }
}

static bool stores_small_elements(const Fusion *fusion, const Group *group) {
  for (int i = 0; i < group->members.count; i++)
    if (fused(fusion, group->members.at[i])->stored && type_size(group->members.at[i]->type) < 4) return true;
  return false;
}

void decide_precision(const Fusion *fusion) {
  Graph *graph = fusion->graph;
  Decision d = {fusion, graph->fp16 ? find_half_risks(fusion) : NEW_ARRAY(graph->ctx, HalfRisk, fusion->tensor_count)};
  for (int i = 0; i < fusion->order.count; i++) {
    const Tensor *t = fusion->order.at[i];
    Fused *state = fused(fusion, t);
    state->half_if_large = is_safe_as_half(&d, t);
    state->storage = state->half_if_large && gains_as_half(&d, t) ? TYPE_F16 : t->type;
  }
  for (int i = 0; i < fusion->groups.count; i++) {
    Group *group = fusion->groups.at[i];
    if (group->root) decide_operands(&d, group);
    group->precision.small_elements = graph->fp16 || stores_small_elements(fusion, group);
  }
}
