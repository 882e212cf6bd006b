/* The planner's decisions. tests/kernels checks that plans compute the right thing. */
#include "planning.h"

#include "base/hash.h"
#include "codegen/codegen.h"
#include "ir/eval.h"
#include "memory/packing.h"
#include "ops/lower.h"
#include <gpufuse/gpufuse.h>
#include <string.h>

static Plan *plan_portable(Context *ctx, const char *graph) {
  return plan_with(ctx, graph, (PlanOptions){.machine = machine_of(ctx, "portable")});
}

static int64_t bytes_of(const Plan *plan, BufferKind kind) {
  int64_t bytes = 0;
  for (int i = 0; i < plan->buffers.count; i++)
    bytes += plan->buffers.at[i]->kind == kind ? plan->buffers.at[i]->bytes : 0;
  return bytes;
}

static const char LAYERS[] =
    "(float[16, 64] x, float[64, 64] w1, float[64, 64] w2, float[64, 64] w3, float[64, 64] w4) => (y) {"
    "a = MatMul(x, w1) b = MatMul(a, w2) c = MatMul(b, w3) y = MatMul(c, w4) }";

static void dead_buffers_give_way_and_equal_steps_share_a_kernel(void **state) {
  Plan *plan = plan_portable(*state, LAYERS);
  assert_int_equal(bytes_of(plan, BUFFER_SCRATCH), 3 * 4096);
  assert_int_equal(plan->arenas.at[0].bytes, 2 * 4096);
  generate_programs(plan, 1);
  assert_string_equal(plan->units.at[1]->kernel, plan->units.at[2]->kernel);
}

static void another_layout_of_a_weight_is_prepared_and_not_stored(void **state) {
  Weights weights = {0};
  plan_with(*state, LAYERS, (PlanOptions){machine_of(*state, "portable"), .weights = &weights});
  Plan *second = plan_with(*state, LAYERS, (PlanOptions){machine_of(*state, "cpu:neon"), .weights = &weights});
  assert_int_equal(weights.stored.count, 4);
  assert_true(second->units.at[3]->prepare && !second->units.at[4]->prepare);
}

static void short_steps_share_a_launch_only_where_that_was_tried(void **state) {
  Plan *hopper = plan_with(*state, LAYERS, (PlanOptions){machine_of(*state, "nvidia:sm_90"), .half = true});
  assert_int_equal(hopper->units.count, 1);
  assert_int_equal(hopper->units.at[0]->steps.at[3]->phase, 3);
  assert_int_equal(
      plan_with(*state, LAYERS, (PlanOptions){machine_of(*state, "nvidia:sm_80"), .half = true})->units.count, 4);
}

static void a_batch_norm_folds_into_the_weights(void **state) {
  Plan *plan = plan_portable(
      *state, "(float[1, 4, 5, 5] x, float[8, 4, 1, 1] w, float[8] w1, float[8] w2, float[8] w3, float[8] w4, float[8] "
              "w5) => (y) { c = Conv(x, w, w1) y = BatchNormalization(c, w2, w3, w4, w5) }");
  assert_int_equal(bytes_of(plan, BUFFER_WEIGHT), 4 * (8 * 4 + 8));
}

static void costly_operands_are_inlined_only_while_that_is_cheap(void **state) {
  const char *graph = "(float[1, 32, %d, %d] x, float[8, 32, 3, 3] w) => (y) { e = Erf(x) y = Conv(e, w) }";
  assert_int_equal(plan_portable(*state, format(*state, graph, 8, 8))->units.count, 1);
  assert_int_equal(plan_portable(*state, format(*state, graph, 200, 200))->units.count, 2);
}

static void attention_keeps_no_scores(void **state) {
  Plan *plan = plan_portable(*state, "(float[2, 40, 8] q, float[2, 8, 50] k, float[2, 50, 8] v, float[50] mask) => (y) "
                                     "{ d = MatMul(q, k) s = Add(d, mask) p = Softmax(s) y = MatMul(p, v) }");
  assert_int_equal(plan->units.count, 1);
  assert_int_equal(bytes_of(plan, BUFFER_SCRATCH), 0);
}

