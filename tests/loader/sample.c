#include "sample.h"

#include "base/text.h"
#include <loader/answers.h>
#include <string.h>

enum { RAW_TABLE = 1 << 15, SPARE = 3, MOST_ARGUMENTS = 5 };

/* clang-format off */
#define READ(tensor) {tensor, GFB_READ, GFB_ARGUMENT_TENSOR}
#define WRITE(tensor) {tensor, GFB_WRITE, GFB_ARGUMENT_TENSOR}
/* clang-format on */

const char sample_source[] =
    "#define EACH const int i = get_global_id(0); if (i < N)\n"
    "kernel void multiply(global const float *a, global const float *b, global float *out) {\n"
    "  EACH out[i] = a[i] * b[i];\n"
    "}\n"
    "kernel void add(global const float *a, global const float *b, global float *out) { EACH out[i] = a[i] + b[i]; }\n"
    "kernel void add_within(global float *arena, global const float *weights, uint a, uint b, uint out) {\n"
    "  EACH arena[256 * out + i] = arena[256 * a + i] + weights[256 * b + i];\n"
    "}\n"
    "kernel void peek(global uint *counter, global uint *out, global uint *empty) { *out = *counter + !!empty; }\n"
    "kernel void count(global uint *counter, global uint *out, global uint *empty) { *out = (*counter)++; }\n"
    "kernel void log_turns(global uint *counter, global uint *out, global uint *empty, int outer, int inner) {\n"
    "  *out = *counter = 8 * *counter + 4 * outer + inner;\n"
    "}\n";

/* Small integers, so that every result is exact. */
static float gain_at(int i) { return (float)(i % 5 - 2); }
static float bias_at(int i) { return (float)(100 + i); }
static float table_at(int i) { return (float)(-3 * i); }
static float input_at(int i, int seed) { return (float)((i * 7 + seed) % 1000); }

static void add_weight(Context *ctx, Bundle *bundle, float (*value_at)(int), int count) {
  float *values = NEW_ARRAY(ctx, float, count);
  uint64_t random = 1;
  for (int i = 0; i < count; i++) {
    random = random * 6364136223846793005U + 1442695040888963407U;
    values[i] = i < LARGE ? value_at(i) : (float)(int32_t)(random >> 32);
  }
  PUSH(ctx, bundle->weights, (BundleBytes){values, 4 * count});
}

static void add_shape_set(Context *ctx, Bundle *bundle, const char *label, int n) {
  BundleShapeSet set = {.label = label};
  PUSH(ctx, set.inputs, (BundlePort){"x", TYPE_F32, SHAPE(n / 4, 4)});
  PUSH(ctx, set.inputs, (BundlePort){"spare", TYPE_I64, SHAPE(SPARE)});
  PUSH(ctx, set.outputs, (BundlePort){"y", TYPE_F32, SHAPE(n)});
  PUSH(ctx, set.outputs, (BundlePort){"ticket", TYPE_U32, {0}});
  PUSH(ctx, set.outputs, (BundlePort){"none", TYPE_BOOL, SHAPE(0, 2)});
  PUSH(ctx, bundle->shape_sets, set);
}

static void add_tensors(Context *ctx, BundleWorkload *workload, int n) {
  PUSH(ctx, workload->arenas, (BundleArena){.size = 4 * LARGE, .persistent = true, .share_key = 1});
  PUSH(ctx, workload->arenas, (BundleArena){.size = BUNDLE_ALIGNMENT + 4 * n});
  PUSH(ctx, workload->arenas, (BundleArena){.size = 4, .zeroed = true});
  const BundleTensor tensors[TENSOR_COUNT] = {
      [T_X] = {.place = GFB_PLACE_INPUT},
      [T_Y] = {.place = GFB_PLACE_OUTPUT},
      [T_TICKET] = {.place = GFB_PLACE_OUTPUT, .index = 1},
      [T_GAIN] = {"gain", TYPE_F32, SHAPE(LARGE), GFB_PLACE_WEIGHT, 0, 0, .size = 0},
      [T_BIAS] = {"bias", TYPE_F32, SHAPE(LARGE), GFB_PLACE_WEIGHT, 1, 0, .size = 0},
      [T_TABLE] = {"table", TYPE_F32, SHAPE(LARGE), GFB_PLACE_WEIGHT, 2, 0, .size = 0},
      [T_DOUBLED] = {"doubled", TYPE_F32, SHAPE(n), GFB_PLACE_ARENA, 0, 0, .size = 4 * n},
      [T_SCALED] = {"scaled", TYPE_F32, SHAPE(n), GFB_PLACE_ARENA, 1, 0, .size = 4 * n},
      [T_BIASED] = {"biased", TYPE_F32, SHAPE(n), GFB_PLACE_ARENA, 1, BUNDLE_ALIGNMENT, .size = 4 * n},
      [T_COUNTER] = {"counter", TYPE_U32, SHAPE(1), GFB_PLACE_ARENA, 2, 0, .size = 4},
      [T_EMPTY] = {"empty", TYPE_U32, SHAPE(0), GFB_PLACE_ARENA, 1, 0, .size = 0}};
  for (int i = 0; i < TENSOR_COUNT; i++) PUSH(ctx, workload->tensors, tensors[i]);
}

