/* Index algebra with sizes against brute force, and the forms that fusion relies on. */
#include "unit.h"

#include "base/hash.h"
#include "ir/scalar.h"
#include "ir/sizes.h"

/* ---- Brute force ---- */

/* Two dimensions, and three variables: i below a - 1, j below 2 * b, and k below 4. */
enum { A, B, I, J, K, LEAVES };
enum { LEAST_A = 2, MOST_A = 5, LEAST_B = 1, MOST_B = 3, K_EXTENT = 4 };
enum { POINTS = (1 + 2 + 3 + 4) * (2 + 4 + 6) * K_EXTENT };

/* An expression, and its value at every point by plain arithmetic. */
typedef struct {
  Expr e;
  int64_t at[POINTS];
} Sample;

typedef struct {
  Graph *graph;
  uint64_t seed;
  Sample leaves[LEAVES];
} Space;

static Space *new_space(Context *ctx) {
  Space *s = KEEP(ctx, Space, graph_create(ctx), .seed = 1);
  s->leaves[A].e = add_dimension(s->graph, "a", (SizeRange){LEAST_A, MOST_A, 1});
  s->leaves[B].e = add_dimension(s->graph, "b", (SizeRange){LEAST_B, MOST_B, 1});
  s->leaves[I].e = ex_var_below(0, ix_add(s->leaves[A].e, -1));
  s->leaves[J].e = ex_var_below(1, ix_mul(s->leaves[B].e, 2));
  s->leaves[K].e = ex_var(s->graph, 2, K_EXTENT);
  int point = 0;
  for (int64_t a = LEAST_A; a <= MOST_A; a++) {
    for (int64_t b = LEAST_B; b <= MOST_B; b++) {
      for (int64_t n = 0; n < (a - 1) * 2 * b * K_EXTENT; n++, point++) {
        const int64_t values[LEAVES] = {a, b, n / K_EXTENT / (2 * b), n / K_EXTENT % (2 * b), n % K_EXTENT};
        for (int leaf = 0; leaf < LEAVES; leaf++) s->leaves[leaf].at[point] = values[leaf];
      }
    }
  }
  assert_int_equal(point, POINTS);
  return s;
}

static int64_t below(Space *s, int64_t count) { return (int64_t)((s->seed = hash_mix(s->seed, 1)) % (uint64_t)count); }

#define RULE(number, expr, value)                                                                                      \
  case number:                                                                                                         \
    result.e = expr;                                                                                                   \
    for (int p = 0; p < POINTS; p++) result.at[p] = value;                                                             \
    break;

/* At least 1 everywhere. */
static Sample random_size(Space *s, int depth) {
  const Sample *a = &s->leaves[A], *b = &s->leaves[B];
  Sample result, x = depth ? random_size(s, depth - 1) : *b;
  int64_t c = 2 + below(s, 3);
  switch (below(s, 7)) {
    RULE(0, ix_add(a->e, -1), a->at[p] - 1)
    RULE(1, ix_mul(x.e, c), x.at[p] * c)
    RULE(2, ex_mul(x.e, ix_add(a->e, -1)), x.at[p] * (a->at[p] - 1))
    RULE(3, ex_mul(x.e, ix_mul(b->e, 2)), x.at[p] * b->at[p] * 2)
    RULE(4, ix_add(x.e, 1), x.at[p] + 1)
    RULE(5, ix_ceil_div(x.e, c), ceil_div(x.at[p], c))
  default: RULE(6, ix_mul(b->e, 2), b->at[p] * 2)
  }
  return result;
}

static Sample random_index(Space *s, int depth) {
  if (!depth) return s->leaves[I + below(s, 3)];
  Sample x = random_index(s, depth - 1), y = random_index(s, (int)below(s, depth));
  Sample n = random_size(s, (int)below(s, 2)), result;
  int64_t c = 2 + below(s, 3), shift = below(s, 5) - 2;
  switch (below(s, 10)) {
    RULE(0, ex_add(ex_mul(x.e, n.e), y.e), x.at[p] * n.at[p] + y.at[p])
    RULE(1, ex_add(ex_mul(x.e, n.e), size_mod(y.e, n.e)), x.at[p] * n.at[p] + floor_mod(y.at[p], n.at[p]))
    RULE(2, size_div(x.e, n.e), floor_div(x.at[p], n.at[p]))
    RULE(3, size_mod(x.e, n.e), floor_mod(x.at[p], n.at[p]))
    RULE(4, ix_div(x.e, c), floor_div(x.at[p], c))
    RULE(5, ix_mod(x.e, c), floor_mod(x.at[p], c))
    RULE(6, ix_add(ex_sub(x.e, y.e), shift), x.at[p] - y.at[p] + shift)
    RULE(7, ex_min(x.e, ix_add(n.e, -1)), min_i64(x.at[p], n.at[p] - 1))
    RULE(8, ex_select(ix_inside(x.e, n.e), x.e, y.e), x.at[p] >= 0 && x.at[p] < n.at[p] ? x.at[p] : y.at[p])
  default: RULE(9, ex_add(ix_mul(x.e, c), y.e), x.at[p] * c + y.at[p])
  }
  return result;
}

