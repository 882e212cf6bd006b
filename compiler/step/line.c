#include "step/line.h"

Expr real_line_length(const Tensor *t) {
  return t->shape.rank ? shape_size(t->graph, &t->shape, t->shape.rank - 1) : ex_index(t->graph, 1);
}

Expr count_real_lines(const Tensor *t) {
  Shape lines = t->shape;
  if (lines.rank) lines.rank--;
  return ex_mul(shape_count(t->graph, &lines), ix_at_most(real_line_length(t), 1));
}

static HookBuilder begin_line(Planner *p, Step *step, const char *name, Expr length) {
  int last = step->group->root->shape.rank - 1;
  Axes rows = {0}, columns = {0};
  if (last >= 0) rows = axes_among(&step->group->domain, ~one_slot(last));
  if (last >= 0 && size_bound(length) > 1) columns = (Axes){1, {axis_of_size(last, length)}};
  HookBuilder b = begin_hook(p, step, name, 1);
  hook_axes(&b, "row", &rows, BY_ELEMENT);
  hook_axes(&b, "column", &columns, BY_ELEMENT);
  return b;
}

void add_line_hooks(Planner *p, Step *step, Expr loaded) {
  const Tensor *root = step->group->root;
  HookBuilder b = begin_line(p, step, "load", loaded);
  hook_returns(&b, root->body);

  b = begin_line(p, step, "store", real_line_length(root));
  hook_scalar(&b, "result", SLOT_RESULT, root->type);
  hook_stores(&b, step->group, STORE_ALL);

  define_type(p, step, "Number", root->body->type, 1);
  define_size(p, step, "LENGTH", loaded);
}

PairHook begin_pair_hook(Planner *p, Step *step, const char *name, Type type) {
  HookBuilder b = begin_hook(p, step, name, 1);
  Expr left = hook_scalar(&b, "left", SLOT_RESULT, type);
  return (PairHook){b.hook, left, hook_scalar(&b, "right", SLOT_OPERAND, type)};
}
