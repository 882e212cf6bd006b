/* Steps on kernels/scan.cl, sort.cl and scatter.cl. */
#include "plan/planner.h"

enum { SLOT_OTHER = SLOT_RESULT + 1 };

static int64_t few_threads(const Planner *p) { return min_i64(p->machine->group_size, 64); }

/* name(row, column), where the column is the last axis of the root, with `length` elements. */
static Builder begin_line(Planner *p, Step *step, const char *name, int64_t length) {
  const Group *group = step->group;
  int last = group->root->shape.rank - 1;
  Axes rows = axes_among(&group->domain, last < 0 ? 0 : ~(1U << last)),
       columns = {last >= 0 && length > 1, {{last, length}}};
  Builder b = begin_hook(p, step, name, 1);
  hook_axes(&b, "row", &rows, false, 0);
  hook_axes(&b, "column", &columns, false, 0);
  return b;
}

static int64_t line_length(const Tensor *t) { return t->shape.rank ? t->shape.dim[t->shape.rank - 1] : 1; }

static void add_load_and_store(Planner *p, Step *step, int64_t loaded) {
  const Tensor *root = step->group->root;
  add_group_buffers(p, step->group, &step->group->domain);
  Builder b = begin_line(p, step, "load", loaded);
  b.hook->result = hook_expr(&b, root->body, ex_like(root->body, 0));
  b = begin_line(p, step, "store", line_length(root));
  hook_value(&b, "result", SLOT_RESULT, root->type, false);
  hook_stores(&b, step->group, STORE_ALL);
  define_type(p, step, "Number", root->body->type, 1);
  define(p, step, "LENGTH", loaded);
}

static Hook *begin_pair(Planner *p, Step *step, const char *name, Type type, Expr *left, Expr *right) {
  Builder b = begin_hook(p, step, name, 1);
  *left = hook_value(&b, "left", SLOT_RESULT, type, false);
  *right = hook_value(&b, "right", SLOT_OTHER, type, false);
  return b.hook;
}

void plan_scan(Planner *p, const Group *group) {
  enum { SHORT = 32 };
  const Tensor *root = group->root;
  int64_t length = line_length(root), rows = tensor_elements(root) / length;
  Step *step = new_step(p, group, "scan", few_threads(p));
  int64_t split = length > SHORT ? step->threads : 1;
  add_load_and_store(p, step, length);
  Expr left, right;
  Hook *join = begin_pair(p, step, "join", root->type, &left, &right);
  join->result = ex_binary(root->combine, left, right);
  begin_hook(p, step, "start", 1).hook->result = ex_identity(p->graph, root->combine, root->body->type);
  define(p, step, "ROWS", rows);
  define(p, step, "SPLIT", split);
  step->local_memory = split > 1 ? 8 * split : 0;
  step->loop_turns = 2 * (ceil_div(length, split) + 1) + split;
  finish_step(p, step, ceil_div(rows, step->threads / split));
}

static Buffer *sort_space(Planner *p, const Tensor *root, Type type) {
  Buffer *buffer =
      new_buffer(p, BUFFER_SCRATCH, type, SHAPE(tensor_elements(root) / line_length(root), root->inner.dim[0]));
  buffer->name = root->origin->node;
  buffer->reason = "the rows while they are sorted";
  return buffer;
}

/* A bitonic network has 1 + 2 + ... + log2(length) passes; loading and storing are two more. */
static int64_t sort_turns(int64_t length, int64_t threads) {
  int64_t passes = 2;
  for (int64_t run = 1, depth = 1; run < length; run *= 2, depth++) passes += depth;
  return passes * (ceil_div(length, threads) + 4);
}

void plan_sort(Planner *p, const Group *group) {
  const Tensor *root = group->root;
  Step *step = new_step(p, group, "sort", min_i64(p->machine->group_size, root->inner.dim[0] > 256 ? 256 : 64));
  add_load_and_store(p, step, root->inner.dim[0]);
  Expr left, right;
  Hook *before = begin_pair(p, step, "before", root->body->type, &left, &right);
  Expr small = root->combine == OP_MAX ? right : left, large = root->combine == OP_MAX ? left : right;
  before->result = ex_lt(small, large);
  if (type_is_float(left->type)) {
    Expr ordered = ex_eq(small, small);
    before->result = ex_or(before->result, ex_and(ordered, ex_ne(large, large)));
  }
  define_buffer(p, step, "KEYS", sort_space(p, root, root->body->type));
  define_buffer(p, step, "PLACES", sort_space(p, root, TYPE_I32));
  define(p, step, "KEPT", line_length(root));
  step->loop_turns = sort_turns(root->inner.dim[0], step->threads);
  finish_step(p, step, tensor_elements(root) / line_length(root));
}

void plan_scatter(Planner *p, const Group *group) {
  const Tensor *root = group->root;
  add_group_buffers(p, group, &group->domain);
  Buffer *buffer = map_get(&p->buffer_of, group->members.at[0]);
  Bindings stored = {0};
  Expr inside;
  bind_coords(&stored, 0, layout_coords(p->graph, &buffer->layout, &root->shape, &inside));
  plan_fill(p, group, buffer, ex_substitute(root->lhs, &stored));
  if (!shape_elements(&root->inner)) return;

  Axes all = axes_of(&root->inner, 0);
  uint32_t independent = (1U << (root->inner.rank - root->serial)) - 1;
  Axes rows = axes_among(&all, independent), columns = axes_among(&all, ~independent);
  Step *step = new_step(p, group, "scatter", few_threads(p));
  Builder b = begin_hook(p, step, "update", 1);
  hook_axes(&b, "row", &rows, false, 0);
  hook_axes(&b, "column", &columns, false, 0);
  Expr hits = ix_within(root->rhs, 0, tensor_elements(root)), value = root->body;
  if (root->combine != OP_SELECT) value = ex_binary(root->combine, load_buffer(hits, buffer, root->rhs), value);
  hook_store(&b, buffer, root->rhs, hits, value);
  add_argument(p->ctx, &step->arguments, (Argument){buffer, .read = true, .written = true});
  define(p, step, "ROWS", axes_size(&rows));
  define(p, step, "COLUMNS", axes_size(&columns));
  step->loop_turns = axes_size(&columns) + 1;
  finish_step(p, step, ceil_div(axes_size(&rows), step->threads));
}
