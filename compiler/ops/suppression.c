/* NonMaxSuppression. A row is one class of one image. Its boxes above the threshold are picked, sorted by score and
 * suppressed, so that time follows their number; then the survivors of all rows are listed. */
#include <math.h>

#include "ops/counted.h"
#include "ops/selection.h"

enum { BOXES, SCORES, MOST_A_CLASS, IOU_THRESHOLD, SCORE_THRESHOLD };
enum { LOW_0, LOW_1, HIGH_0, HIGH_1, AREA, MEASURES }; /* of a box; which axis is x does not matter */

typedef struct {
  Tensor *boxes; /* [image, class, candidate]: which box each is, the best first */
  Expr count;    /* of the candidates in the row at those coordinates */
} Candidates;

static Tensor *optional_scalar(const Node *n, int input, const char *role) {
  Tensor *t = n->in[input] && tensor_elements(n->in[input]) ? n->in[input] : NULL;
  expect_scalar(n, t, role);
  return t;
}

/* The most that any row has. */
static Expr longest_row(const Node *n, Tensor *running) {
  Shape rows = shape_part(running->shape, 0, 2);
  Expr count = ex_cast(picked_in_row(running, coords_over(n->graph, rows)), TYPE_I32);
  Tensor *most = tensor_reduce(TYPE_I32, (Shape){0}, rows, OP_MAX, count);
  return counted_within(n, ix_at_least(ex_cast(load_each(most), TYPE_INDEX), 0), size_of(running, 2));
}

static Candidates rank_candidates(const Node *n) {
  Tensor *scores = n->in[SCORES], *threshold = optional_scalar(n, SCORE_THRESHOLD, "score_threshold");
  Expr boxes = size_of(scores, 2);
  if (!threshold) return (Candidates){tensor_sort(scores->shape, boxes, true, load_each(scores)), boxes};

  Tensor *running = running_count(scores->shape, ex_lt(load_scalar(threshold), load_each(scores)));
  Expr length = longest_row(n, running);
  Tensor *picked = picked_places(running, length);
  Coords at = tensor_coords(picked);
  Expr count = picked_in_row(running, coords_part(at, 0, 2));
  Expr score = ex_load(scores, coords_with(at, 2, place_at(picked, at, boxes)));
  Tensor *order =
      tensor_sort(picked->shape, length, true, ex_select(ex_lt(at.at[2], count), score, ex_like(score, -INFINITY)));
  return (Candidates){
      tensor_map(picked->type, picked->shape, ex_load(picked, coords_with(at, 2, place_at(order, at, length)))), count};
}

/* These take one instruction each, as they need not pass a NaN on. */
static Expr lesser(Expr a, Expr b) { return ex_select(ex_lt(a, b), a, b); }
static Expr greater(Expr a, Expr b) { return ex_select(ex_lt(b, a), a, b); }

/* [image, class, measure, candidate], so that those of neighbouring candidates lie together. */
static Tensor *measure_boxes(const Node *n, Tensor *ranked) {
  bool centered = attr_flag(n, "center_point_box", false);
  Shape shape = SIZES(size_of(ranked, 0), size_of(ranked, 1), ex_index(n->graph, MEASURES), size_of(ranked, 2));
  Coords at = coords_over(n->graph, shape);
  Expr box = place_at(ranked, COORDS(at.at[0], at.at[1], at.at[3]), size_of(n->in[BOXES], 1));
  Expr measures[MEASURES], sides[2];
  for (int axis = 0; axis < 2; axis++) {
    Expr a = ex_load(n->in[BOXES], COORDS(at.at[0], box, ex_index(n->graph, axis)));
    Expr b = ex_load(n->in[BOXES], COORDS(at.at[0], box, ex_index(n->graph, 2 + axis)));
    measures[LOW_0 + axis] = centered ? ex_sub(a, ex_times(b, 0.5)) : lesser(a, b);
    measures[HIGH_0 + axis] = centered ? ex_add(a, ex_times(b, 0.5)) : greater(a, b);
    sides[axis] = centered ? b : ex_sub(measures[HIGH_0 + axis], measures[LOW_0 + axis]);
  }
  Expr body = ex_mul(sides[0], sides[1]);
  for (int i = AREA - 1; i >= 0; i--) body = ex_select(ix_below(at.at[2], i + 1), measures[i], body);
  Tensor *measured = tensor_map(TYPE_F32, shape, body);
  measured->pinned = true;
  return measured;
}

