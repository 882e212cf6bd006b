/* Running totals on a GPU, on kernels/scan.cl. */
#include "family/family.h"
#include "memory/address.h"
#include "step/line.h"

enum { USUAL_THREADS = 128, MOST_SPLIT = 64, MOST_AHEAD = 4 };
enum { ROWS_A_RUN = 16 }; /* that lie side by side and make a worthwhile run of memory */

typedef struct {
  const Tensor *root;
  int64_t threads;
  int64_t team;  /* the work-items that take neighbouring elements */
  int64_t split; /* the teams that share a line */
} Problem;

static bool is_contiguous(const Planner *p, const Tensor *root) {
  Axes all = axes_of(&root->shape, 0);
  Expr body = root->body;
  return stride_along(main_address(p->memory, &(Exprs){&body, 1, 1}, &all), &all, axes_last(&all)) <= 1;
}

/* A line is shared until the device is full. Without sub-groups, sharing also keeps a group's reads near each other. */
static const void *analyse(Planner *p, const Work *work) {
  enum { SHORTEST_STRETCH = 8 };
  if (!has_root(work, TENSOR_SCAN) || p->machine->cpu) return NULL;
  const Machine *machine = p->machine;
  const Tensor *root = work->group->root;
  int64_t length = line_length(root), lines = count_lines(root);
  bool contiguous = length == 1 || is_contiguous(p, root);
  Problem *q = KEEP(p->ctx, Problem, root, .team = 1, .split = 1);
  while (contiguous && q->team < min_i64(length, machine->subgroup_size)) q->team *= 2;

  int64_t together = contiguous ? 1 : ROWS_A_RUN;
  while (2 * q->split <= MOST_SPLIT && 2 * q->split * q->team * together <= machine->group_size) {
    bool full = lines * q->team * q->split >= (int64_t)machine->cores * machine->resident_items / 2;
    if ((full && (q->team > 1 || !contiguous)) || length < 2 * q->split * q->team * SHORTEST_STRETCH) break;
    q->split *= 2;
  }
  q->threads = min_i64(machine->group_size, max_i64(USUAL_THREADS, q->split * q->team * together));
  while (q->threads & (q->threads - 1)) q->threads &= q->threads - 1; /* a power of two, as the others are */
  return q;
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  int64_t totals_bytes = q->split > 1 ? q->threads / q->team * (int64_t)sizeof(double) : 0;
  add_tiling(valid, NULL, 0, (GroupShape){q->threads, totals_bytes});
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tensor *root = q->root;
  (void)tile;
  add_template(p, step, "scan");
  add_line_hooks(p, step, real_line_length(root));
  PairHook join = begin_pair_hook(p, step, "join", root->type, 1);
  join.hook->result = ex_binary(root->combine, join.left, join.right);
  begin_hook(p, step, "start", 1).hook->result = ex_identity(p->graph, root->combine, root->body->type);

  Expr turns = ix_ceil_div(real_line_length(root), q->split * q->team);
  int64_t ahead = min_i64(turns->hi, MOST_AHEAD);
  turns = ix_mul(ix_ceil_div(turns, ahead), ahead);
  define_size(p, step, "ROWS", count_real_lines(root));
  define(p, step, "TEAM", q->team);
  define(p, step, "SPLIT", q->split);
  define_size(p, step, "STRETCH", ix_mul(turns, q->team));
  define(p, step, "AHEAD", ahead);
  step->loop_turns = 2 * (turns->hi + 1) + q->split;
  finish_sized_step(p, step, ix_ceil_div(count_real_lines(root), q->threads / q->team / q->split));
}

const Family scan_family = {"scan", .takes_ranges = true, .analyse = analyse, .list_tilings = list_tilings,
                            .build = build};
