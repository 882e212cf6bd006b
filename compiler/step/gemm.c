#include "step/gemm.h"

#include "ir/constants.h"
#include "memory/address.h"
#include "memory/weights.h"

static Expr address_of_factor(const Planner *p, const Gemm *gemm, Expr factor) {
  return main_address(p->memory, &(Exprs){&factor, 1, 1}, &gemm->all);
}

/* B as a new constant of [batch, K, N]. */
static GemmWeight tabulated_weight(const Gemm *gemm) {
  const Axes *parts[] = {&gemm->batch, &gemm->k, &gemm->n};
  Shape shape = SHAPE(axes_size(parts[0]), axes_size(parts[1]), axes_size(parts[2]));
  Bindings bindings = {0};
  for (int i = 0; i < shape.rank; i++) bind_axes(&bindings, parts[i], ex_var(gemm->b->graph, i, shape.dim[i]));
  Expr element = ex_substitute(gemm->b, &bindings);
  Tensor *table = tensor_map(element->op == OP_LOAD ? element->tensor->type : element->type, shape, element);
  table->name = ex_loads(gemm->b).at[0]->tensor->name;
  return (GemmWeight){table, .batch_axis = 0, .k_axis = 1, .n_axis = 2};
}

static bool is_variable_of(Expr index, const Axes *axes) {
  return axes->count == 1 && index->op == OP_VAR && index->slot == axes->at[0].slot;
}

/* B as the model's own matrix, which other readers then share, if it is that matrix or its transpose. */
static GemmWeight matrix_weight(const Gemm *gemm) {
  Expr load = without_views(gemm->b);
  if (load->op != OP_LOAD || !ex_is(load_guard(load), 1)) return (GemmWeight){0};
  const Shape *shape = &load->tensor->shape;
  if (shape->rank != 2 || shape_elements(shape) != axes_size(&gemm->k) * axes_size(&gemm->n)) return (GemmWeight){0};
  for (int k_axis = 0; k_axis < 2; k_axis++)
    if (is_variable_of(load->arg[k_axis], &gemm->k) && is_variable_of(load->arg[1 - k_axis], &gemm->n))
      return (GemmWeight){load->tensor, .batch_axis = -1, .k_axis = k_axis, .n_axis = 1 - k_axis};
  return (GemmWeight){0};
}

static GemmWeight weight_of(const Gemm *gemm) {
  GemmWeight weight = matrix_weight(gemm);
  if (!weight.constant) weight = tabulated_weight(gemm);
  weight.storage = gemm->group->precision.half_weights ? TYPE_F16 : weight.constant->type;
  return weight;
}

static Gemm arrange(const Planner *p, const Group *group, bool swaps) {
  const Tensor *root = group->root;
  Gemm gemm = {.group = group, .type = value_type(root->type)};
  gemm.a = swaps ? root->rhs : root->lhs;
  gemm.b = swaps ? root->lhs : root->rhs;
  gemm.batch = axes_among(&group->domain, gemm.a->vars & gemm.b->vars);
  gemm.m = axes_among(&group->domain, ~gemm.b->vars);
  gemm.sides = root->paired ? 2 : 1;
  gemm.columns = axes_among(&group->domain, ~gemm.a->vars & gemm.b->vars);
  gemm.all = axes_of_domain(root);
  gemm.n = axes_among(&gemm.all, axes_slots(&gemm.columns));
  gemm.k = axes_of(&root->inner, root->shape.rank);
  gemm.flops = ix_mul(axes_count(p->graph, &gemm.all), 2);
  sort_by_stride(address_of_factor(p, &gemm, gemm.a), &gemm.all, &gemm.k);
  return gemm;
}

/* Whether A lies in the order that later layers want: as a layer with a weight leaves it, or as the model writes it.
 * That of a product of two activations, say, is an accident. */
static bool lies_as_wanted(const Planner *p, const Gemm *gemm) {
  const Group *producer = fused(p->fusion, gemm->a->tensor)->group;
  if (!producer) return false;
  const Tensor *root = producer->root;
  if (!root) return !(gemm->a->arg[gemm->a->tensor->shape.rank - 1]->vars & axes_slots(&gemm->k));
  return root->kind == TENSOR_CONTRACT && (reads_only_weights(root->lhs) || reads_only_weights(root->rhs));
}

