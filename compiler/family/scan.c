/* Running totals on a GPU, on kernels/scan.cl. */
#include "family/family.h"
#include "memory/address.h"
#include "step/line.h"

enum { USUAL_THREADS = 128, MOST_SPLIT = 64 };
enum { ROWS_A_RUN = 16 }; /* that lie side by side and make a worthwhile run of memory */

typedef struct {
  const Tensor *root;
  int64_t threads;
  int lanes;     /* the neighbouring elements that a work-item takes */
  int64_t team;  /* the work-items that take neighbouring vectors */
  int64_t split; /* the teams that share a line */
} Problem;

static bool is_contiguous(const Planner *p, const Tensor *root) {
  Axes all = axes_of(&root->shape, 0);
  Expr body = root->body;
  return stride_along(main_address(p->memory, &(Exprs){&body, 1, 1}, &all), &all, axes_last(&all)) <= 1;
}

static int choose_lanes(const Planner *p, const Group *group) {
  const Tensor *root = group->root;
  if (!sums_in_vectors(root->body->type) || root->type != root->body->type) return 1;
  Axes line = {1, {axis_of_size(0, real_line_length(root))}};
  return vector_lanes(p->machine, &line, widest_vector(p->machine, group));
}

/* Where lines are so many that teams would queue, a smaller one takes several turns, with their loads on their way
 * together. Else a short line would be one load of each work-item, and a launch mostly the starting of groups. */
static int64_t choose_team(const Machine *machine, int64_t lines, int64_t vectors, int lanes) {
  enum { SMALLEST = 4, ENOUGH_ELEMENTS = 4 }; /* work-items; and of each */
  int64_t team = 1;
  while (team < min_i64(vectors, machine->subgroup_size)) team *= 2;
  while (team > SMALLEST && ceil_div(vectors, team) * lanes < ENOUGH_ELEMENTS &&
         lines * team > (int64_t)machine->cores * machine->resident_items)
    team /= 2;
  return team;
}

/* A line is shared until the device is full. Without sub-groups, sharing also keeps a group's reads near each other. */
static const void *analyse(Planner *p, const Work *work) {
  enum { SHORTEST_STRETCH = 8 };
  if (!has_root(work, TENSOR_SCAN) || p->machine->cpu) return NULL;
  const Machine *machine = p->machine;
  const Tensor *root = work->group->root;
  int64_t length = line_length(root), lines = count_lines(root);
  bool contiguous = length == 1 || is_contiguous(p, root);
  Problem *q =
      KEEP(p->ctx, Problem, root, .lanes = contiguous ? choose_lanes(p, work->group) : 1, .team = 1, .split = 1);
  length /= q->lanes;
  if (contiguous) q->team = choose_team(machine, lines, length, q->lanes);

  int64_t together = contiguous ? 1 : ROWS_A_RUN;
  while (2 * q->split <= MOST_SPLIT && 2 * q->split * q->team * together <= machine->group_size) {
    bool full = lines * q->team * q->split >= (int64_t)machine->cores * machine->resident_items / 2;
    int64_t stretch = length / (2 * q->split * q->team); /* in turns, if the line were shared further */
    if ((full && (q->team > 1 || !contiguous)) || !stretch || stretch * q->lanes < SHORTEST_STRETCH) break;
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

/* The loads that are on their way together. A team's single elements need many more, to hide the wait for memory. */
static int64_t count_loads_ahead(const Problem *q, int64_t turns) {
  enum { USUAL = 4, ELEMENTS_IN_A_TEAM = 16 };
  int64_t most = q->team > 1 ? max_i64(ELEMENTS_IN_A_TEAM / q->lanes, USUAL) : USUAL;
  return ceil_div(turns, ceil_div(turns, most));
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tensor *root = q->root;
  (void)tile;
  add_template(p, step, "scan");
  add_line_load(p, step, "load", real_line_length(root), q->lanes);
  add_line_store(p, step, q->lanes);
  PairHook join = begin_pair_hook(p, step, "join", root->type, 1);
  join.hook->result = ex_binary(root->combine, join.left, join.right);
  begin_hook(p, step, "start", 1).hook->result = ex_identity(p->graph, root->combine, root->body->type);

  Expr vectors = ix_div(real_line_length(root), q->lanes), turns = ix_ceil_div(vectors, q->split * q->team);
  int64_t ahead = count_loads_ahead(q, turns->hi);
  turns = ix_mul(ix_ceil_div(turns, ahead), ahead);
  define_size(p, step, "ROWS", count_real_lines(root));
  define_size(p, step, "LENGTH", vectors);
  define_type(p, step, "Number", root->body->type, 1);
  define_type(p, step, "Vector", root->body->type, q->lanes);
  define(p, step, "LANES", q->lanes);
  define(p, step, "TEAM", q->team);
  define(p, step, "SPLIT", q->split);
  define_size(p, step, "STRETCH", ix_mul(turns, q->team));
  define(p, step, "AHEAD", ahead);
  step->loop_turns = 2 * (turns->hi + 1) + q->split;
  finish_sized_step(p, step, ix_ceil_div(count_real_lines(root), q->threads / q->team / q->split));
}

const Family scan_family = {"scan", .takes_ranges = true, .analyse = analyse, .list_tilings = list_tilings,
                            .build = build};
