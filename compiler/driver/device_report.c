/* --report: describes a device, then checks and times a few small models on it.
 *
 * Its owner may send the result to strangers. So standard output gets only what the driver says of the device, and
 * figures. Commands and diagnostics may hold names and paths, and go to standard error. */
#include <math.h>

#include "device/runner.h"
#include "driver/compilation.h"
#include "driver/files.h"
#include "driver/names.h"
#include "ir/eval.h"
#include "target/samples.h"
#include "toolchain/process.h"

#define TIMING_SECONDS 0.3
#define MEGABYTE 1e6

enum { MOST_RUNS = 200, JOB_SECONDS = 900 };

/* An input repeats this many items, so that the host evaluator can quickly say what every output must be. It is a
 * prime, so that the repeats do not line up with tiles. */
enum { DISTINCT_ITEMS = 7 };

/* A model of `n` independent items. A second input is a weight. */
typedef struct {
  const char *title, *graph;
  int64_t items;
  bool half;
  double work;      /* of an item */
  const char *unit; /* for 10^9 of that in a second; or NULL */
} Workload;

#define PRODUCT "(float[n, 1024] x, float[1024, 1024] w) => (y) { y = MatMul(x, w) }"
#define BYTE_PRODUCT "(int8[n, 1024] x, int8[1024, 1024] w) => (y) { y = MatMulInteger(x, w) }"
#define PRODUCT_OPERATIONS (2.0 * 1024 * 1024)
#define CONVOLUTION "(float[n, 64, 56, 56] x, float[64, 64, 3, 3] w) => (y) { y = Conv <pads = [1, 1, 1, 1]> (x, w) }"
#define CONVOLUTION_OPERATIONS (2.0 * 64 * 56 * 56 * 64 * 3 * 3)
#define EIGHT_PRODUCTS                                                                                                 \
  "(float[n, 16] x, float[16, 16] w) => (y) { a = MatMul(x, w) b = MatMul(a, w) c = MatMul(b, w) d = MatMul(c, w) "    \
  "e = MatMul(d, w) f = MatMul(e, w) g = MatMul(f, w) y = MatMul(g, w) }"

static const Workload WORKLOADS[] = {
    {"one tiny launch", "(float[n, 16] x) => (y) { y = Neg(x) }", 1, false, 0, NULL},
    {"eight tiny launches", EIGHT_PRODUCTS, 1, false, 0, NULL},
    {"memory, 2 x 34 MB", "(float[n, 4096] x) => (y) { y = Neg(x) }", 2048, false, 2 * 4096 * sizeof(float), "GB/s"},
    {"softmax 1024 x 1024", "(float[n, 1024] x) => (y) { y = Softmax(x) }", 1024, false, 2 * 1024 * sizeof(float),
     "GB/s"},
    {"product 1024^3, fp32", PRODUCT, 1024, false, PRODUCT_OPERATIONS, "GFLOP/s"},
    {"product 1024^3, fp16", PRODUCT, 1024, true, PRODUCT_OPERATIONS, "GFLOP/s"},
    {"product 1024^3, int8", BYTE_PRODUCT, 1024, false, PRODUCT_OPERATIONS, "GOP/s"},
    {"convolution 3 x 3, fp32", CONVOLUTION, 1, false, CONVOLUTION_OPERATIONS, "GFLOP/s"},
    {"convolution 3 x 3, fp16", CONVOLUTION, 1, true, CONVOLUTION_OPERATIONS, "GFLOP/s"},
};

/* ---- One measurement ---- */

typedef struct {
  const Target *target;
  const Workload *workload;
} Measurement;

static Graph *lower_workload(Context *ctx, const Workload *workload, int64_t items) {
  const char *text = format(ctx, "<ir_version: 8, opset_import: [\"\" : 17]> workload %s", workload->graph);
  const OnnxModel *model = onnx_parse_text(ctx, workload->title, text, strlen(text));
  LowerOptions options = {0};
  PUSH(ctx, options.dims, (DimBinding){"n", {items, items, 1}});
  Graph *graph = lower_model(ctx, model, &options);
  if (graph->inputs.count == 1) return graph;
  const Tensor *w = graph->inputs.at[1].tensor;
  const void *elements = random_elements(ctx, w->type, tensor_elements(w), 1);
  PUSH(ctx, options.consts, (ConstBinding){"w", {"w", type_onnx_code(w->type), w->shape, elements, tensor_bytes(w)}});
  return lower_model(ctx, model, &options);
}