/* Whether a weight sums over the tokens of an activation whose channels lie together, as in a mixer. */
static bool mixes_tokens(const Planner *p, const Gemm *gemm) {
  enum { FEWEST_OUTPUTS = 48, PIECE = 8 }; /* that fill most of a block's rows; halves */
  if (gemm->a->op != OP_LOAD || gemm->b->op != OP_LOAD || gemm->group->root->inner.rank != 1) return false;
  if (gemm->batch.count || gemm->sides > 1 || axes_size(&gemm->n) < FEWEST_OUTPUTS) return false;
  if (runs_along_k(p, gemm, gemm->a, &gemm->m)) return false;
  return load_alignment(p->memory, gemm->a, &gemm->m, PIECE) >= PIECE && lies_as_wanted(p, gemm);
}

Gemm gemm_of(Planner *p, const Group *group) {
  bool swaps = weight_is_lhs(group);
  Gemm gemm = arrange(p, group, swaps);
  bool is_weight = gemm.b->loads && (swaps || reads_only_weights(group->members.at[0]->rhs));
  /* Tensor cores transpose only B. With the weight as A, the results keep their channels together too. */
  bool on_tensor_cores = p->machine->matrix != MATRIX_NONE && group->precision.half_operands;
  if (is_weight && on_tensor_cores && mixes_tokens(p, &gemm)) return arrange(p, group, !swaps);
  if (is_weight && !axes_are_ranged(&gemm.k)) gemm.weight = weight_of(&gemm);
  return gemm;
}

bool runs_along_k(const Planner *p, const Gemm *gemm, Expr factor, const Axes *own) {
  enum { FEWEST_LANES = 4 };
  Axis k = axes_last(&gemm->k), other = axes_last(own);
  if (other.slot < 0) return true;
  Expr address = address_of_factor(p, gemm, factor);
  double k_stride = stride_along(address, &gemm->all, k);
  double other_stride = stride_along(address, &gemm->all, other);
  /* As the taps of a convolution over channels-first data: contiguous, but too few for a vector. */
  bool short_run = axis_alignment(k) < FEWEST_LANES && gemm->k.count > 1 && other.extent > k.extent;
  return k_stride <= other_stride && !(short_run && other_stride <= FEWEST_LANES);
}

static const char *describe_a(const Gemm *gemm) {
  if (gemm->a->op != OP_LOAD) return "computed";
  return ex_is(load_guard(gemm->a), 1) && gemm->k.count < 2 ? "plain" : "window";
}

static const char *describe_type(const Planner *p, const Gemm *gemm) {
  if (multiplies_bytes(gemm)) return "bytes";
  return p->graph->fp16 && gemm->type == TYPE_F32 ? "half" : type_name(gemm->group->root->type);
}

const char *describe_gemm(const Planner *p, const Gemm *gemm) {
  int accesses = 0; /* of the epilogue */
  Exprs values = group_exprs(p->fusion, gemm->group);
  for (int i = 0; i < values.count; i++) accesses += 1 + ex_loads(values.at[i]).count;
  return format(p->ctx, "%s:b%lld:m%lld:n%lld:k%lld:%s:%s:s%d%s", describe_type(p, gemm),
                (long long)axes_size(&gemm->batch), (long long)axes_size(&gemm->m), (long long)axes_size(&gemm->n),
                (long long)axes_size(&gemm->k), describe_a(gemm), gemm->weight.constant ? "weight" : "tensor", accesses,
                gemm->sides > 1 ? ":paired" : "");
}

/* ---- The weight ---- */

Layout weight_along_k(const Gemm *gemm, int64_t padded_k) {
  const GemmWeight *weight = &gemm->weight;
  if (!weight->constant) return (Layout){0};
  Layout layout = layout_plain(&weight->constant->shape);
  layout.padded.dim[weight->k_axis] = padded_k;
  bool depthwise = !gemm->n.count && gemm->batch.count; /* whose vectors run along the channels, its batch */
  layout_make_fastest(&layout, depthwise ? weight->batch_axis : weight->k_axis);
  return layout;
}

