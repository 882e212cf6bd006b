#include "step/line.h"

static HookBuilder begin_line(Planner *p, Step *step, const char *name, int64_t length) {
  int last = step->group->root->shape.rank - 1;
  Axes rows = {0}, columns = {0};
  if (last >= 0) rows = axes_among(&step->group->domain, ~one_slot(last));
  if (last >= 0 && length > 1) columns = (Axes){1, {{last, length}}};
  HookBuilder b = begin_hook(p, step, name, 1);
  hook_axes(&b, "row", &rows, BY_ELEMENT);
  hook_axes(&b, "column", &columns, BY_ELEMENT);
  return b;
}

void add_line_hooks(Planner *p, Step *step, int64_t loaded) {
  const Tensor *root = step->group->root;
  HookBuilder b = begin_line(p, step, "load", loaded);
  hook_returns(&b, root->body);

  b = begin_line(p, step, "store", line_length(root));
  hook_scalar(&b, "result", SLOT_RESULT, root->type);
  hook_stores(&b, step->group, STORE_ALL);

  define_type(p, step, "Number", root->body->type, 1);
  define(p, step, "LENGTH", loaded);
}

PairHook begin_pair_hook(Planner *p, Step *step, const char *name, Type type) {
  HookBuilder b = begin_hook(p, step, name, 1);
  Expr left = hook_scalar(&b, "left", SLOT_RESULT, type);
  return (PairHook){b.hook, left, hook_scalar(&b, "right", SLOT_OPERAND, type)};
}