/* The elements of `part`, again and again, for `whole`. */
static const void *repeated(Context *ctx, Tensor *part, const Tensor *whole) {
  int64_t period = tensor_bytes(part), bytes = tensor_bytes(whole);
  char *elements = allocate_block(ctx, bytes);
  for (int64_t at = 0; at < bytes; at += period)
    memcpy(elements + at, evaluate(part), (size_t)min_i64(period, bytes - at));
  return elements;
}

/* Without chains, so that a launch is a launch. */
static LoadedBundle *load_graph(Context *ctx, const Measurement *measurement, Graph *graph) {
  const Target *target = measurement->target;
  PlanOptions options = {.machine = target->machine, .half = measurement->workload->half, .weights = NEW(ctx, Weights)};
  options.machine.chains = CHAINS_NONE;
  Plan *plan = plan_graph(graph, &options);
  Executable executable = build_executable(ctx, target, plan, options.weights, plan_sources(ctx, plan, 1, "report"));
  BundleBytes bundle = bundle_encode(ctx, assemble_bundle(ctx, &executable));
  return runner_load(runner_open(ctx, &target->host->address), bundle, target->name, 0);
}

/* Whether the device agrees with the host evaluator. */
static bool run_and_check(Context *ctx, const Workload *workload, LoadedBundle *loaded, const Tensor *x,
                          const Tensor *y) {
  Graph *reference = lower_workload(ctx, workload, min_i64(workload->items, DISTINCT_ITEMS));
  Tensor *few = reference->inputs.at[0].tensor;
  few->data = random_elements(ctx, few->type, tensor_elements(few), 0);
  runner_write(loaded, runner_find_port(loaded, GFB_PLACE_INPUT, 0), repeated(ctx, few, x), tensor_bytes(x));
  (void)runner_run(loaded);
  void *actual = allocate_block(ctx, tensor_bytes(y));
  runner_read(loaded, runner_find_port(loaded, GFB_PLACE_OUTPUT, 0), actual, tensor_bytes(y));
  const void *expected = repeated(ctx, reference->outputs.at[0].tensor, y);
  return drift(y->type, actual, expected, tensor_elements(y)) <= drift_tolerance(reference, workload->half);
}

static double fastest_run(LoadedBundle *loaded) {
  double fastest = INFINITY, total = 0;
  for (int run = 0; run < MOST_RUNS && total < TIMING_SECONDS; run++) {
    double seconds = runner_run(loaded);
    fastest = fmin(fastest, seconds);
    total += seconds;
  }
  return fastest;
}

/* A job, which answers with the figures of a row; or with nothing if the result is wrong. */
static void measure(Context *ctx, void *user, Text *figures) {
  const Measurement *measurement = user;
  const Workload *workload = measurement->workload;
  Graph *graph = lower_workload(ctx, workload, workload->items);
  const Tensor *x = graph->inputs.at[0].tensor, *y = graph->outputs.at[0].tensor;
  LoadedBundle *loaded = load_graph(ctx, measurement, graph);
  if (!run_and_check(ctx, workload, loaded, x, y)) return;
  double seconds = fastest_run(loaded);
  text_printf(figures, "right %10.3f ms", seconds * 1e3);
  if (workload->unit)
    text_printf(figures, " %9.1f %s", workload->work * (double)workload->items / seconds * 1e-9, workload->unit);
}

/* ---- The report ---- */

static void print_line(Context *ctx, const char *line) {
  Text text = {.ctx = ctx};
  text_printf(&text, "%s\n", printable(ctx, line));
  write_file(&text, "-");
}

#define SAY(...) print_line(ctx, format(ctx, __VA_ARGS__))

