/* Running totals on a CPU, on kernels/scan_lanes.cl. */
#include "family/cpu_gemm.h"
#include "memory/address.h"
#include "step/line.h"

/* Of lines that lie side by side, a work-item has a page at once: cores that wrote shorter runs would fight over their
 * ends. Of others it has enough to hide each total's latency. */
enum { RUN_BYTES = 4096, MOST_APART = 4 };

typedef struct {
  const Tensor *root;
  Axes rows; /* the lines, in the order in which they lie */
  int lanes;
  bool side_by_side;
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  if (!has_root(work, TENSOR_SCAN) || !p->machine->cpu) return NULL;
  const Tensor *root = work->group->root;
  Slots along = root->shape.rank ? one_slot(root->shape.rank - 1) : 0;
  Problem *q = KEEP(p->ctx, Problem, root, axes_among(&work->order, ~along), .lanes = 1);
  q->side_by_side = q->rows.count && axes_last(&work->order).slot == axes_last(&q->rows).slot;
  Axes last = axes_trailing(&q->rows, q->rows.count > 0);
  if (q->side_by_side && sums_in_vectors(root->body->type))
    q->lanes = vector_lanes(p->machine, &last, p->machine->lanes);
  return q;
}

static void list_tilings(const void *problem, Tilings *valid) {
  (void)problem;
  add_tiling(valid, NULL, 0, (GroupShape){.threads = 1});
}

static HookBuilder begin_element(Planner *p, Step *step, const Problem *q, const char *name) {
  Axes columns = axes_among(&step->group->domain, ~axes_slots(&q->rows));
  HookBuilder b = begin_hook(p, step, name, q->lanes);
  hook_rows_of_vectors(&b, "row", &q->rows);
  hook_axes(&b, "column", &columns, BY_ELEMENT);
  return b;
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  enum { FEWEST_ELEMENTS = 1024 }; /* that are worth a tile */
  const Problem *q = problem;
  const Tensor *root = q->root;
  Type type = root->body->type;
  (void)tile;
  add_template(p, step, "scan_lanes");
  begin_hook(p, step, "start", q->lanes).hook->result = ex_identity(p->graph, root->combine, type);

  HookBuilder b = begin_element(p, step, q, "add");
  Expr total = hook_vector(&b, "total", SLOT_OPERAND, type);
  b.hook->result = ex_binary(root->combine, total, hook_expr(&b, root->body, ex_like(total, 0)));
  b = begin_element(p, step, q, "store");
  hook_vector(&b, "result", SLOT_RESULT, root->type);
  hook_stores(&b, step->group, STORE_ALL);

  Axes vectors = axes_in_vectors(&q->rows, q->lanes, p->graph);
  Expr rows = axes_count(p->graph, &vectors), length = real_line_length(root);
  int64_t together = min_i64(ceil_div(size_likely(rows), p->machine->cores), MOST_APART);
  if (q->side_by_side) together = even_block(axes_last(&vectors).extent, RUN_BYTES / (q->lanes * type_size(type)), 1);
  int64_t repeat = ceil_div(FEWEST_ELEMENTS, together * size_likely(length));
  define_type(p, step, "Total", type, q->lanes);
  define_size(p, step, "ROWS", rows);
  define_size(p, step, "LENGTH", length);
  define(p, step, "TOGETHER", together);
  define(p, step, "REPEAT", repeat);
  finish_sized_step(p, step, ix_ceil_div(rows, together * repeat));
}

const Family scan_lanes_family = {"scan_lanes", .takes_ranges = true, .analyse = analyse, .list_tilings = list_tilings,
                                  .build = build};
