/* Sorting on a GPU, on kernels/sort.cl. */
#include "family/family.h"
#include "step/line.h"
#include "step/ranking.h"

#define COSTS(X)                                                                                                       \
  X(exchange, 0.35, "cycles of a core to put one pair in order")                                                       \
  X(pass, 120, "cycles for a work-item's pair in a pass of the network")                                               \
  X(start, 1500, "cycles for a group to load and to store")                                                            \
  X(exposed, 0.3, "the share of waiting and working that does not overlap")
DEFINE_COSTS(COSTS);

enum { FEWEST_THREADS = 32, MOST_LOCAL_BYTES = 96 << 10 };

typedef struct {
  const Machine *machine;
  const Tensor *root;
  int64_t length; /* of a line before it is cut */
  int64_t threads;
  int64_t key_bytes, local_bytes; /* both 0 where a line does not fit in local memory */
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  if (!has_root(work, TENSOR_SORT) || p->machine->cpu) return NULL;
  const Tensor *root = work->group->root;
  Problem *q = KEEP(p->ctx, Problem, p->machine, root, root->inner.dim[0], .threads = FEWEST_THREADS);
  while (2 * q->threads < q->length) q->threads *= 2; /* one for each pair */
  q->threads = min_i64(q->threads, p->machine->group_size);
  int64_t key_bytes = q->length * type_size(register_type(root->body->type));
  int64_t bytes = key_bytes + q->length * (int64_t)sizeof(int32_t);
  if (bytes + CHAIN_LOCAL_BYTES > min_i64(p->machine->local_memory, MOST_LOCAL_BYTES)) return q;
  q->key_bytes = key_bytes;
  q->local_bytes = bytes;
  return q;
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  add_tiling(valid, NULL, 0, (GroupShape){q->threads, q->local_bytes});
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Costs *c = costs;
  (void)tile;
  int64_t length = size_likely(shape_count(q->root->graph, &q->root->inner));
  double turns = (double)(count_network_passes(length) * ceil_div(length, 2 * q->threads));
  double groups = (double)ceil_div(size_likely(count_real_lines(q->root)), q->machine->cores);
  return overlapped(groups * turns * (double)q->threads * c->exchange, turns * c->pass + c->start, c->exposed);
}

/* Loading and storing are two more passes. */
static int64_t count_loop_turns(const Problem *q) {
  return (count_network_passes(q->length) + 2) * (ceil_div(q->length, q->threads) + 4);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  (void)tile;
  add_template(p, step, "sort");
  add_line_hooks(p, step, shape_count(p->graph, &q->root->inner));
  add_comparison(p, step, "before", 1);
  if (q->local_bytes) {
    define(p, step, "KEY_BYTES", q->key_bytes);
  } else {
    define_buffer(p, step, "KEYS", new_sorting_space(p, q->root, register_type(q->root->body->type), q->length));
    define_buffer(p, step, "PLACES", new_sorting_space(p, q->root, TYPE_I32, q->length));
  }
  define_size(p, step, "KEPT", real_line_length(q->root));
  step->loop_turns = count_loop_turns(q);
  finish_sized_step(p, step, count_real_lines(q->root));
}

const Family sort_family = {"sort",
                            .costs = cost_terms,
                            .takes_ranges = true,
                            .analyse = analyse,
                            .estimate = estimate,
                            .list_tilings = list_tilings,
                            .build = build};