Layout weight_in_panels(const Gemm *gemm, int64_t panel) {
  const GemmWeight *weight = &gemm->weight;
  if (!weight->constant) return (Layout){0};
  Layout layout = layout_plain(&weight->constant->shape);
  layout.padded.dim[weight->n_axis] = round_up(axes_size(&gemm->n), panel);
  layout.panel_axis = weight->n_axis;
  layout.panel = panel;
  layout_make_fastest(&layout, weight->k_axis);
  return layout;
}

Layout weight_in_words(const Gemm *gemm, int64_t panel, int terms) {
  Layout layout = weight_in_panels(gemm, panel);
  if (!gemm->weight.constant || terms == 1) return layout;
  layout.padded.dim[gemm->weight.k_axis] = round_up(axes_size(&gemm->k), terms);
  layout.word_axis = gemm->weight.k_axis;
  layout.word = terms;
  return layout;
}

Buffer *pack_weight(Planner *p, const Gemm *gemm, Layout wanted) {
  if (!gemm->weight.constant) return NULL;
  return weight_buffer(p->memory, gemm->weight.constant, gemm->weight.storage, &wanted);
}

Expr load_weight(const Gemm *gemm, const Buffer *packed, Expr batch, Expr k, Expr n) {
  const GemmWeight *weight = &gemm->weight;
  const Shape *padded = &packed->layout.padded;
  Coords at = {.rank = padded->rank};
  if (weight->batch_axis >= 0) at.at[weight->batch_axis] = batch;
  at.at[weight->k_axis] = k;
  at.at[weight->n_axis] = n;
  Expr inside = ix_below(k, padded->dim[weight->k_axis]);
  inside = ex_and(inside, ix_below(n, padded->dim[weight->n_axis]));
  return load_buffer(inside, packed, layout_position(k->graph, &packed->layout, at));
}

/* ---- Hooks ---- */

static HookBuilder begin_factor(Planner *p, Step *step, const Gemm *gemm, const Axes *own, FactorHook how) {
  bool is_a = own == &gemm->m;
  HookBuilder b = begin_hook(p, step, is_a ? "load_a" : "load_b", how.lanes);
  hook_axes(&b, "batch", &gemm->batch, BY_ELEMENT);
  hook_axes(&b, is_a ? "m" : "n", own, by_vector_if(!how.along_k));
  hook_padded_axes(&b, "k", &gemm->k, by_vector_if(how.along_k), how.padded_k);
  return b;
}

Hook *add_load_a(Planner *p, Step *step, const Gemm *gemm, FactorHook how) {
  HookBuilder b = begin_factor(p, step, gemm, &gemm->m, how);
  /* Past K, an integer A meets zeros in B, so it may as well be its padding. */
  bool padded = !type_is_float(gemm->a->type) && gemm->a->op == OP_SELECT && ex_is_const(gemm->a->arg[2]);
  b.hook->result = ex_cast(hook_expr(&b, gemm->a, padded ? gemm->a->arg[2] : ex_like(gemm->a, 0)), how.type);
  return b.hook;
}

Hook *add_load_b(Planner *p, Step *step, const Gemm *gemm, FactorHook how) {
  if (!how.packed) {
    HookBuilder b = begin_factor(p, step, gemm, &gemm->n, how);
    b.hook->result = ex_cast(hook_expr(&b, gemm->b, ex_like(gemm->b, 0)), how.type);
    return b.hook;
  }
  HookBuilder b = begin_hook(p, step, "load_b", how.lanes);
  Expr batch = hook_index(&b, "batch", axes_count(p->graph, &gemm->batch));
  Expr n = hook_position(&b, "n", ex_index(p->graph, max_i64(axes_size(&gemm->n), how.padded_n)),
                         by_vector_if(!how.along_k));
  Expr k =
      hook_position(&b, "k", ex_index(p->graph, max_i64(axes_size(&gemm->k), how.padded_k)), by_vector_if(how.along_k));
  b.hook->result = ex_cast(load_weight(gemm, how.packed, batch, k, n), how.type);
  return b.hook;
}

