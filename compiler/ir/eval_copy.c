/* The address is interpreted once for each run along the last axis, and not once for each element. */
#include "ir/eval_copy.h"

#include "base/mapping.h"
#include "ir/index.h"
#include "ir/rewrite.h"
#include "ir/sweep.h"

enum { SHORTEST_RUN = 4, FEWEST_ELEMENTS = 1 << 10 };

typedef struct {
  const Tensor *source;
  const char *from;
  char *to;
  int64_t length, stride; /* of a run, in elements */
} Copy;

/* With a constant size, each element is one move. */
static inline void gather(char *to, const char *from, int64_t count, int64_t stride, int64_t size) {
  for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from + i * stride * size, (size_t)size);
}

static void copy_run(const Copy *copy, int64_t first, int64_t count) {
  int64_t size = type_size(copy->source->type), last = first + (count - 1) * copy->stride;
  CHECK(copy->source->graph->ctx, min_i64(first, last) >= 0 && max_i64(first, last) < tensor_elements(copy->source));
  const char *from = copy->from + first * size;
  if (copy->stride == 1)
    memcpy(copy->to, from, (size_t)(count * size));
  else if (size == sizeof(float))
    gather(copy->to, from, count, copy->stride, sizeof(float));
  else if (size == 1)
    gather(copy->to, from, count, copy->stride, 1);
  else
    gather(copy->to, from, count, copy->stride, size);
}

/* Each run comes as the position of its first element, and how many of its elements pass the guard. */
static void copy_runs(void *user, const Row rows[SWEEP_ROOTS], int count) {
  Copy *copy = user;
  for (int i = 0; i < count; i++) {
    int64_t passing = rows[1].at[i * rows[1].step].i;
    if (passing) copy_run(copy, rows[0].at[i * rows[0].step].i, passing);
    copy->to += copy->length * type_size(copy->source->type);
  }
}

/* NULL unless those that pass are always the first of their run, as in a panel that is padded at its end. */
static Expr count_passing(Expr guard, int axis, int64_t length) {
  Graph *graph = guard->graph;
  if (!has_slot(guard->vars, axis)) return ex_select(guard, ex_index(graph, length), ex_index(graph, 0));
  if (guard->op == OP_AND) {
    Expr a = count_passing(guard->arg[0], axis, length), b = count_passing(guard->arg[1], axis, length);
    return a && b ? ex_min(a, b) : NULL;
  }
  if (guard->op != OP_LT || guard->arg[0]->type != TYPE_INDEX) return NULL;
  Expr room = ex_sub(guard->arg[1], guard->arg[0]);
  int64_t stride;
  if (!index_stride(room, axis, &stride) || stride != -1) return NULL;
  return ix_clamp(ex_bind(room, axis, ex_index(graph, 0)), 0, length);
}

bool evaluate_as_copy(const Tensor *t, const Map *data, void *out) {
  Graph *graph = t->graph;
  int axis = t->shape.rank - 1;
  if (t->kind != TENSOR_MAP || tensor_elements(t) < FEWEST_ELEMENTS || t->shape.dim[axis] < SHORTEST_RUN) return false;
  Expr load = t->body;
  if (load->op != OP_LOAD || load->tensor->type != t->type || t->type == TYPE_BOOL) return false;
  Copy copy = {load->tensor, map_get(data, load->tensor), out, .length = t->shape.dim[axis]};
  Expr position = coords_flatten(graph, load_coords(load), &load->tensor->shape);
  Expr passing = count_passing(load_guard(load), axis, copy.length);
  if (!passing || !index_stride(position, axis, &copy.stride)) return false;

  Sweep s = {.rank = axis, .in_order = true, .data = data, .visit = copy_runs, .user = &copy};
  for (int i = 0; i < axis; i++) s.extent[i] = t->shape.dim[i];
  s.roots[0] = ex_bind(position, axis, ex_index(graph, 0));
  s.roots[1] = passing;
  sweep(&s);
  note_bytes_read(graph->ctx, tensor_bytes(copy.source));
  return true;
}