static void a_softmax_over_the_queries_is_no_attention(void **state) {
  Plan *plan = plan_portable(*state, "(float[40, 8] q, float[8, 40] k, float[40, 8] v) => (y) { d = MatMul(q, k) p = "
                                     "Softmax <axis = 0> (d) y = MatMul(p, v) }");
  assert_int_equal(plan->units.count, 3);
}

static void quantized_tensors_stay_bytes(void **state) {
  Plan *plan = plan_portable(
      *state, "(uint8[32, 128] x, int8[128, 128] w) => (y) <float s = {0.1}, uint8 z = {0}> { a = DequantizeLinear(x, "
              "s) b = DequantizeLinear(w, s) p = MatMul(a, b) q = QuantizeLinear(p, s, z) c = DequantizeLinear(q, s) r "
              "= MatMul(c, b) t = Add(r, c) y = QuantizeLinear(t, s, z) }");
  assert_int_equal(bytes_of(plan, BUFFER_WEIGHT), 128 * 128);
  assert_int_equal(bytes_of(plan, BUFFER_SCRATCH), 32 * 128);
}

static void a_weight_that_alone_is_quantized_stays_packed(void **state) {
  Plan *plan = plan_portable(
      *state,
      "(float[32, 128] x, int8[128, 128] w) => (y) <float s = {0.1}> { b = DequantizeLinear(w, s) y = MatMul(x, b) }");
  assert_int_equal(bytes_of(plan, BUFFER_WEIGHT), 128 * 128);
}

static void masked_scores_stay_in_float_among_halves(void **state) {
  const char *graph = "(float[64, 64] x, float[64] m, float[64, 64] w) => (y) <float big = {%s}> { d = MatMul(x, w) b "
                      "= Mul(m, big) s = Add(d, b) y = Softmax(s) }";
  PlanOptions half = {machine_of(*state, "portable"), .half = true};
  assert_int_equal(bytes_of(plan_with(*state, format(*state, graph, "-3.4e38"), half), BUFFER_SCRATCH), 64 * 64 * 4);
  assert_int_equal(bytes_of(plan_with(*state, format(*state, graph, "-100"), half), BUFFER_SCRATCH), 64 * 64 * 2);
}

static void a_view_does_not_hide_a_later_group(void **state) {
  Plan *plan = plan_portable(
      *state, "(float[64, 64] x, float[64, 64] k, float[256, 64, 64] big) => (z, y) <int64[1] s = {-1}, int64[1] e = "
              "{-99}, int64[1] a = {1}> { m = MatMul(x, k) f = Slice(m, s, e, a, s) u = Sin(f) v = Slice(u, s, e, a, "
              "s) n = MatMul(k, x) p = Add(v, n) q = Mul(u, big) z = Add(p, q) y = Sub(v, n) }");
  assert_int_equal(plan->units.count, 5);
}

static void winograd_takes_only_dense_windows_of_three(void **state) {
  const char *graph =
      "(float[1, 28, 28, 64] x, float[64, 64, %d, 3] w) => (y) { t = Transpose <perm = [0, 3, 1, 2]> (x) s = Sin(w) "
      "y = Conv <pads = [1, 1, 1, 1], strides = [%d, 1], dilations = [1, %d]> (t, s) }";
  static const int windows[][3] = {{3, 1, 1}, {2, 1, 1}, {3, 2, 1}, {3, 1, 2}};
  for (int i = 0; i < COUNT_OF(windows); i++) {
    const char *text = format(*state, graph, windows[i][0], windows[i][1], windows[i][2]);
    Plan *plan = plan_with(*state, text, (PlanOptions){.machine = machine_of(*state, "cpu")});
    assert_int_equal(!strncmp(plan->units.at[0]->settings, "winograd ", 9), i == 0);
    int padding = i ? 64 : 0; /* one run, which the others read in place of the border */
    assert_int_equal(bytes_of(plan, BUFFER_WEIGHT), 4 * (64 * 64 * 3 * windows[i][0] + padding));
  }
}

