/* TopK and sorting on a CPU, on kernels/heap.cl. */
#include "family/family.h"
#include "step/line.h"

static const void *analyse(Planner *p, const Work *work) {
  return has_root(work, TENSOR_SORT) && p->machine->cpu ? work->group->root : NULL;
}

static void list_tilings(const void *problem, Tilings *valid) {
  (void)problem;
  add_tiling(valid, NULL, 0, (GroupShape){.threads = 1});
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  enum { FEWEST_ELEMENTS = 4096 }; /* that are worth a tile */
  const Tensor *root = problem;
  (void)tile;
  Type type = register_type(root->body->type);
  Expr length = shape_count(p->graph, &root->inner), rows = count_real_lines(root);
  int lanes = sums_in_vectors(root->body->type) && length->hi >= p->machine->lanes ? p->machine->lanes : 1;
  add_template(p, step, "heap");
  add_line_hooks(p, step, length);
  add_line_load(p, step, "load_lanes", length, lanes);
  add_comparison(p, step, "before", 1);
  add_comparison(p, step, "lanes_before", lanes);

  int64_t kept = line_length(root), repeat = ceil_div(FEWEST_ELEMENTS, size_likely(length));
  if (kept * (type_size(type) + type_size(TYPE_I32)) > p->machine->private_memory) {
    define_buffer(p, step, "KEYS", new_sorting_space(p, root, type, kept));
    define_buffer(p, step, "PLACES", new_sorting_space(p, root, TYPE_I32, kept));
  }
  define_type(p, step, "Numbers", type, lanes);
  define(p, step, "LANES", lanes);
  define(p, step, "MOST_KEPT", kept);
  define_size(p, step, "KEPT", real_line_length(root));
  define_size(p, step, "ROWS", rows);
  define(p, step, "REPEAT", repeat);
  finish_sized_step(p, step, ix_ceil_div(rows, repeat));
}

const Family heap_family = {"heap", .takes_ranges = true, .analyse = analyse, .list_tilings = list_tilings,
                            .build = build};