static BundleWorkload make_workload(Context *ctx, int n, int program) {
  static const struct {
    const char *name, *kernel;
    BundleArgument arguments[MOST_ARGUMENTS];
  } units[UNIT_COUNT] = {
      {"double_gain", "add", {READ(T_GAIN), READ(T_GAIN), WRITE(T_DOUBLED)}},
      {"scale", "multiply", {READ(T_X), READ(T_DOUBLED), WRITE(T_SCALED)}},
      {"add_bias",
       "add_within",
       {{T_BIASED, GFB_READ | GFB_WRITE, GFB_ARGUMENT_BUFFER},
        {T_BIAS, GFB_READ, GFB_ARGUMENT_BUFFER},
        {T_SCALED, GFB_READ, GFB_ARGUMENT_OFFSET},
        {T_BIAS, GFB_READ, GFB_ARGUMENT_OFFSET},
        {T_BIASED, GFB_WRITE, GFB_ARGUMENT_OFFSET}}},
      {"add_table", "add", {READ(T_BIASED), READ(T_TABLE), WRITE(T_Y)}},
      {"ticket", "peek", {{T_COUNTER, GFB_READ | GFB_WRITE, GFB_ARGUMENT_TENSOR}, WRITE(T_TICKET), READ(T_EMPTY)}}};
  BundleWorkload workload = {0};
  add_tensors(ctx, &workload, n);
  for (int id = 0; id < UNIT_COUNT; id++) {
    BundleUnit unit = {.name = units[id].name,
                       .kernel = units[id].kernel,
                       .config_id = units[id].kernel,
                       .prepare = id == UNIT_DOUBLE,
                       .program = program,
                       .dimensions = 1,
                       .flops = n,
                       .bytes = 12 * n,
                       .global_size = {id == UNIT_TICKET ? 1 : n},
                       .local_size = {id == UNIT_TICKET ? 0 : SAMPLE_GROUP}};
    for (int i = 0; i < MOST_ARGUMENTS && units[id].arguments[i].access; i++)
      PUSH(ctx, unit.arguments, units[id].arguments[i]);
    PUSH(ctx, workload.units, unit);
  }
  return workload;
}

BundleTarget *sample_add_target(Context *ctx, Bundle *bundle, const char *name) {
  BundleTarget target = {.name = name, .group_size = SAMPLE_GROUP};
  PUSH(ctx, target.programs, (BundleProgram){.options = "-DN=8"});
  PUSH(ctx, target.programs, (BundleProgram){.options = "-DN=64"});
  PUSH(ctx, target.workloads, make_workload(ctx, SMALL, 0));
  PUSH(ctx, target.workloads, make_workload(ctx, LARGE, 1));
  PUSH(ctx, bundle->targets, target);
  return &bundle->targets.at[bundle->targets.count - 1];
}

void sample_add_code(Context *ctx, BundleTarget *target, gfb_code_kind kind, int capability, const char *text) {
  for (int i = 0; i < target->programs.count; i++)
    PUSH(ctx, target->programs.at[i].codes, (BundleCode){kind, capability, {text, (int64_t)strlen(text)}});
}

BundleTarget *sample_add_image_target(Context *ctx, Bundle *bundle) {
  static const char kernel[] =
      "kernel void add_texels(global float *arena, read_only image1d_buffer_t weights, uint a, uint b, uint out) {\n"
      "  EACH if (i % 4 == 0)\n"
      "    vstore4(vload4(0, arena + 256 * a + i) + read_imagef(weights, 64 * (int)b + i / 4), 0, arena + 256 * out + "
      "i);\n"
      "}\n";
  BundleTarget *target = sample_add_target(ctx, bundle, "images");
  target->features = GFB_FEATURE_IMAGES;
  sample_add_code(ctx, target, GFB_CODE_SOURCE, 0, format(ctx, "%s%s", sample_source, kernel));
  for (int i = 0; i < target->workloads.count; i++) {
    BundleUnit *unit = &target->workloads.at[i].units.at[UNIT_BIAS];
    unit->kernel = "add_texels";
    unit->arguments.at[1].kind = GFB_ARGUMENT_IMAGE;
  }
  return target;
}

Bundle *sample_bundle(Context *ctx, bool raw) {
  Bundle *bundle = NEW(ctx, Bundle);
  *bundle = (Bundle){.name = "sample", .producer = "the loader's tests", .fingerprint = 0x0123456789abcdefU};
  PUSH(ctx, bundle->properties, (gfb_property){"labels", "cat,dog"});
  add_shape_set(ctx, bundle, "batch=1,n=8", SMALL);
  add_shape_set(ctx, bundle, "batch=1,n=64", LARGE);
  add_weight(ctx, bundle, gain_at, LARGE);
  add_weight(ctx, bundle, bias_at, LARGE);
  add_weight(ctx, bundle, table_at, raw ? RAW_TABLE : LARGE);
  sample_add_code(ctx, sample_add_target(ctx, bundle, "portable"), GFB_CODE_SOURCE, 0, sample_source);
  return bundle;
}

