/* Greedy suppression, on kernels/suppress.cl. */
#include "family/family.h"
#include "step/line.h"

enum { FEWEST_THREADS = 32, MOST_THREADS = 512 };

typedef struct {
  const Tensor *root;
  int64_t threads;
  int lanes;
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  if (!has_root(work, TENSOR_SUPPRESS)) return NULL;
  const Tensor *root = work->group->root;
  int64_t threads = FEWEST_THREADS;
  while (threads < min_i64(line_length(root), MOST_THREADS)) threads *= 2;
  threads = min_i64(threads, p->machine->group_size);
  return KEEP(p->ctx, Problem, root, threads, threads == 1 ? p->machine->lanes : 1);
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  int64_t flag_bytes = q->threads > 1 ? q->threads * (int64_t)sizeof(int32_t) : 0;
  add_tiling(valid, NULL, 0, (GroupShape){q->threads, flag_bytes});
}

static HookBuilder begin_row_hook(Planner *p, Step *step, const char *name, int lanes) {
  Axes rows = axes_among(&step->group->domain, ~one_slot(step->group->root->shape.rank - 1));
  HookBuilder b = begin_hook(p, step, name, lanes);
  hook_axes(&b, "row", &rows, BY_ELEMENT);
  return b;
}

static void add_columns(HookBuilder *b, const char *name, const Tensor *root, int slot, Counting counting) {
  Axes columns = {1, {axis_of_size(slot, real_line_length(root))}};
  hook_axes(b, name, &columns, counting);
}

static void add_count_hook(Planner *p, Step *step, const char *name, Expr count) {
  HookBuilder b = begin_row_hook(p, step, name, 1);
  hook_returns(&b, ex_cast(ex_min(ix_at_least(count, 0), real_line_length(step->group->root)), TYPE_I32));
}

/* The loads of the candidate itself, which stay in registers while it meets the others. */
static Exprs own_loads(const Tensor *root) {
  Exprs loads = ex_loads(root->body), own = {0};
  for (int i = 0; i < loads.count; i++) {
    if (!has_slot(loads.at[i]->vars, root->shape.rank - 1)) continue;
    CHECK(root->graph->ctx, loads.at[i]->type == TYPE_F32 && !has_slot(loads.at[i]->vars, root->shape.rank));
    PUSH(root->graph->ctx, own, loads.at[i]);
  }
  return own;
}

static void add_conflict_hooks(Planner *p, Step *step, const Problem *q) {
  const Tensor *root = q->root;
  int last = root->shape.rank - 1;
  Exprs own = own_loads(root);
  HookBuilder b = begin_row_hook(p, step, "load_own", q->lanes);
  add_columns(&b, "column", root, last, BY_VECTOR);
  for (int i = 0; i < own.count; i++) {
    Expr zero = ex_like(hook_sum(&b, TYPE_F32), 0);
    PUSH(p->ctx, b.hook->sums, hook_expr(&b, own.at[i], zero));
  }
  if (!own.count) hook_sum(&b, TYPE_F32); /* as with a single element */

  b = begin_row_hook(p, step, "conflicts", q->lanes);
  add_columns(&b, "other", root, last + 1, BY_ELEMENT);
  Expr conflict = root->body;
  for (int i = 0; i < own.count; i++) conflict = ex_replace(conflict, own.at[i], hook_sum(&b, TYPE_F32));
  if (!own.count) hook_sum(&b, TYPE_F32);
  hook_returns(&b, ex_cast(conflict, TYPE_I32));
  define_type(p, step, "Own", TYPE_F32, q->lanes);
  define(p, step, "OWN_COUNT", max_i64(own.count, 1));
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tensor *root = q->root;
  int last = root->shape.rank - 1;
  Expr length = real_line_length(root);
  (void)tile;
  add_template(p, step, "suppress");
  add_count_hook(p, step, "candidates", root->candidates);
  add_count_hook(p, step, "most_kept", root->most_kept);

  add_conflict_hooks(p, step, q);

  HookBuilder b = begin_row_hook(p, step, "store", 1);
  add_columns(&b, "column", root, last, BY_ELEMENT);
  hook_scalar(&b, "result", SLOT_RESULT, root->type);
  hook_stores(&b, step->group, STORE_ALL);

  Buffer *kept = new_buffer(p->memory, BUFFER_SCRATCH, TYPE_I32, SHAPE(tensor_elements(root)));
  kept->name = root->origin->node;
  kept->reason = "the places of the candidates that are kept";
  define_buffer(p, step, "KEPT", kept);
  define_type(p, step, "Flags", TYPE_I32, q->lanes);
  define(p, step, "LANES", q->lanes);
  define_size(p, step, "LENGTH", length);
  int64_t block = q->threads * q->lanes, most_kept = min_i64(max_i64(root->most_kept->hi, 0), length->hi);
  step->loop_turns = ceil_div(length->hi, block) * (most_kept + block + q->lanes + 4) + 1;
  finish_sized_step(p, step, count_real_lines(root));
}

const Family suppress_family = {"suppress", .takes_ranges = true, .analyse = analyse, .list_tilings = list_tilings,
                                .build = build};
