/* A plan with ranges is as lean as one for a fixed size. kernels_ranges checks that it computes the right thing. */
#include "planning.h"

#include "ir/rewrite.h"
#include "ir/size_search.h"
#include "schedule/chains.h"

enum { SIDE = 64 };

static int64_t count_flops(const Plan *plan) {
  int64_t flops = 0;
  for (int i = 0; i < plan->units.count; i++) flops += plan->units.at[i]->flops;
  return flops;
}

static Plan *plan_sides(Context *ctx, const char *target, const char *graph, int64_t least) {
  LowerOptions lowering = {0};
  PUSH(ctx, lowering.dims, (DimBinding){"n", {least == SIDE ? 2 : 1, 2, 1}});
  PUSH(ctx, lowering.dims, (DimBinding){"h", {least, SIDE, 1}});
  PUSH(ctx, lowering.dims, (DimBinding){"w", {least, SIDE, 1}});
  return plan_lowered_with(ctx, graph, lowering, (PlanOptions){.machine = machine_of(ctx, target), .tuning = true});
}

/* A store whose lanes divide by a size is made one lane at a time. */
static bool divides_lanes(const Step *step) {
  for (int i = 0; i < step->hooks.count; i++) {
    const Hook *hook = step->hooks.at[i];
    for (int j = 0; j < hook->stores.count; j++) {
      if (hook->stores.at[j].buffer->kind == BUFFER_OUTPUT) continue; /* whose lanes may run on to the next image */
      Exprs nodes = ex_nodes(hook->stores.at[j].position);
      for (int k = 0; k < nodes.count; k++)
        if (nodes.at[k]->op == OP_SIZE_DIV && has_slot(nodes.at[k]->vars, SLOT_LANE)) return true;
    }
  }
  return false;
}

static void assert_as_lean_as_fixed(Context *ctx, const char *graph) {
  static const char *const targets[] = {"cpu:avx2", "portable"};
  for (int i = 0; i < COUNT_OF(targets); i++) {
    const Plan *fixed = plan_sides(ctx, targets[i], graph, SIDE), *ranged = plan_sides(ctx, targets[i], graph, 1);
    assert_int_equal(ranged->units.count, fixed->units.count);
    assert_in_range(ranged->peak_live, 0, fixed->peak_live * 5 / 4);
    for (int u = 0; u < ranged->units.count; u++) assert_false(divides_lanes(ranged->units.at[u]->steps.at[0]));
  }
}

#define FIRST_LAYER "(float[n, 4, h, w] x, float[32, 4, 1, 1] w_in, float[8, 32, 1, 1] w_out, "

static void an_activation_joins_an_unpadded_convolution(void **state) {
  assert_as_lean_as_fixed(*state, FIRST_LAYER "float[32, 32, 3, 3] w) => (y) { a = Conv(x, w_in)"
                                              " b = Conv <strides = [2, 2]> (a, w) c = Erf(b) d = Mul(b, c)"
                                              " y = Conv(d, w_out) }");
}

static void a_group_norm_reads_its_channels_side_by_side(void **state) {
  assert_as_lean_as_fixed(*state,
                          FIRST_LAYER "float[4] w_scale, float[4] w_shift) => (y) <int64[3] groups = {0, 4, -1}>"
                                      " { a = Conv(x, w_in) b = Reshape(a, groups) shape = Shape(a)"
                                      " c = InstanceNormalization(b, w_scale, w_shift) d = Reshape(c, shape)"
                                      " y = Conv(d, w_out) }");
}

static void a_transposed_convolution_stores_whole_vectors(void **state) {
  assert_as_lean_as_fixed(*state, FIRST_LAYER "float[32, 32, 4, 4] w) => (y) { a = Conv(x, w_in)"
                                              " b = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1]> (a, w)"
                                              " y = Conv(b, w_out) }");
}

/* As Swin pads to whole windows. */
static void a_size_that_is_rounded_up_is_a_known_multiple(void **state) {
  const char *graph = "(float[n, h, w] x) => (y) <int64[1] seven = {7}, int64[1] zero = {0}, int64[1] axis = {2},"
                      " int64[4] windows = {0, 0, -1, 7}> { size = Shape <start = 2> (x) over = Mod(size, seven)"
                      " lack = Sub(seven, over) more = Mod(lack, seven) pads = Concat <axis = 0> (zero, more)"
                      " whole = Pad(x, pads, \"\", axis) y = Reshape(whole, windows) }";
  const Graph *lowered = plan_sides(*state, "portable", graph, 1)->graph;
  assert_int_equal(lowered->demands.count, 0);
  assert_int_equal(lowered->outputs.at[0].tensor->shape.dim[2], 10);
}

/* The length that the model works out for itself cancels against the convolution's. */
static void a_range_may_start_below_what_a_window_needs(void **state) {
  const char *graph = "(float[n, 8, w] x, float[h] other, float[8, 8, 5] w_taps) => (y) <int64[1] four = {4}, int64[2] "
                      "open = {0, -1}> {"
                      " [conv] a = Conv(x, w_taps) size = Shape <start = 2> (x) left = Sub(size, four)"
                      " shape = Concat <axis = 0> (open, left) y = Reshape(a, shape) }";
  const Graph *lowered = plan_sides(*state, "portable", graph, 1)->graph;
  assert_null(lowered->outputs.at[0].tensor->shape.size[1]);
  assert_null(first_unmet_demand(lowered, (int64_t[]){1, 1, 5}));
  assert_string_equal(demand_string(first_unmet_demand(lowered, (int64_t[]){1, 1, 4})),
                      "node 'conv' (Conv) needs 5 <= w");
}