static void winograd_leaves_convolutions_that_count(void **state) {
  const char *graph = "(float[1, 28, 28, 64] x, float[63, 64, 3, 3] w, float[1, 64, 3, 3] w_last) => (y) { "
                      "t = Transpose <perm = [0, 3, 1, 2]> (x) trained = Sin(w) s = Sin(w_last) last = %s "
                      "all = Concat <axis = 0> (trained, last) y = Conv <pads = [1, 1, 1, 1]> (t, all) }";
  static const struct {
    const char *last_feature;
    bool winograd;
  } cases[] = {{"Neg(s)", true}, {"Sub(s, s)", true}, {"Abs(s)", false}, {"Sign(s)", false}, {"Neg(w_last)", false}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    const char *text = format(*state, graph, cases[i].last_feature);
    Plan *plan = plan_with(*state, text, (PlanOptions){.machine = machine_of(*state, "cpu")});
    assert_int_equal(!strncmp(plan->units.at[0]->settings, "winograd ", 9), cases[i].winograd);
  }
}

static void products_of_bytes_have_config_ids_of_their_own(void **state) {
  Plan *plan = plan_portable(*state, "(int32[64, 256] a, int32[256, 64] b, uint8[64, 256] p, uint8[256, 64] q) => "
                                     "(y, z) { y = MatMul(a, b) z = MatMulInteger(p, q) }");
  assert_int_equal(plan->units.count, 2);
  assert_string_not_equal(plan->units.at[0]->config_id, plan->units.at[1]->config_id);
}

static void channel_shuffles_do_not_pile_up_in_one_load(void **state) {
  enum { BLOCKS = 8 };
  Text text = {.ctx = *state};
  text_printf(&text,
              "(float[1, 64, 28, 28] x0, float[32, 32, 1, 1] w) => (x%d) <int64[2] halves = {32, 32}, int64[5] "
              "apart = {1, 2, 32, 28, 28}, int64[4] together = {1, 64, 28, 28}> {",
              BLOCKS);
  for (int i = 0; i < BLOCKS; i++)
    text_printf(
        &text,
        "a%d, b%d = Split <axis = 1> (x%d, halves) c%d = Conv(b%d, w) d%d = Concat <axis = 1> (a%d, c%d) "
        "e%d = Reshape(d%d, apart) f%d = Transpose <perm = [0, 2, 1, 3, 4]> (e%d) x%d = Reshape(f%d, together) ",
        i, i, i, i, i, i, i, i, i, i, i, i, i + 1, i);
  text_printf(&text, "}");
  Plan *plan = plan_portable(*state, text_string(&text));
  for (int i = 0; i < plan->units.count; i++) assert_true(plan->units.at[i]->arguments.count <= 5);
}

static void a_long_scan_keeps_out_of_a_cpus_chain(void **state) {
  Machine machine = machine_of(*state, "cpu");
  machine.chains = CHAINS_SLICES;
  assert_int_equal(plan_with(*state, LAYERS, (PlanOptions){.machine = machine})->units.count, 1);
  const char *rest =
      "float[64, 64] w) => (y) <int64 axis = {0}> { a = MatMul(x, w) b = CumSum(a, axis) y = MatMul(b, w) }";
  const char *short_lines = format(*state, "(float[64, 64] x, %s", rest);
  const char *long_lines = format(*state, "(float[4096, 64] x, %s", rest);
  assert_int_equal(plan_with(*state, short_lines, (PlanOptions){.machine = machine})->units.count, 1);
  assert_int_equal(plan_with(*state, long_lines, (PlanOptions){.machine = machine})->units.count, 3);
}

static int count_in(const char *text, const char *part) {
  int count = 0;
  for (const char *at = text; (at = strstr(at, part)); at++) count++;
  return count;
}

