/* A model may allow the activations of a product to be rounded to bytes, with a scale for each block of K. A machine
 * that has instructions for bytes takes it at its word:
 *
 *   scale[m, b] = max over i of |a[m, b * block + i]| / 127
 *   bytes[m, b, i] = rint(a[m, b * block + i] / scale[m, b])
 *
 * The product stays one of floats, bytes times scale, so any family can compute it; gemm_blocks does so in integers. */
#include "rewrite/byte_blocks.h"

#include "ir/live.h"
#include <float.h>

/* Adding 1.5 * 2^23 rounds ties to even, and leaves the integer in the low bits. Unlike a cast, that is defined for a
 * NaN too; and PoCL's rint() takes 20 instructions. */
static Expr nearest_byte(Expr x) {
  const double shift = 12582912;
  return ex_cast(ex_bitcast(ex_add(x, ex_like(x, shift)), TYPE_I32), TYPE_I8);
}

/* The blocks take the place of the product's last axis, which only the weight depends on. */
static Expr rounded_lhs(const Tensor *t) {
  Graph *graph = t->graph;
  int last = t->shape.rank - 1, summed = t->shape.rank, block = t->byte_block;
  Shape blocks = t->shape;
  blocks.dim[last] = t->inner.dim[0] / block;
  Shape elements = blocks;
  shape_append(graph->ctx, &elements, block);
  Coords row = coords_of(graph, &blocks, 0), at = coords_of(graph, &elements, 0);
  Expr a = ex_bind(t->lhs, summed, ex_add(ix_mul(at.at[last], block), at.at[summed]));

  Expr peak = ex_load(tensor_reduce(TYPE_F32, blocks, SHAPE(block), OP_MAX, ex_unary(OP_ABS, a)), row);
  Expr step = ex_mul(peak, ex_like(peak, 1.0 / INT8_MAX));
  Tensor *scales = tensor_map(TYPE_F32, blocks, ex_max(step, ex_like(step, FLT_MIN)));
  Tensor *bytes = tensor_map(TYPE_I8, elements, nearest_byte(ex_div(a, ex_load(scales, row))));

  Expr k = ex_var(graph, summed, t->inner.dim[0]);
  row.at[last] = at.at[last] = ix_div(k, block);
  at.at[summed] = ix_mod(k, block);
  return ex_mul(ex_cast(ex_load(bytes, at), TYPE_F32), ex_load(scales, row));
}

bool rounds_to_byte_blocks(const Graph *graph, const Machine *machine) {
  for (int i = 0; i < graph->tensors.count && machine->nibble_product; i++)
    if (graph->tensors.at[i]->byte_block) return true;
  return false;
}

void round_to_byte_blocks(Graph *graph, const Machine *machine) {
  if (!rounds_to_byte_blocks(graph, machine)) return;
  Tensors live = live_tensors(graph);
  Map latest = {0}; /* from an input to the last product that rounded it */
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    if (!t->byte_block || !tensor_elements(t)) continue;
    const Tensor *sibling = map_get(&latest, t->lhs);
    map_put(graph->ctx, &latest, t->lhs, t);
    graph->origin = t->origin;
    bool shares = sibling && sibling->byte_block == t->byte_block && sibling->branch == t->branch;
    t->lhs = shares ? sibling->lhs : rounded_lhs(t);
  }
}
