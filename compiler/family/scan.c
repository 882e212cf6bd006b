/* Running totals, on kernels/scan.cl. */
#include "family/family.h"
#include "step/line.h"

enum { MOST_THREADS = 64, SHORT_LINE = 32 };

typedef struct {
  const Tensor *root;
  int64_t threads;
  int64_t split; /* the work-items that share a line */
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  if (!has_root(work, TENSOR_SCAN)) return NULL;
  int64_t threads = min_i64(p->machine->group_size, MOST_THREADS);
  return KEEP(p->ctx, Problem, work->group->root, threads, line_length(work->group->root) > SHORT_LINE ? threads : 1);
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  int64_t totals_bytes = q->split > 1 ? q->split * (int64_t)sizeof(double) : 0;
  add_tiling(valid, NULL, 0, (GroupShape){q->threads, totals_bytes});
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tensor *root = q->root;
  (void)tile;
  add_template(p, step, "scan");
  add_line_hooks(p, step, line_length(root));
  PairHook join = begin_pair_hook(p, step, "join", root->type);
  join.hook->result = ex_binary(root->combine, join.left, join.right);
  begin_hook(p, step, "start", 1).hook->result = ex_identity(p->graph, root->combine, root->body->type);
  define(p, step, "ROWS", count_lines(root));
  define(p, step, "SPLIT", q->split);
  step->loop_turns = 2 * (ceil_div(line_length(root), q->split) + 1) + q->split;
  finish_step(p, step, ceil_div(count_lines(root), q->threads / q->split));
}

const Family scan_family = {"scan", .analyse = analyse, .list_tilings = list_tilings, .build = build};