/* Each layer is a product and a softmax; with `scans`, every tenth ends in a step that cannot be in a chain. */
static Plan *plan_equal_layers(Context *ctx, int layers, bool scans) {
  Text text = {.ctx = ctx};
  text_printf(&text, "(float[%d, 64] x0, float[64, 64] w) => (x%d) <int64 axis = {0}> {", scans ? 4096 : 16, layers);
  for (int i = 0; i < layers; i++) {
    text_printf(&text, "a%d = MatMul(x%d, w) b%d = Softmax <axis = 0> (a%d) ", i, i, i, i);
    text_printf(&text, scans && i % 10 == 5 ? "x%d = CumSum(b%d, axis) " : "x%d = Relu(b%d) ", i + 1, i);
  }
  text_printf(&text, "}");
  Machine machine = machine_of(ctx, "cpu");
  machine.chains = CHAINS_SLICES;
  return plan_with(ctx, text_string(&text), (PlanOptions){.machine = machine});
}

static void hundreds_of_short_steps_are_one_launch_on_a_cpu(void **state) {
  Plan *plan = plan_equal_layers(*state, 200, false);
  assert_int_equal(plan->units.count, 1);
  assert_int_equal(plan->units.at[0]->steps.count, 400);
}

static void more_equal_layers_bring_a_cpu_no_more_kernels_or_tiles(void **state) {
  const char *few = generate_programs(plan_equal_layers(*state, 10, true), 1).at[0];
  Plan *plan = plan_equal_layers(*state, 50, true);
  const char *many = generate_programs(plan, 1).at[0];
  assert_int_equal(plan->units.count, 11);
  assert_int_equal(count_in(many, " kernel void "), 2);
  assert_int_equal(count_in(many, "void tile("), count_in(few, "void tile("));
}

static void append_piece(void *text, const void *piece, int64_t bytes) { text_append(text, piece, (size_t)bytes); }

static void deferred_weights_are_packed_only_on_demand(void **state) {
  const char *graph = "(float[16, 4096] x, float[4096, 4100] w) => (y) { y = MatMul(x, w) }"; /* two slices */
  Weights now = {0}, later = {.defers = true};
  (void)plan_with(*state, graph, (PlanOptions){machine_of(*state, "cpu"), .weights = &now});
  (void)plan_with(*state, graph, (PlanOptions){machine_of(*state, "cpu"), .weights = &later});
  assert_null(later.stored.at->data);
  Text packed = {.ctx = *state};
  ByteSource source = deferred_weights(&later);
  source.make(source.user, 0, (ByteSink){append_piece, &packed});
  assert_int_equal(packed.length, now.stored.at->bytes);
  assert_memory_equal(packed.chars, now.stored.at->data, packed.length);
}

static const char *source_of(Plan *plan) { return strstr(generate_programs(plan, 1).at[0], "#define PARAMETERS"); }

static void only_a_short_term_of_a_reduction_is_unrolled(void **state) {
  const char *graph = "(float[1, 12, 13, 3] x) => (y) <int64[2] axes = {0, 2}, int64[4] sizes = {1, 12, 39, 6}> {"
                      "r = Resize <mode = \"%s\"> (x, , , sizes) y = ReduceLogSumExp(r, axes) }";
  static const char *const targets[] = {"cpu", "portable"};
  for (int i = 0; i < COUNT_OF(targets); i++) {
    PlanOptions options = {.machine = machine_of(*state, targets[i])};
    assert_non_null(
        strstr(source_of(plan_with(*state, format(*state, graph, "cubic"), options)), "#define LONG_TERMS"));
    assert_null(strstr(source_of(plan_with(*state, format(*state, graph, "nearest"), options)), "#define LONG_TERMS"));
  }
}

static void only_quotients_that_become_integers_are_exact(void **state) {
  const char *graph = "(float[64, 64] a, float[64, 64] b) => (y) { q = Div(a, b) t = Transpose(q) y = %s(t) }";
  assert_non_null(strstr(source_of(plan_portable(*state, format(*state, graph, "Floor"))), "exact_div"));
  assert_null(strstr(source_of(plan_portable(*state, format(*state, graph, "Relu"))), "exact_div"));
}

