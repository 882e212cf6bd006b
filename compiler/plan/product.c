/* A contraction as a batch of matrix products, C[m, n] = sum over k of A[m, k] * B[k, n], and the hooks that all three
 * families of GEMM share. A convolution is the same with a window in A's addresses. */
#include "plan/passes.h"
#include "plan/planner.h"

static Product product_of(Planner *p, const Group *group) {
  const Tensor *root = group->root;
  Product product = {.group = group, .type = value_type(root->type), .a = root->lhs, .b = root->rhs};
  const Tensor *written = group->members.at[0]; /* where a quantized weight is not yet inlined */
  bool swaps = reads_only_weights(written->lhs) && !reads_only_weights(written->rhs);
  if (swaps) {
    product.a = root->rhs;
    product.b = root->lhs;
  }
  product.packed = product.b->loads && (swaps || reads_only_weights(written->rhs));
  product.batch = axes_among(&group->domain, product.a->vars & product.b->vars);
  product.m = axes_among(&group->domain, ~product.b->vars);
  product.n = axes_among(&group->domain, ~product.a->vars & product.b->vars);
  product.k = axes_of(&root->inner, root->shape.rank);
  product.all = axes_join(&group->domain, &product.k);
  sort_by_stride(p, &(Exprs){&product.a, 1, 1}, &product.all, &product.k);
  product.flops = 2 * axes_size(&product.all);
  return product;
}

Buffer *pack_factor(Planner *p, const Product *product, int64_t padded_k, int64_t padded_n, int64_t panel) {
  const Axes *parts[] = {&product->batch, &product->k, &product->n};
  Shape shape = SHAPE(axes_size(parts[0]), axes_size(parts[1]), axes_size(parts[2]));
  Bindings bindings = {0};
  for (int i = 0; i < shape.rank; i++) bind_axes(&bindings, parts[i], ex_var(p->graph, i, shape.dim[i]));
  Expr element = ex_substitute(product->b, &bindings);
  Tensor *table = map_get(&p->table_of, element), *source = ex_loads(product->b).at[0]->tensor;
  if (!table || !shape_equal(&table->shape, &shape)) {
    table = tensor_map(element->op == OP_LOAD ? element->tensor->type : element->type, shape, element);
    table->name = source->name;
    map_put(p->ctx, &p->table_of, element, table);
  }
  Layout layout = layout_plain(&shape);
  layout.padded = SHAPE(shape.dim[AXIS_BATCH], padded_k, padded_n);
  if (!panel && shape.dim[AXIS_N] == 1 && shape.dim[AXIS_BATCH] > 1) {
    layout_make_fastest(&layout, AXIS_BATCH);
  } else {
    layout_make_fastest(&layout, AXIS_K);
    layout.panel_axis = AXIS_N;
    layout.panel = panel;
  }
  bool wide = product->group->root->origin->keep_fp32 || node_of(&p->fusion, product->group->members.at[0])->wide ||
              shape.dim[AXIS_K] == 1;
  return weight_buffer(p, table, &layout, !wide && is_narrow(p, product->b));
}

bool runs_along_k(const Planner *p, const Product *product, Expr factor, const Axes *own) {
  Exprs roots = {&factor, 1, 1};
  Axis k = axes_last(&product->k), other = axes_last(own);
  double k_stride = stride_along(p, &roots, &product->all, k),
         other_stride = stride_along(p, &roots, &product->all, other);
  bool short_run = k.extent % 4 && product->k.count > 1 && other.extent > k.extent;
  return other.slot < 0 || (k_stride <= other_stride && !(short_run && other_stride <= 4));
}

const char *product_work(Planner *p, const Product *product) {
  const char *a = product->a->op != OP_LOAD                                  ? "computed"
                  : ex_is(load_guard(product->a), 1) && product->k.count < 2 ? "plain"
                                                                             : "window";
  const char *type = multiplies_bytes(product)                       ? "bytes"
                     : p->options->half && product->type == TYPE_F32 ? "half"
                                                                     : type_name(product->group->root->type);
  int stores = 0;
  Exprs values = group_exprs(p, product->group);
  for (int i = 0; i < values.count; i++) stores += 1 + ex_loads(values.at[i]).count;
  return format(p->ctx, "%s:b%lld:m%lld:n%lld:k%lld:%s:%s:s%d", type, (long long)axes_size(&product->batch),
                (long long)axes_size(&product->m), (long long)axes_size(&product->n), (long long)axes_size(&product->k),
                a, product->packed ? "weight" : "tensor", stores);
}