/* Checks the range of each node on the way. */
static int64_t value_at(const Space *s, Expr e, int point) {
  for (int leaf = 0; leaf < LEAVES; leaf++)
    if (e == s->leaves[leaf].e) return s->leaves[leaf].at[point];
  if (ex_is_const(e)) return e->value.i;
  Scalar x = {.i = value_at(s, e->arg[0], point)};
  if (e->op == OP_SELECT) return value_at(s, e->arg[x.i ? 1 : 2], point);
  Scalar y = {.i = e->count > 1 ? value_at(s, e->arg[1], point) : 0};
  int64_t value = scalar_apply(e->op, e->arg[0]->type, x, y).i;
  assert_true(e->type != TYPE_INDEX || (value >= e->lo && value <= e->hi));
  return value;
}

static void simplifying_keeps_every_value_and_ranges_hold(void **state) {
  Space *s = new_space(*state);
  for (int i = 0; i < 10000; i++) {
    Sample sample = random_index(s, 1 + i % 4);
    for (int point = 0; point < POINTS; point++) assert_int_equal(value_at(s, sample.e, point), sample.at[point]);
  }
}

/* ---- Forms ---- */

static void assert_reshapes_back(Graph *graph, Shape from, Shape to) {
  Coords at = coords_of(graph, &from, 0);
  Coords there = coords_unflatten(coords_flatten(graph, at, &from), &to);
  Coords back = coords_unflatten(coords_flatten(graph, there, &to), &from);
  for (int axis = 0; axis < at.rank; axis++) assert_ptr_equal(back.at[axis], at.at[axis]);
  assert_ptr_equal(there.at[0], at.at[0]);
}

/* As after an unpadded convolution, in a group norm, between pixels and tokens, and in a transposed convolution. */
static void a_reshape_keeps_the_batch_and_its_inverse_cancels(void **state) {
  Graph *graph = graph_create(*state);
  Expr batch = add_dimension(graph, "batch", (SizeRange){1, 4, 1});
  Expr height = add_dimension(graph, "height", (SizeRange){3, 300, 1});
  Expr width = add_dimension(graph, "width", (SizeRange){3, 300, 1});
  Expr two = ex_index(graph, 2), groups = ex_index(graph, 8), channels = ex_index(graph, 64);
  for (int64_t margin = -2; margin <= 1; margin++) {
    Expr h = ix_add(height, margin), w = ix_add(width, margin), pixels = ex_mul(h, w);
    Shape image = SIZES(batch, channels, h, w);
    assert_reshapes_back(graph, image, image);
    assert_reshapes_back(graph, image, SIZES(batch, groups, ix_mul(pixels, 8)));
    assert_reshapes_back(graph, SIZES(batch, channels, pixels), image);
    assert_reshapes_back(graph, SIZES(batch, channels, h, two, w), SIZES(batch, channels, ix_mul(h, 2), w));
  }
}

static void a_position_in_a_shortened_axis_is_never_negative(void **state) {
  Graph *graph = graph_create(*state);
  Shape shape = SIZES(ex_index(graph, 512), ix_add(add_dimension(graph, "length", (SizeRange){2, 101, 1}), -1));
  Expr position = coords_flatten(graph, coords_of(graph, &shape, 0), &shape);
  assert_int_equal(position->lo, 0);
  assert_int_equal(position->hi, 512 * 100 - 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(simplifying_keeps_every_value_and_ranges_hold),
                                     TEST(a_reshape_keeps_the_batch_and_its_inverse_cancels),
                                     TEST(a_position_in_a_shortened_axis_is_never_negative)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