static void attention_on_values_beyond_halves_keeps_off_the_tensor_cores(void **state) {
  const char *graph = "(float[2, 32, 16] q, float[2, 16, 32] k, float[2, 32, 16] v) => (y) <float a = {%s}, float b = "
                      "{%s}> { p = Mul(q, a) u = Mul(v, b) d = MatMul(p, k) s = Softmax(d) y = MatMul(s, u) }";
  static const char *const cases[][3] = {
      {"2", "2", "attention_tensor "}, {"2", "1e6", "attention "}, {"1e6", "2", "attention "}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    PlanOptions options = {machine_of(*state, "nvidia:sm_80"), .half = true};
    Plan *plan = plan_with(*state, format(*state, graph, cases[i][0], cases[i][1]), options);
    assert_memory_equal(plan->units.at[0]->settings, cases[i][2], strlen(cases[i][2]));
  }
}

static void memory_that_work_items_share_is_not_restrict(void **state) {
  Plan *plan =
      plan_portable(*state, "(float[4, 3000] x) => (y, places) <int64[1] k = {3000}> { y, places = TopK(x, k) }");
  const char *kernel = strstr(source_of(plan), "kernel void");
  assert_non_null(strstr(kernel, "\n    global uchar *pool"));
  assert_null(strstr(kernel, "\n    global uchar *restrict"));
}

static const char *const TARGETS[] = {"portable", "cpu",          "cpu:avx512",  "cpu:neon",
                                      "nvidia",   "nvidia:sm_80", "nvidia:sm_90"};

static int64_t stored_bytes(const Weights *weights) {
  int64_t bytes = 0;
  for (int i = 0; i < weights->stored.count; i++) bytes += weights->stored.at[i].bytes;
  return bytes;
}

static void sets_of_shapes_share_one_copy_of_a_weight(void **state) {
  static const int rows[] = {64, 1, 32};
  for (int i = 0; i < 2 * COUNT_OF(TARGETS); i++) {
    Weights weights = {0};
    PlanOptions options = {machine_of(*state, TARGETS[i / 2]), .half = i % 2, .weights = &weights};
    for (int j = 0; j < COUNT_OF(rows); j++) {
      const char *graph = format(*state, "(float[%d, 200] x, float[200, 768] w) => (y) { y = MatMul(x, w) }", rows[j]);
      assert_int_equal(bytes_of(plan_with(*state, graph, options), BUFFER_PREPARED), 0);
    }
    assert_int_equal(stored_bytes(&weights), 200 * 768 * (options.half ? 2 : 4));
  }
}

static void a_tied_embedding_is_stored_once(void **state) {
  const char *graph =
      "(int64[%d] ids, float[768, 200] w) => (y) { e = Gather(w, ids) h = Tanh(e) t = Transpose(w) y = MatMul(h, t) }";
  for (int i = 0; i < 2 * COUNT_OF(TARGETS); i++) {
    for (int tokens = 1; tokens <= 32; tokens *= 32) {
      Weights weights = {0};
      PlanOptions options = {machine_of(*state, TARGETS[i / 2]), .half = i % 2, .weights = &weights};
      assert_int_equal(bytes_of(plan_with(*state, format(*state, graph, tokens), options), BUFFER_PREPARED), 0);
      assert_int_equal(stored_bytes(&weights), 200 * 768 * (options.half ? 2 : 4));
    }
  }
}

static void a_second_machine_prepares_one_copy_for_all_its_sets(void **state) {
  const char *graph = "(float[%d, 200] x, float[200, 768] w) => (y) { y = MatMul(x, w) }";
  Weights weights = {0};
  PlanOptions first = {machine_of(*state, "portable"), .weights = &weights}, second = first;
  second.machine = machine_of(*state, "cpu");
  plan_with(*state, format(*state, graph, 64), first);
  Plan *many = plan_with(*state, format(*state, graph, 64), second),
       *one = plan_with(*state, format(*state, graph, 1), second);
  assert_int_not_equal(many->arenas.at[0].content, 0);
  assert_int_equal(many->arenas.at[0].content, one->arenas.at[0].content);
}