/* Returns how many rows went wrong. */
static int report_target(const Compilation *c, const Target *target) {
  Context *ctx = c->ctx;
  int faults = 0;
  print_line(ctx, "");
  SAY("'%s', as %s:", target->name, target->machine.name);
  for (const Workload *workload = WORKLOADS; workload < WORKLOADS + COUNT_OF(WORKLOADS); workload++) {
    Job job = {.body = measure, .user = &(Measurement){target, workload}, .seconds = JOB_SECONDS};
    run_jobs(ctx, &job, 1, (Progress){.label = workload->title});
    if (lost_remote(c)) fail(ctx, "%s", lost_remote(c));
    if (job.failure) warn(ctx, "%s: %s", workload->title, job.failure);
    SAY("  %-24s %s", workload->title, job.failure ? "FAILED" : job.output.length ? job.output.chars : "WRONG");
    faults += job.failure || !job.output.length;
  }
  return faults;
}

typedef struct {
  const Host *host;
  const char *name;
  Bundle bundle;
} Offer;

static void offer_target(Context *ctx, void *user) {
  Offer *offer = user;
  Target target = target_named(ctx, offer->host, offer->name);
  if (!target_runs_here(&target)) return;
  BundleTarget described = target_describe(&target);
  PUSH(ctx, described.workloads, (BundleWorkload){0});
  PUSH(ctx, offer->bundle.targets, described);
}

/* What the loader would take from a bundle with every target that can be compiled without the device. */
static const char *picked_target(Context *ctx, const Host *host) {
  Offer offer = {.host = host};
  PUSH(ctx, offer.bundle.shape_sets, (BundleShapeSet){0});
  for (int i = 0; (offer.name = machine_target_name(i)); i++)
    (void)context_try(ctx, offer_target, &offer); /* this computer may lack its tools */
  BundleBytes bytes = bundle_encode(ctx, &offer.bundle);
  gfb_bundle *bundle;
  uint32_t picked;
  CHECK(ctx, !gfb_bundle_open_memory(bytes.data, (size_t)bytes.size, NULL, &bundle, NULL));
  gfb_status status = gfb_bundle_choose(bundle, 0, host->device, 0, &picked, NULL);
  gfb_bundle_close(bundle);
  return status ? "none" : offer.bundle.targets.at[picked].name;
}

static void describe_device(Context *ctx, const Host *host) {
  static const char *const classes[] = {[GFB_CLASS_ANY] = "other", [GFB_CLASS_CPU] = "CPU", [GFB_CLASS_GPU] = "GPU"};
  static const char *const processors[] = {
      [PROCESSOR_OTHER] = "other", [PROCESSOR_X86_64] = "x86-64", [PROCESSOR_ARM64] = "aarch64"};
  const gfb_device *d = host->device;
  SAY("device      %s", d->name);
  SAY("kind        %s, %u compute units, vectors of %u floats; host %s", classes[d->device_class], d->compute_units,
      d->float_vector_width, processors[host->description->processor]);
  SAY("driver      %s, %s; %s", d->platform_name, d->driver_version, host->description->version);
  SAY("memory      %.0f MB, %.0f MB a buffer, aligned to %u bytes, with addresses of %u bits",
      (double)d->global_memory / MEGABYTE, (double)d->max_allocation / MEGABYTE, d->buffer_alignment, d->address_bits);
  SAY("a group     %llu work-items, %llu bytes of local memory, %llu bytes of arguments",
      (unsigned long long)d->max_group_size, (unsigned long long)d->local_memory,
      (unsigned long long)d->max_argument_bytes);
  SAY("extensions  %s", host->description->extensions);
  SAY("features    %#llx", (unsigned long long)d->features);
  SAY("picks       '%s'", picked_target(ctx, host));
}

void report_devices(Context *ctx, const Options *options) {
  Compilation c = {.ctx = ctx, .options = options};
  choose_targets(&c);
  SAY("A report by %s", compiler_version());
  int faults = 0;
  for (int i = 0; i < c.hosts.count; i++) {
    print_line(ctx, "");
    describe_device(ctx, c.hosts.at[i]);
    for (int k = 0; k < c.runnable.count; k++)
      if (c.runnable.at[k].host == c.hosts.at[i]) faults += report_target(&c, &c.runnable.at[k]);
  }
  if (!c.runnable.count) fail(ctx, "no target runs on this device, so nothing was measured; leave out --target");
  if (faults) fail(ctx, "%d of the measurements failed or gave wrong results; please send us the report", faults);
}
