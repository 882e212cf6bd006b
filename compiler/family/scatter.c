/* A scatter is two steps: one copies its base, and one on kernels/scatter.cl applies the updates. */
#include "family/family.h"
#include "ir/index.h"
#include "step/grid.h"

static const void *analyse(Planner *p, const Work *work) { return has_root(work, TENSOR_SCATTER) ? p->machine : NULL; }

static void list_tilings(const void *machine, Tilings *valid) {
  add_tiling(valid, NULL, 0, (GroupShape){.threads = grid_threads(machine)});
}

typedef struct {
  Expr position, hits;
} Target;

/* A lowering gives -1 for an index that is out of range. Taken apart from that, positions move evenly along a row. */
static Target target_of(const Tensor *root) {
  Target t = {root->target, ex_bool(root->graph, true)};
  if (t.position->op == OP_SELECT && ex_is(t.position->arg[2], -1))
    t = (Target){t.position->arg[1], t.position->arg[0]};
  t.hits = ex_and(t.hits, ix_inside(t.position, shape_count(root->graph, &root->shape)));
  return t;
}

/* Updates move as vectors where they are rows of the result, as ScatterND's mostly are. */
static int choose_lanes(const Planner *p, const Group *group, const Axes *columns) {
  int64_t stride;
  Expr position = target_of(group->root).position;
  bool in_rows = columns->count && index_stride(position, columns->at[0].slot, &stride) && stride == 1;
  return in_rows ? vector_lanes(p->machine, columns, widest_vector(p->machine, group)) : 1;
}

static void copy_base(Planner *p, const Group *group, Buffer *result) {
  Bindings stored = {0};
  Expr inside;
  bind_coords(&stored, 0, layout_coords(p->graph, &result->layout, &group->root->shape, &inside));
  add_fill_step(p, group, result, ex_substitute(group->root->base, &stored));
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Tensor *root = step->group->root;
  (void)problem;
  (void)tile;
  Buffer *result = buffer_of(p->memory, step->group->members.at[0]);
  copy_base(p, step->group, result);
  if (!shape_elements(&root->inner)) return;

  Axes all = axes_of(&root->inner, 0);
  Axes independent = axes_among(&all, slots_below(root->inner.rank - root->serial));
  Axes turns = axes_among(&all, ~axes_slots(&independent));
  Axes columns = axes_trailing(&independent, independent.count > 0);
  Axes rows = axes_among(&independent, ~axes_slots(&columns));
  int lanes = choose_lanes(p, step->group, &columns);
  HookBuilder b = begin_hook(p, step, "update", lanes);
  hook_axes(&b, "row", &rows, BY_ELEMENT);
  hook_axes(&b, "column", &columns, BY_VECTOR);
  hook_axes(&b, "turn", &turns, BY_ELEMENT);
  Target target = target_of(root);
  Expr value = root->body;
  if (root->combine != COMBINE_REPLACE)
    value = ex_binary(root->combine, load_buffer(target.hits, result, target.position), value);
  hook_store(&b, result, target.position, target.hits, value);
  add_argument(p->ctx, &step->arguments, (Argument){result, .read = true, .written = true});

  add_template(p, step, "scatter");
  define_size(p, step, "TURNS", axes_count(p->graph, &turns));
  step->loop_turns = axes_size(&turns) + 1;
  finish_grid_step(p, step, (Grid){axes_count(p->graph, &rows), ix_ceil_div(axes_count(p->graph, &columns), lanes)});
}

const Family scatter_family = {"scatter", .takes_ranges = true, .analyse = analyse, .list_tilings = list_tilings,
                               .build = build};