/* As a depth model makes an image of its tokens. */
static void the_root_of_a_size_has_a_bound(void **state) {
  const char *graph = "(float[n, h, w, 256] x) => (y) <float half = {0.5}, int64[1] channels = {256},"
                      " int64[3] flat = {0, -1, 256}> { tokens = Reshape(x, flat)"
                      " batch = Shape <end = 1> (x) count = Shape <start = 1, end = 2> (tokens)"
                      " real = Cast <to = 1> (count) root = Pow(real, half) side = Cast <to = 7> (root)"
                      " square = Concat <axis = 0> (batch, side, side, channels) y = Reshape(tokens, square) }";
  const Graph *lowered = plan_sides(*state, "portable", graph, 2)->graph;
  assert_int_equal(lowered->counts.count, 1);
  assert_int_equal(tensor_elements(lowered->outputs.at[0].tensor), 2 * SIDE * SIDE * 256);
}

static void taps_that_meet_only_padding_are_left_out(void **state) {
  const char *pool = "(float[n, 8, h, w] x) => (y) {"
                     " y = AveragePool <kernel_shape = [1280, 1280], strides = [1280, 1280], ceil_mode = 1> (x) }";
  assert_in_range(count_flops(plan_sides(*state, "portable", pool, 1)), 1, 2 * 2 * 8 * SIDE * SIDE);
  const char *dilated = "(float[n, 8, h, w] x, float[8, 8, 3, 3] w) => (y) {"
                        " y = Conv <dilations = [64, 63], pads = [64, 63, 64, 63]> (x, w) }";
  assert_int_equal(count_flops(plan_sides(*state, "portable", dilated, SIDE)), 2 * SIDE * SIDE * 8 * 8 * 3 * 2);
}

/* Its tiles are long at the large sizes, and the groups wait for them. */
static void a_cpu_keeps_ranged_products_in_one_chain(void **state) {
  enum { FLOPS_A_WAIT = 32 << 20 };
  const char *graph = "(float[rows, 384] x, float[384, 1536] w1, float[1536, 384] w2) => (y) {"
                      " a = MatMul(x, w1) y = MatMul(a, w2) }";
  LowerOptions lowering = {0};
  PUSH(*state, lowering.dims, (DimBinding){"rows", {16, 16384, 1}});
  Machine machine = machine_of(*state, "cpu:avx2");
  machine.chains = CHAINS_SLICES;
  machine.cores = 2;
  Plan *plan = plan_lowered_with(*state, graph, lowering, (PlanOptions){.machine = machine});
  assert_int_equal(plan->units.count, 1);
  const Step *last = plan->units.at[0]->steps.at[1];
  int64_t flops_a_tile = last->flops->samples[SAMPLE_LARGEST] / last->ranged_tiles->samples[SAMPLE_LARGEST];
  assert_true(flops_a_tile > FLOPS_A_WAIT);
  assert_true(count_waits(plan->units.at[0]) * FLOPS_A_WAIT >= flops_a_tile);
}

/* Small images favour tiles of four vectors, whose taps over 512 channels would lie 64 KB apart. */
static void winograd_keeps_its_taps_out_of_one_set_of_the_cache(void **state) {
  const char *graph = "(float[n, 4, h, h] x, float[512, 4, 1, 1] w_in, float[512, 512, 3, 3] w) => (y)"
                      " <float middle = {3.1}> { a = Conv(x, w_in) signed = Sub(w, middle)"
                      " b = Conv <pads = [1, 1, 1, 1]> (a, signed) y = GlobalAveragePool(b) }";
  LowerOptions lowering = {0};
  PUSH(*state, lowering.dims, (DimBinding){"n", {1, 4, 1}});
  PUSH(*state, lowering.dims, (DimBinding){"h", {2, 20, 1}});
  Machine machine = machine_of(*state, "cpu:avx2");
  machine.cores = 2;
  const Plan *plan = plan_lowered_with(*state, graph, lowering, (PlanOptions){.machine = machine});
  assert_non_null(strstr(plan->units.at[1]->settings, "winograd"));
  assert_null(strstr(plan->units.at[1]->settings, "nv=4"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(an_activation_joins_an_unpadded_convolution),        TEST(a_group_norm_reads_its_channels_side_by_side),
      TEST(a_transposed_convolution_stores_whole_vectors),      TEST(a_size_that_is_rounded_up_is_a_known_multiple),
      TEST(a_range_may_start_below_what_a_window_needs),        TEST(the_root_of_a_size_has_a_bound),
      TEST(taps_that_meet_only_padding_are_left_out),           TEST(a_cpu_keeps_ranged_products_in_one_chain),
      TEST(winograd_keeps_its_taps_out_of_one_set_of_the_cache)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