void sample_count_runs(Bundle *bundle) {
  for (int i = 0; i < 2; i++) bundle->targets.at[0].workloads.at[i].units.at[UNIT_TICKET].kernel = "count";
}

void sample_add_loops(Context *ctx, Bundle *bundle, uint32_t outer, uint32_t inner) {
  BundleWorkload *workload = &bundle->targets.at[0].workloads.at[0];
  workload->units.at[UNIT_TICKET].kernel = "log_turns";
  PUSH(ctx, workload->repeats, (gfb_file_repeat){0, UNIT_TICKET, 1, outer, GFB_FILE_NO_FORMULA});
  PUSH(ctx, workload->repeats, (gfb_file_repeat){0, UNIT_TICKET, 1, inner, GFB_FILE_NO_FORMULA});
}

void sample_add_overflow_flags(Context *ctx, Bundle *bundle) {
  BundleOverflowFlag flag = {.unit = UNIT_TICKET, .summary = T_COUNTER, .tensor = T_COUNTER, .nodes = "'a', 'b'"};
  for (int i = 0; i < 2; i++) PUSH(ctx, bundle->targets.at[0].workloads.at[i].overflow_flags, flag);
}

void sample_add_random_key(Context *ctx, Bundle *bundle) {
  BundleWorkload *workload = &bundle->targets.at[0].workloads.at[0];
  BundleTensor key = {"key", TYPE_I32, SHAPE(2), GFB_PLACE_ARENA, workload->arenas.count, .size = sizeof(uint64_t)};
  PUSH(ctx, workload->arenas, (BundleArena){.size = key.size, .zeroed = true});
  PUSH(ctx, workload->random_keys, workload->tensors.count);
  PUSH(ctx, workload->tensors, key);
}

void sample_add_report(Context *ctx, Bundle *bundle) {
  BundleWorkload *workload = &bundle->targets.at[0].workloads.at[0];
  BundleTensor words = {
      "report", TYPE_I32, SHAPE(4), GFB_PLACE_ARENA, workload->arenas.count, .size = 4 * sizeof(int32_t)};
  workload->report = (BundleReport){.exists = true, .tensor = workload->tensors.count};
  PUSH(ctx, workload->arenas, (BundleArena){.size = words.size, .zeroed = true});
  PUSH(ctx, workload->tensors, words);
  PUSH(ctx, workload->report.checks, (BundleCheck){"node 'a' needs few", 1});
  PUSH(ctx, workload->report.checks, (BundleCheck){"node 'b' needs equals", 2});
  PUSH(ctx, workload->report.axes, (BundleCountedAxis){0, 0, "count(a)"});
}

void sample_add_self_test(Context *ctx, Bundle *bundle) {
  static const float no_ticket = 0;
  for (uint32_t shape = 0; shape < 2; shape++) {
    uint32_t n = shape ? LARGE : SMALL;
    gfb_file_self_test record = {.shape = shape, .seed = 7, .answer_count = n, .tolerance = 1e-4F};
    float *y = NEW_ARRAY(ctx, float, n);
    gfbi_make_up_input(&record, 0, GFB_FLOAT32, n, y);
    for (int i = 0; i < (int)n; i++) y[i] = y[i] * 2 * gain_at(i) + bias_at(i) + table_at(i);
    PUSH(ctx, bundle->self_tests, (BundleSelfTest){record, y});
    record = (gfb_file_self_test){.shape = shape, .seed = record.seed, .output = 1, .answer_count = 1};
    PUSH(ctx, bundle->self_tests, (BundleSelfTest){record, &no_ticket});
  }
}

void sample_input(float *x, int n, int seed) {
  for (int i = 0; i < n; i++) x[i] = input_at(i, seed);
}

void sample_output(float *y, int n, int seed) {
  for (int i = 0; i < n; i++) y[i] = input_at(i, seed) * 2 * gain_at(i) + bias_at(i) + table_at(i);
}

bool sample_is_right(const float *y, int n, int seed) {
  float expected[LARGE];
  sample_output(expected, n, seed);
  for (int i = 0; i < n; i++)
    if (y[i] != expected[i]) return false;
  return true;
}

gfb_status sample_run(gfb_runtime *runtime, int seed, bool *right, gfb_error *error) {
  int n = gfb_runtime_describe(runtime)->shape ? LARGE : SMALL;
  float x[LARGE], y[LARGE];
  uint32_t ticket = 1;
  sample_input(x, n, seed);
  gfb_status status = gfb_set_input(runtime, "x", x, 4 * (size_t)n, error);
  if (!status) status = gfb_run(runtime, error);
  if (!status) status = gfb_get_output(runtime, "y", y, 4 * (size_t)n, error);
  if (!status) status = gfb_get_output(runtime, "ticket", &ticket, sizeof ticket, error);
  if (!status) *right = sample_is_right(y, n, seed) && ticket == 0;
  return status;
}