static const char *family_of_product(Context *ctx, const char *graph, const char *target, uint64_t *features) {
  const Plan *plan = plan_with(ctx, graph, (PlanOptions){.machine = machine_of(ctx, target)});
  const char *settings = plan->units.at[plan->units.count - 1]->settings;
  *features = plan->features;
  return copy_string(ctx, settings, strcspn(settings, " "));
}

static void a_cpu_multiplies_bytes_of_any_signs_with_its_instruction(void **state) {
  static const char *const types[] = {"uint8", "int8"};
  static const struct {
    const char *target;
    uint64_t feature;
  } rows[] = {{"cpu", 0},
              {"cpu:avx512-vnni", GFB_FEATURE_AVX512_VNNI},
              {"cpu:avx-vnni", GFB_FEATURE_AVX_VNNI},
              {"cpu:neon-dot", GFB_FEATURE_NEON_DOT}};
  const char *floats = "(float[64, 256] x, float[256, 128] w) => (y) { y = MatMul(x, w) }";
  const char *bytes = "(%s[64, 256] x, %s[256, 128] w) => (y) { y = MatMulInteger(x, w) }";
  uint64_t features;
  for (int i = 0; i < COUNT_OF(rows); i++) {
    for (int signs = 0; signs < 4; signs++) {
      const char *graph = format(*state, bytes, types[signs / 2], types[signs % 2]);
      assert_string_equal(family_of_product(*state, graph, rows[i].target, &features), "gemm_bytes");
      assert_int_equal(features, rows[i].feature);
    }
    assert_string_equal(family_of_product(*state, floats, rows[i].target, &features), "gemm_registers");
    assert_int_equal(features, 0);
  }
}

static void a_cpu_multiplies_a_packed_weight_as_it_lies(void **state) {
  const char *graph = "(float[%d, 256] x, int8[256, 128] w, float[128] w_scale) => (y) {"
                      "wide = DequantizeLinear(w, w_scale) y = MatMul(x, wide) }";
  uint64_t features;
  for (int rows = 1; rows <= 64; rows *= 64)
    assert_string_equal(family_of_product(*state, format(*state, graph, rows), "cpu", &features), "gemm_fields");
}

static void a_cpu_copies_no_matrix_for_one_row(void **state) {
  const char *keys = "(float[8, 1, 64] q, float[8, 500, 64] k) => (y) {"
                     "turned = Transpose <perm = [0, 2, 1]> (k) y = MatMul(q, turned) }";
  const char *values = "(float[8, 1, 500] p, float[8, 500, 64] v) => (y) { y = MatMul(p, v) }";
  uint64_t features;
  assert_string_equal(family_of_product(*state, keys, "cpu", &features), "gemm_row");
  assert_string_equal(family_of_product(*state, values, "cpu", &features), "gemm_row");
}

static const char *candidate_of(const Unit *unit, const char *family) {
  for (int i = 0; i < unit->candidates.count; i++)
    if (!strncmp(unit->candidates.at[i], family, strlen(family))) return unit->candidates.at[i];
  return NULL;
}

static void a_rival_family_is_a_candidate_and_keeps_the_config_id(void **state) {
  const char *graph = "(float[3, 512] x, float[512, 256] w) => (y) { y = MatMul(x, w) }";
  PlanOptions options = {machine_of(*state, "nvidia:sm_80"), .half = true, .tuning = true};
  const Unit *unit = plan_with(*state, graph, options)->units.at[0];
  assert_memory_equal(unit->config_id, "sm80:rows:", 10);
  const char *rival = candidate_of(unit, "gemm_tensor ");
  assert_non_null(rival);

  Map settings = {0};
  map_put_string(*state, &settings, unit->config_id, rival);
  options.settings = &settings;
  const Unit *replayed = plan_with(*state, graph, options)->units.at[0];
  assert_string_equal(replayed->settings, rival);
  assert_string_equal(replayed->config_id, unit->config_id);
}

