/* Element-wise groups that transpose what they read, on a GPU, on kernels/transpose.cl. */
#include "family/family.h"
#include "step/grid.h"

typedef struct {
  const Machine *machine;
  const Transposition *t;
  int load_lanes, store_lanes;
  int64_t height, width; /* of a block */
  int64_t pitch;         /* of its columns in local memory; an odd one spares the banks */
} Problem;

/* Of equal pieces, each of whole vectors and at most `most`. */
static int64_t piece_of(int64_t length, int64_t most, int lanes) {
  return lanes * ceil_div(length / lanes, ceil_div(length / lanes, most / lanes));
}

static int lanes_along(const Planner *p, const Group *group, const Axes *axes) {
  Axes flat = {1, {{0, .extent = axes_size(axes)}}};
  return vector_lanes(p->machine, &flat, widest_vector(p->machine, group));
}

/* A block is about square, unless one side of the matrix is short. */
static const void *analyse(Planner *p, const Work *work) {
  enum { SIDE = 64, SMALL_SIDE = 32 };
  const Transposition *t = work->transposition;
  if (!t) return NULL;
  Problem *q = KEEP(p->ctx, Problem, p->machine, t, .load_lanes = lanes_along(p, work->group, &t->rows),
                    .store_lanes = lanes_along(p, work->group, &t->columns));
  int64_t rows = axes_size(&t->rows), side = t->area > SMALL_SIDE * SMALL_SIDE ? SIDE : SMALL_SIDE;
  q->width = piece_of(axes_size(&t->columns), max_i64(side, t->area / rows), q->store_lanes);
  q->height = piece_of(rows, max_i64(t->area / q->width, q->load_lanes), q->load_lanes);
  q->pitch = q->height | 1;
  return q;
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  add_tiling(valid, NULL, 0, (GroupShape){grid_threads(q->machine), q->width * q->pitch * (int64_t)sizeof(float)});
}

static HookBuilder begin_side(Planner *p, Step *step, const Problem *q, bool loads) {
  HookBuilder b = begin_hook(p, step, loads ? "load" : "store", loads ? q->load_lanes : q->store_lanes);
  hook_axes(&b, "batch", &q->t->batch, BY_ELEMENT);
  hook_axes(&b, "row", &q->t->rows, by_vector_if(loads));
  hook_axes(&b, "column", &q->t->columns, by_vector_if(!loads));
  return b;
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  (void)tile;
  HookBuilder load = begin_side(p, step, q, true), store = begin_side(p, step, q, false);
  hook_returns(&load, q->t->loaded);
  hook_vector(&store, "loaded", SLOT_RESULT, q->t->loaded->type);
  hook_store_member(&store, q->t->result, q->t->rest);

  add_template(p, step, "transpose");
  define(p, step, "ROWS", axes_size(&q->t->rows));
  define(p, step, "COLUMNS", axes_size(&q->t->columns));
  define(p, step, "HEIGHT", q->height);
  define(p, step, "WIDTH", q->width);
  define(p, step, "PITCH", q->pitch);
  define(p, step, "LOAD_LANES", q->load_lanes);
  define(p, step, "STORE_LANES", q->store_lanes);
  define_type(p, step, "Number", q->t->loaded->type, 1);
  define_type(p, step, "Loaded", q->t->loaded->type, q->load_lanes);
  define_type(p, step, "Stored", q->t->loaded->type, q->store_lanes);
  int64_t blocks = ceil_div(axes_size(&q->t->rows), q->height) * ceil_div(axes_size(&q->t->columns), q->width);
  finish_step(p, step, axes_size(&q->t->batch) * blocks);
}

const Family transpose_family = {"transpose", .analyse = analyse, .list_tilings = list_tilings, .build = build};