static void add_store(Planner *p, Step *step, const Gemm *gemm, int lanes, bool along_m) {
  HookBuilder b = begin_hook(p, step, "store", lanes);
  hook_axes(&b, "batch", &gemm->batch, BY_ELEMENT);
  hook_axes(&b, "m", &gemm->m, by_vector_if(along_m));
  hook_axes(&b, "n", &gemm->columns, by_vector_if(!along_m));
  hook_vector(&b, "sum", SLOT_RESULT, gemm->type);
  if (gemm->sides > 1) hook_vector(&b, "other", SLOT_RESULT + 1, gemm->type);
  hook_stores(&b, gemm->group, STORE_ALL);
}

void add_gemm_store(Planner *p, Step *step, const Gemm *gemm, int lanes) { add_store(p, step, gemm, lanes, false); }

void add_gemm_store_along_m(Planner *p, Step *step, const Gemm *gemm, int lanes) {
  add_store(p, step, gemm, lanes, true);
}

static bool stores_along(const Planner *p, const Gemm *gemm, Axis axis) {
  const Group *group = gemm->group;
  for (int i = 0; i < group->members.count; i++) {
    const Fused *member = fused(p->fusion, group->members.at[i]);
    if (!member->stored) continue;
    Expr position = position_in_buffer(p->memory, group->members.at[i], member->at);
    if (stride_along(position, &group->domain, axis) != 1) return false;
  }
  return gemm->n.count > 0;
}

bool stores_along_m(const Planner *p, const Gemm *gemm) { return stores_along(p, gemm, axes_last(&gemm->m)); }

bool stores_along_n(const Planner *p, const Gemm *gemm) {
  return stores_along(p, gemm, (Axis){axes_last(&gemm->n).slot, .extent = 2});
}

void add_products(Planner *p, Step *step, const Gemm *gemm) {
  enum { LANES = 4 };
  add_template(p, step, "products");
  define_type(p, step, "Number", gemm->type, 1);
  define_type(p, step, "Vector", gemm->type, LANES);
  if (!multiplies_bytes(gemm)) return;
  define_text(p, step, "DOT", format(p->ctx, "dot_%c%c", sign_letter(gemm->a), sign_letter(gemm->b)));
  p->integer_dot |= p->machine->dot == DOT_EXTENSION;
}

void define_gemm_sizes(Planner *p, Step *step, const Gemm *gemm) {
  define_size(p, step, "M", axes_count(p->graph, &gemm->m));
  define_size(p, step, "N", axes_count(p->graph, &gemm->n));
  define_size(p, step, "K", ix_at_least(axes_count(p->graph, &gemm->k), 1)); /* the hooks give 0 past the real one */
}

int64_t count_blocks(const Gemm *gemm, int64_t bm, int64_t bn) {
  return axes_likely(&gemm->batch) * ceil_div(axes_likely(&gemm->m), bm) * ceil_div(axes_likely(&gemm->n), bn);
}

static Expr count_real_blocks(Graph *graph, const Gemm *gemm, int64_t bm, int64_t bn) {
  Expr down = ix_ceil_div(axes_count(graph, &gemm->m), bm), across = ix_ceil_div(axes_count(graph, &gemm->n), bn);
  return ex_mul(ex_mul(axes_count(graph, &gemm->batch), down), across);
}

Expr define_gemm_blocks(Planner *p, Step *step, const Gemm *gemm, int64_t bm, int64_t bn, int64_t split) {
  Expr blocks = count_real_blocks(p->graph, gemm, bm, bn);
  define_gemm_sizes(p, step, gemm);
  if (split > 1) define_partials(p, step, blocks, gemm->type, SHAPE(split, bm * bn));
  return ix_mul(blocks, split);
}

void finish_gemm(Planner *p, Step *step, const Gemm *gemm, int64_t bm, int64_t bn, int64_t split) {
  finish_sized_step(p, step, define_gemm_blocks(p, step, gemm, bm, bn, split));
}