static Machine gpu_named(Context *ctx, const char *name) {
  DeviceFacts facts = {
      name, .cores = 4, .group_size = 256, .arguments = 128, .local_memory = 32 << 10, .buffer_bytes = 1 << 28};
  return machine_of_device(ctx, &facts, false);
}

static void gpus_have_ids_of_their_own_and_still_take_released_entries(void **state) {
  const char *graph = "(float[64, 64] x, float[64, 64] w) => (y) { y = MatMul(x, w) }";
  const char *released = "gemm_local bm=128 bn=16 bk=8 m0=4 n0=4 split=1";
  Map settings = {0};
  map_put_string(*state, &settings, "gpu:gemm_local:float32:b1:m64:n64:k64:plain:weight:s1", released);
  const Unit *mali =
      plan_with(*state, graph, (PlanOptions){gpu_named(*state, "Mali-G610 r0p0"), .settings = &settings})->units.at[0];
  const Unit *adreno =
      plan_with(*state, graph, (PlanOptions){.machine = gpu_named(*state, "QUALCOMM Adreno(TM)")})->units.at[0];
  assert_string_equal(mali->config_id, "gpu_mali_g610_r0p0:gemm_local:float32:b1:m64:n64:k64:plain:weight:s1");
  assert_string_not_equal(mali->config_id, adreno->config_id);
  assert_string_equal(mali->settings, released);
  assert_string_not_equal(adreno->settings, released);
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(a_view_does_not_hide_a_later_group),
                                     TEST(sets_of_shapes_share_one_copy_of_a_weight),
                                     TEST(a_tied_embedding_is_stored_once),
                                     TEST(a_second_machine_prepares_one_copy_for_all_its_sets),
                                     TEST(a_rival_family_is_a_candidate_and_keeps_the_config_id),
                                     TEST(a_cpu_multiplies_bytes_of_any_signs_with_its_instruction),
                                     TEST(a_cpu_multiplies_a_packed_weight_as_it_lies),
                                     TEST(a_cpu_copies_no_matrix_for_one_row),
                                     TEST(gpus_have_ids_of_their_own_and_still_take_released_entries),
                                     TEST(only_quotients_that_become_integers_are_exact),
                                     TEST(attention_on_values_beyond_halves_keeps_off_the_tensor_cores),
                                     TEST(memory_that_work_items_share_is_not_restrict),
                                     TEST(dead_buffers_give_way_and_equal_steps_share_a_kernel),
                                     TEST(another_layout_of_a_weight_is_prepared_and_not_stored),
                                     TEST(short_steps_share_a_launch_only_where_that_was_tried),
                                     TEST(a_batch_norm_folds_into_the_weights),
                                     TEST(costly_operands_are_inlined_only_while_that_is_cheap),
                                     TEST(attention_keeps_no_scores),
                                     TEST(winograd_takes_only_dense_windows_of_three),
                                     TEST(winograd_leaves_convolutions_that_count),
                                     TEST(products_of_bytes_have_config_ids_of_their_own),
                                     TEST(channel_shuffles_do_not_pile_up_in_one_load),
                                     TEST(a_long_scan_keeps_out_of_a_cpus_chain),
                                     TEST(hundreds_of_short_steps_are_one_launch_on_a_cpu),
                                     TEST(more_equal_layers_bring_a_cpu_no_more_kernels_or_tiles),
                                     TEST(deferred_weights_are_packed_only_on_demand),
                                     TEST(only_a_short_term_of_a_reduction_is_unrolled),
                                     TEST(a_softmax_over_the_queries_is_no_attention),
                                     TEST(quantized_tensors_stay_bytes),
                                     TEST(a_weight_that_alone_is_quantized_stays_packed),
                                     TEST(masked_scores_stay_in_float_among_halves)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
