/* The simplifier against brute force, and the forms that fusion and vectors rely on. */
#include "unit.h"

#include "base/hash.h"
#include "ir/index.h"
#include "ir/print.h"
#include "ir/rewrite.h"

enum { X = 7, Y = 6, Z = 8, POINTS = X * Y * Z };

/* An expression, and its value at every point by plain arithmetic. */
typedef struct {
  Expr e;
  int64_t at[POINTS];
} Sample;

static int64_t below(uint64_t *state, int64_t count) {
  return (int64_t)((*state = hash_mix(*state, 1)) % (uint64_t)count);
}

static int64_t coordinate(int point, int slot) {
  return slot == 0 ? point / (Y * Z) : slot == 1 ? point / Z % Y : point % Z;
}

static Sample random_sample(Graph *graph, uint64_t *state, int depth) {
  static const int64_t extents[] = {X, Y, Z}, constants[] = {2, 3, 4, 6, 8, 12, 16, 24, 48};
  Sample s;
  if (!depth) {
    int slot = (int)below(state, 3);
    s.e = ex_var(graph, slot, extents[slot]);
    for (int p = 0; p < POINTS; p++) s.at[p] = coordinate(p, slot);
    return s;
  }
  Sample a = random_sample(graph, state, depth - 1), b = random_sample(graph, state, (int)below(state, depth));
  int64_t c = constants[below(state, COUNT_OF(constants))], d = constants[below(state, 4)],
          shift = below(state, 25) - 12;
#define RULE(number, expr, value)                                                                                      \
  case number:                                                                                                         \
    s.e = expr;                                                                                                        \
    for (int p = 0; p < POINTS; p++) {                                                                                 \
      int64_t x = a.at[p], y = b.at[p];                                                                                \
      s.at[p] = ((void)y, value);                                                                                      \
    }                                                                                                                  \
    break;
  switch (below(state, 11)) {
    RULE(0, ex_add(ix_mul(a.e, c), b.e), x * c + y)
    RULE(1, ex_sub(a.e, ix_mul(b.e, d)), x - y * d)
    RULE(2, ix_add(a.e, shift), x + shift)
    RULE(3, ix_div(a.e, c), floor_div(x, c))
    RULE(4, ix_mod(a.e, c), floor_mod(x, c))
    RULE(5, ex_add(ix_mul(ix_mod(ix_div(a.e, c), d), c), ix_mod(a.e, c)),
         floor_mod(floor_div(x, c), d) * c + floor_mod(x, c))
    RULE(6, ex_min(a.e, b.e), min_i64(x, y))
    RULE(7, ex_select(ix_within(a.e, shift, c), b.e, a.e), x >= shift && x < c ? y : x)
    RULE(8, ex_cast(ex_not(ex_le(ix_mul(a.e, d), ix_add(b.e, shift))), TYPE_INDEX), x * d > y + shift)
    RULE(9, ex_div(ix_add(a.e, shift), ex_index(graph, d)), (x + shift) / d)
  default: RULE(10, ex_unary(OP_ABS, ix_add(a.e, shift)), max_i64(x + shift, -x - shift))
  }
  return s;
}

static void simplifying_keeps_every_value_and_ranges_hold(void **state) {
  Graph *graph = graph_create(*state);
  uint64_t seed = 1;
  for (int i = 0; i < 3000; i++) {
    Sample s = random_sample(graph, &seed, 1 + i % 5);
    int64_t alignment = index_alignment(s.e), stride;
    bool linear = index_stride(s.e, 2, &stride);
    for (int p = 0; p < POINTS; p++) {
      assert_true(s.at[p] >= s.e->lo && s.at[p] <= s.e->hi && s.at[p] % alignment == 0);
      assert_true(!linear || p % Z == 0 || s.at[p] - s.at[p - 1] == stride);
      if ((p + i) % 5) continue;
      Bindings point = {0};
      for (int slot = 0; slot < 3; slot++) point.of[slot] = ex_index(graph, coordinate(p, slot));
      assert_ptr_equal(ex_substitute(s.e, &point), ex_index(graph, s.at[p]));
    }
  }
}

static void a_reshape_and_its_inverse_cancel(void **state) {
  Graph *graph = graph_create(*state);
  Shape from = SHAPE(2, 197, 768), shapes[] = {SHAPE(2, 197, 12, 64), SHAPE(394, 768), SHAPE(3, 197, 32, 16)};
  Expr position = coords_flatten(graph, coords_of(graph, &from, 0), &from);
  for (int i = 0; i < COUNT_OF(shapes); i++)
    assert_ptr_equal(coords_flatten(graph, coords_unflatten(position, &shapes[i]), &shapes[i]), position);
}

static const char *printed(Expr e) {
  Text text = {.ctx = e->graph->ctx};
  print_expr(&text, e);
  return text_string(&text);
}

static void a_lane_stays_out_of_aligned_digits_and_bounds(void **state) {
  Graph *graph = graph_create(*state);
  Expr first = ix_mul(ex_var(graph, 0, 100), 8), element = ex_add(first, ex_var(graph, 1, 8));
  assert_string_equal(printed(ix_div(element, 24)), "i0 // 3");
  assert_string_equal(printed(ix_below(element, 40)), "i0 < 5");
  assert_string_equal(printed(ix_mod(element, 24)), "i1 + (i0 % 3) * 8");
}

static void floats_keep_their_special_values(void **state) {
  Graph *graph = graph_create(*state);
  Expr x = ex_value(graph, 0, TYPE_F32), zero = ex_like(x, 0);
  assert_int_equal(ex_mul(x, zero)->op, OP_MUL);
  assert_int_equal(ex_add(x, zero)->op, OP_ADD); /* -0 + 0 is 0 */
  assert_int_equal(ex_sub(x, x)->op, OP_SUB);
  assert_int_equal(ex_eq(x, x)->op, OP_EQ);
  assert_int_equal(ex_not(ex_lt(x, zero))->op, OP_NOT);
  assert_ptr_equal(ex_mul(x, ex_like(x, 1)), x);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(simplifying_keeps_every_value_and_ranges_hold), TEST(a_reshape_and_its_inverse_cancel),
      TEST(a_lane_stays_out_of_aligned_digits_and_bounds), TEST(floats_keep_their_special_values)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
