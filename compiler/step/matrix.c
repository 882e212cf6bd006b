#include "step/matrix.h"

#include "ir/polynomial.h"
#include "memory/address.h"

enum { ROW_SLOT, K_SLOT };

static Expr row_variable(Graph *graph, const Axes *rows) { return ex_var_below(ROW_SLOT, axes_count(graph, rows)); }
static Expr k_variable(const Gemm *gemm) { return ex_var(gemm->a->graph, K_SLOT, axes_size(&gemm->k)); }

static Matrix matrix_of_load(const Planner *p, const Gemm *gemm, Expr load) {
  LinearIndex address;
  if (gemm->batch.count || axes_are_ranged(&gemm->k) || load->op != OP_LOAD || !ex_is(load_guard(load), 1))
    return (Matrix){0};
  if (!read_linear_index(load->arg[0], &address) || !ex_is_const(address.offset)) return (Matrix){0};
  int64_t strides[] = {[ROW_SLOT] = 0, [K_SLOT] = 0};
  for (const Digit *digit = address.digits; digit < address.digits + address.count; digit++)
    if (ex_is_const(digit->weight)) strides[digit->variable->slot] = digit->weight->lo;
  if (strides[K_SLOT] != 1 || strides[ROW_SLOT] < axes_size(&gemm->k)) return (Matrix){0};
  Buffer *buffer = buffer_of(p->memory, load->tensor);
  return (Matrix){buffer, address.offset->lo * type_size(buffer->type), strides[ROW_SLOT] * type_size(buffer->type)};
}

static Matrix matrix_of_factor(Planner *p, const Gemm *gemm, Expr factor, const Axes *rows) {
  if (factor->op != OP_LOAD || !buffer_of(p->memory, factor->tensor)) return (Matrix){0};
  Bindings bindings = {0};
  bind_axes(&bindings, rows, row_variable(p->graph, rows));
  bind_axes(&bindings, &gemm->k, k_variable(gemm));
  return matrix_of_load(p, gemm, to_memory(p->memory, ex_substitute(factor, &bindings)));
}

Matrix matrix_of_a(Planner *p, const Gemm *gemm) { return matrix_of_factor(p, gemm, gemm->a, &gemm->m); }

Matrix matrix_of_b(Planner *p, const Gemm *gemm, const Buffer *packed) {
  if (!packed) return matrix_of_factor(p, gemm, gemm->b, &gemm->n);
  Expr batch = ex_index(p->graph, 0);
  return matrix_of_load(p, gemm, load_weight(gemm, packed, batch, k_variable(gemm), row_variable(p->graph, &gemm->n)));
}

void order_rows_as_they_lie(Planner *p, Gemm *gemm) {
  Gemm sorted = *gemm;
  sort_by_stride(main_address(p->memory, &(Exprs){&sorted.a, 1, 1}, &gemm->all), &gemm->all, &sorted.m);
  if (matrix_of_a(p, &sorted).buffer) *gemm = sorted;
}
