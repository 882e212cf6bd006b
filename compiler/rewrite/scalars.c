/* A constant with one value becomes a literal, which needs no argument and no load. */
#include "ir/eval.h"
#include "rewrite/passes.h"
#include <string.h>

/* One element, or a short list of equal integers, as zero points and the parts of a mask often are. */
static bool is_uniform(Tensor *t) {
  enum { SHORT = 1 << 16 };
  int64_t count = tensor_elements(t);
  if (count <= 1 || type_is_float(t->type) || count > SHORT) return count == 1;
  const char *data = evaluate(t);
  return !memcmp(data, data + type_size(t->type), (size_t)(tensor_bytes(t) - type_size(t->type)));
}

static Expr literal_for(void *user, Expr load) {
  (void)user;
  Tensor *t = load->tensor;
  if (tensor_must_be_loaded(t)) return load;
  if (t->kind == TENSOR_MAP && ex_is_const(t->body)) return ex_inline(load);
  if (!t->constant || !is_uniform(t)) return load;
  Expr value = ex_scalar(t->graph, t->type, element_get(t->type, evaluate(t), 0));
  return ex_select(load_guard(load), value, ex_like(value, 0));
}

void inline_scalars(Graph *graph) {
  Tensors all = graph_needed(graph, NULL, NULL);
  for (int i = 0; i < all.count; i++) {
    Tensor *t = all.at[i];
    if (t->constant && tensor_elements(t) <= 1) continue;
    Expr *places[TENSOR_EXPRS];
    for (int j = 0, count = tensor_exprs(t, places); j < count; j++)
      *places[j] = ex_map_loads(*places[j], literal_for, NULL);
  }
}