Hook *add_factor_hook(Planner *p, Step *step, const Product *product, bool is_b, const Buffer *packed, bool along_k,
                      int lanes, int64_t padded_k) {
  Builder b = begin_hook(p, step, is_b ? "load_b" : "load_a", lanes);
  if (packed) {
    Coords at = {.rank = 3};
    at.at[AXIS_BATCH] = hook_index(&b, "batch", axes_size(&product->batch));
    at.at[AXIS_N] = hook_position(&b, "n", packed->layout.padded.dim[AXIS_N], !along_k);
    at.at[AXIS_K] = hook_position(&b, "k", padded_k, along_k);
    Expr inside = ix_below(at.at[AXIS_K], packed->layout.padded.dim[AXIS_K]);
    b.hook->result =
        ex_cast(load_buffer(inside, packed, layout_position(p->graph, &packed->layout, at)), product->type);
    return b.hook;
  }
  hook_axes(&b, "batch", &product->batch, false, 0);
  hook_axes(&b, is_b ? "n" : "m", is_b ? &product->n : &product->m, !along_k, 0);
  hook_axes(&b, "k", &product->k, along_k, padded_k);
  Expr factor = is_b ? product->b : product->a;
  /* Past K, an integer A meets zeros in B, so it may as well be its padding. */
  bool any = !is_b && !type_is_float(factor->type) && factor->op == OP_SELECT && ex_is_const(factor->arg[2]);
  b.hook->result = ex_cast(hook_expr(&b, factor, any ? factor->arg[2] : ex_like(factor, 0)), product->type);
  return b.hook;
}

void add_product_store(Planner *p, Step *step, const Product *product, int lanes) {
  Builder b = begin_hook(p, step, "store", lanes);
  hook_axes(&b, "batch", &product->batch, false, 0);
  hook_axes(&b, "m", &product->m, false, 0);
  hook_axes(&b, "n", &product->n, true, 0);
  hook_value(&b, "sum", SLOT_RESULT, product->type, true);
  hook_stores(&b, product->group, STORE_ALL);
}

void define_sizes(Planner *p, Step *step, const Product *product) {
  define(p, step, "M", axes_size(&product->m));
  define(p, step, "N", axes_size(&product->n));
  define(p, step, "K", axes_size(&product->k));
  step->flops = product->flops;
}

void finish_product(Planner *p, Step *step, const Product *product, int64_t bm, int64_t bn, int64_t split) {
  int64_t tiles =
      axes_size(&product->batch) * ceil_div(axes_size(&product->m), bm) * ceil_div(axes_size(&product->n), bn);
  define_sizes(p, step, product);
  if (split > 1) {
    Buffer *partials = new_buffer(p, BUFFER_SCRATCH, product->type, SHAPE(tiles, split, bm * bn));
    Buffer *arrivals = new_buffer(p, BUFFER_COUNTERS, TYPE_U32, SHAPE(tiles));
    partials->name = arrivals->name = product->group->root->origin->node;
    partials->reason = "the partial sums of a product that is split along K";
    arrivals->reason = "counts the parts of a split product that have arrived";
    define_buffer(p, step, "PARTIALS", partials);
    define_buffer(p, step, "ARRIVALS", arrivals);
  }
  finish_step(p, step, tiles * split);
}

/* With too few rows or columns to reuse a loaded element, a product is a reduction: matrix-vector, or depthwise. */
static void plan_thin_product(Planner *p, const Product *product) {
  Expr b = product->b;
  if (product->packed) {
    const Buffer *packed = pack_factor(p, product, axes_size(&product->k), axes_size(&product->n), 0);
    Coords at = {.rank = 3};
    at.at[AXIS_BATCH] = axes_position(p->graph, &product->batch);
    at.at[AXIS_K] = axes_position(p->graph, &product->k);
    at.at[AXIS_N] = axes_position(p->graph, &product->n);
    b = load_buffer(ex_bool(p->graph, true), packed, layout_position(p->graph, &packed->layout, at));
  }
  Expr a = ex_cast(product->a, product->type);
  Pass pass = {OP_ADD, ex_mul(a, ex_cast(b, product->type))};
  plan_reduction(p, (Reduction){product->group, product->group->domain, product->k, &pass, 1});
}

void plan_product(Planner *p, const Group *group) {
  enum { FEW = 4 };
  Product product = product_of(p, group);
  bool few_rows = axes_size(&product.m) <= (p->machine->cpu ? !product.packed : FEW);
  if (few_rows || axes_size(&product.n) < FEW || (product.type != TYPE_F32 && product.type != TYPE_I32)) {
    plan_thin_product(p, &product);
    return;
  }
  /* The batch comes after the rows, so that the groups of a convolution's channels lie together. */
  bool grouped = product.packed && product.batch.count;
  Axes outer = grouped ? axes_join(&product.m, &product.batch) : axes_join(&product.batch, &product.m),
       order = axes_join(&outer, &product.n);
  add_group_buffers(p, group, &order);
  if (p->machine->cpu)
    plan_register_gemm(p, &product);
  else if (!plan_tensor_gemm(p, &product))
    plan_local_gemm(p, &product);
}
