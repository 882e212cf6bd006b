/* A scatter is two steps: one copies its base, and one on kernels/scatter.cl applies the updates. */
#include "family/family.h"
#include "step/grid.h"

enum { MOST_THREADS = 64 };

typedef struct {
  const Tensor *root;
  int64_t threads;
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  if (!has_root(work, TENSOR_SCATTER)) return NULL;
  return KEEP(p->ctx, Problem, work->group->root, min_i64(p->machine->group_size, MOST_THREADS));
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  add_tiling(valid, NULL, 0, (GroupShape){.threads = q->threads});
}

static void copy_base(Planner *p, const Group *group, Buffer *result) {
  Bindings stored = {0};
  Expr inside;
  bind_coords(&stored, 0, layout_coords(p->graph, &result->layout, &group->root->shape, &inside));
  add_fill_step(p, group, result, ex_substitute(group->root->base, &stored));
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Tensor *root = ((const Problem *)problem)->root;
  (void)tile;
  Buffer *result = buffer_of(p->memory, step->group->members.at[0]);
  copy_base(p, step->group, result);
  if (!shape_elements(&root->inner)) return;

  Axes all = axes_of(&root->inner, 0);
  Slots independent = slots_below(root->inner.rank - root->serial);
  Axes rows = axes_among(&all, independent), columns = axes_among(&all, ~independent);
  HookBuilder b = begin_hook(p, step, "update", 1);
  hook_axes(&b, "row", &rows, BY_ELEMENT);
  hook_axes(&b, "column", &columns, BY_ELEMENT);
  Expr hits = ix_inside(root->target, shape_count(p->graph, &root->shape));
  Expr value = root->body;
  if (root->combine != COMBINE_REPLACE)
    value = ex_binary(root->combine, load_buffer(hits, result, root->target), value);
  hook_store(&b, result, root->target, hits, value);
  add_argument(p->ctx, &step->arguments, (Argument){result, .read = true, .written = true});

  add_template(p, step, "scatter");
  define_size(p, step, "ROWS", axes_count(p->graph, &rows));
  define_size(p, step, "COLUMNS", axes_count(p->graph, &columns));
  step->loop_turns = axes_size(&columns) + 1;
  finish_sized_step(p, step, ix_ceil_div(axes_count(p->graph, &rows), step->threads));
}

const Family scatter_family = {"scatter", .takes_ranges = true, .analyse = analyse, .list_tilings = list_tilings,
                               .build = build};