/* The intersection over the union, of a candidate and another of its row. */
static Expr overlap(Tensor *measured, Coords at, Expr other) {
  Expr a[MEASURES], b[MEASURES], sides[2];
  for (int i = 0; i < MEASURES; i++) {
    a[i] = ex_load(measured, COORDS(at.at[0], at.at[1], ex_index(other->graph, i), at.at[2]));
    b[i] = ex_load(measured, COORDS(at.at[0], at.at[1], ex_index(other->graph, i), other));
  }
  for (int axis = 0; axis < 2; axis++) {
    Expr side = ex_sub(lesser(a[HIGH_0 + axis], b[HIGH_0 + axis]), greater(a[LOW_0 + axis], b[LOW_0 + axis]));
    sides[axis] = greater(side, ex_like(side, 0));
  }
  Expr shared = ex_mul(sides[0], sides[1]);
  return ex_div(shared, ex_sub(ex_add(a[AREA], b[AREA]), shared));
}

static Expr overlap_threshold(const Node *n) {
  Tensor *given = optional_scalar(n, IOU_THRESHOLD, "iou_threshold");
  double known = given && given->constant ? constant_number(n, given, "iou_threshold", 0) : 0;
  REQUIRE(n, known >= 0 && known <= 1, "iou_threshold is %g, but must be from 0 to 1", known);
  return given ? load_scalar(given) : ex_number(n->graph, TYPE_F32, 0);
}

/* A row of (image, class, box) for each that is kept. */
static Tensor *list_kept(const Node *n, Tensor *kept, Tensor *ranked, Expr limit) {
  Expr size = shape_count(n->graph, &kept->shape);
  Tensor *places = select_places(n, running_count(SIZES(size), load_each(reshaped(kept, SIZES(size)))), limit);
  Shape shape = SIZES(size_of(places, 0), ex_index(n->graph, 3));
  Coords at = coords_over(n->graph, shape);
  Coords found = coords_unflatten(place_at(places, COORDS(at.at[0]), size), &kept->shape);
  Expr row = ex_cast(ex_select(ix_below(at.at[1], 1), found.at[0], found.at[1]), TYPE_I64);
  return tensor_map(TYPE_I64, shape, ex_select(ix_below(at.at[1], 2), row, ex_cast(ex_load(ranked, found), TYPE_I64)));
}

void lower_non_max_suppression(Node *n) {
  Tensor *scores = n->in[SCORES], *given_most = optional_scalar(n, MOST_A_CLASS, "max_output_boxes_per_class");
  expect_rank(n, scores, "the scores", 3, 3);
  expect_shape(n, n->in[BOXES], "the boxes", SIZES(size_of(scores, 0), size_of(scores, 2), ex_index(n->graph, 4)));
  Expr most = given_most ? value_operand(n, given_most, "max_output_boxes_per_class") : ex_index(n->graph, 0);
  most = ix_clamp(most, 0, scores->shape.dim[2]);

  Candidates candidates = rank_candidates(n);
  Shape shape = candidates.boxes->shape;
  Expr other = coords_inner(n->graph, shape, shape_part(shape, 2, 3)).at[0];
  Expr conflict =
      ex_lt(overlap_threshold(n), overlap(measure_boxes(n, candidates.boxes), coords_over(n->graph, shape), other));
  Tensor *kept = tensor_suppress(shape, conflict, candidates.count, most);
  Expr limit = ex_mul(shape_span(scores, 0, 2), ix_at_most(size_of(scores, 2), most->hi));
  n->out[0] = list_kept(n, kept, candidates.boxes, limit);
}
