#include "step/line.h"

Expr real_line_length(const Tensor *t) {
  return t->shape.rank ? shape_size(t->graph, &t->shape, t->shape.rank - 1) : ex_index(t->graph, 1);
}

Expr count_real_lines(const Tensor *t) {
  Shape lines = t->shape;
  if (lines.rank) lines.rank--;
  return ex_mul(shape_count(t->graph, &lines), ix_at_most(real_line_length(t), 1));
}

HookBuilder begin_line(Planner *p, Step *step, const char *name, Expr length, int lanes) {
  int last = step->group->root->shape.rank - 1;
  Axes rows = {0}, columns = {0};
  if (last >= 0) rows = axes_among(&step->group->domain, ~one_slot(last));
  if (last >= 0 && size_bound(length) > 1) columns = (Axes){1, {axis_of_size(last, length)}};
  HookBuilder b = begin_hook(p, step, name, lanes);
  hook_axes(&b, "row", &rows, BY_ELEMENT);
  hook_axes(&b, "column", &columns, BY_VECTOR);
  return b;
}

void add_line_load(Planner *p, Step *step, const char *name, Expr loaded, int lanes) {
  HookBuilder b = begin_line(p, step, name, loaded, lanes);
  hook_returns(&b, step->group->root->body);
}

void add_line_store(Planner *p, Step *step, int lanes) {
  const Tensor *root = step->group->root;
  HookBuilder b = begin_line(p, step, "store", real_line_length(root), lanes);
  hook_vector(&b, "result", SLOT_RESULT, root->type);
  hook_stores(&b, step->group, STORE_ALL);
}

void add_line_hooks(Planner *p, Step *step, Expr loaded) {
  const Tensor *root = step->group->root;
  add_line_load(p, step, "load", loaded, 1);
  add_line_store(p, step, 1);
  define_type(p, step, "Number", root->body->type, 1);
  define_size(p, step, "LENGTH", loaded);
}

PairHook begin_pair_hook(Planner *p, Step *step, const char *name, Type type, int lanes) {
  HookBuilder b = begin_hook(p, step, name, lanes);
  Expr left = hook_vector(&b, "left", SLOT_RESULT, type);
  return (PairHook){b.hook, left, hook_vector(&b, "right", SLOT_OPERAND, type)};
}

void add_comparison(Planner *p, Step *step, const char *name, int lanes) {
  const Tensor *root = step->group->root;
  PairHook before = begin_pair_hook(p, step, name, root->body->type, lanes);
  Expr small = root->descending ? before.right : before.left;
  Expr large = root->descending ? before.left : before.right;
  before.hook->result = ex_lt(small, large);
  if (!type_is_float(small->type)) return;
  Expr is_number = ex_eq(small, small);
  before.hook->result = ex_or(before.hook->result, ex_and(is_number, ex_ne(large, large)));
}

Buffer *new_sorting_space(Planner *p, const Tensor *sort, Type type, int64_t length) {
  Buffer *buffer = new_buffer(p->memory, BUFFER_SCRATCH, type, SHAPE(count_lines(sort), length));
  buffer->name = sort->origin->node;
  buffer->reason = "the rows while they are sorted";
  return buffer;
}
