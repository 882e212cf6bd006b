/* Runs cases on a device. A driver takes far longer over a program than over a kernel, so many cases become one model,
 * each a function that the main graph calls. */
#include <gpufuse/gpufuse.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "case.h"
#include "driver/compilation.h"
#include "toolchain/process.h"

typedef struct {
  Case *const *cases;
  int count;
  const char *target, *path;
  OnnxModel model;
  gfb_bundle *bundle;
  gfb_runtime *runtime;
  gfb_error error;
} Batch;

static const char *port_name(const Case *c, const char *side, int index) {
  return format(c->ctx, "%s %s %d", c->name, side, index);
}

static bool is_run_time_input(const Case *c, const char *name) {
  for (int i = 0; i < c->graph->inputs.count; i++)
    if (!strcmp(c->graph->inputs.at[i].name, name)) return true;
  return false;
}

/* Returns the argument's name in the main graph, or "" for an input that the case's own weights define. */
static const char *add_call_argument(OnnxGraph *main, const Case *c, int index) {
  const char *own = c->model->graph.inputs.at[index].name, *name = port_name(c, "input", index);
  const OnnxTensor *value = case_input(c, own);
  if (!value) return "";
  OnnxValue input = {.name = name, .kind = ONNX_VALUE_TENSOR, .type = value->type, .has_shape = true};
  for (int i = 0; i < value->shape.rank; i++) PUSH(c->ctx, input.dims, (OnnxDim){value->shape.dim[i], ""});
  if (c->ranged) input.dims = c->model->graph.inputs.at[index].dims;
  if (is_run_time_input(c, own))
    PUSH(c->ctx, main->inputs, input);
  else
    PUSH(c->ctx, main->initializers, (OnnxTensor){name, value->type, value->shape, value->data, value->bytes});
  return name;
}

static void add_case(OnnxModel *model, const Case *c) {
  OnnxNode call = {.name = c->name, .op = c->name, .domain = "case", .overload = ""};
  const OnnxGraph *body = &c->model->graph;
  for (int i = 0; i < body->inputs.count; i++) PUSH(c->ctx, call.inputs, add_call_argument(&model->graph, c, i));
  for (int i = 0; i < body->outputs.count; i++) {
    PUSH(c->ctx, call.outputs, port_name(c, "output", i));
    PUSH(c->ctx, model->graph.outputs, (OnnxValue){.name = call.outputs.at[i]});
  }
  PUSH(c->ctx, model->graph.nodes, call);
  PUSH(c->ctx, model->functions,
       (OnnxFunction){.name = c->name, .domain = "case", .overload = "", .opsets = c->model->opsets, .body = *body});
  for (int i = 0; i < c->model->functions.count; i++) PUSH(c->ctx, model->functions, c->model->functions.at[i]);
}

static void compile(Context *ctx, Batch *b) {
  Options options = {.output = b->path, .device = "0"};
  PUSH(ctx, options.graphs, (GraphFile){"main", "cases"});
  PUSH(ctx, options.targets, b->target);
  PUSH(ctx, options.lower.bounds, (BoundBinding){"", CASE_BOUND});
  for (Case *const *each = b->cases; each < b->cases + b->count; each++) {
    for (int i = 0; i < (*each)->options.dims.count; i++) {
      DimValues dim = {(*each)->options.dims.at[i].name, {0}};
      PUSH(ctx, dim.values, (*each)->options.dims.at[i].range);
      PUSH(ctx, options.dims, dim);
    }
  }
  Compilation c = {.ctx = ctx, .options = &options};
  PUSH(ctx, c.models, &b->model);
  bind_options(&c);
  ShapeSet *set = c.sets.at;
  set->unplanned = lower_model(ctx, set->model, &set->options);
  describe_model(&c);
  choose_targets(&c);
  const Target *target = c.targets.at;
  PlanOptions planning = plan_options(&c, target, &c.weights);
  Plan *plan = plan_graph(set->unplanned, &planning);
  Sources sources = plan_sources(ctx, plan, count_parts(target, plan), source_stem(&c, target, set));
  BundleTarget described = target_describe(target);
  describe_workload(&c, &described, plan, build_programs(ctx, target, plan, &c.weights, sources), sources.count);
  PUSH(ctx, c.bundle.targets, described);
  bundle_write(ctx, &c.bundle, b->path);
}

static void succeed(Context *ctx, Batch *b, gfb_status status) {
  if (status != GFB_OK) fail(ctx, "%s", b->error.message);
}

static void compile_and_load(Context *ctx, Batch *b) {
  for (int i = 0; i < b->count; i++) add_case(&b->model, b->cases[i]);
  compile(ctx, b);
  succeed(ctx, b, gfb_bundle_open(b->path, NULL, &b->bundle, &b->error));
  succeed(ctx, b, gfb_runtime_create(b->bundle, NULL, &b->runtime, &b->error));
}

static void set_inputs(Context *ctx, Batch *b, const Case *c) {
  gfb_size *sizes = NEW_ARRAY(ctx, gfb_size, c->options.dims.count);
  for (int i = 0; i < c->options.dims.count; i++) sizes[i] = (gfb_size){c->options.dims.at[i].name, c->sizes[i]};
  if (gfb_bundle_model(b->bundle)->dimension_count)
    succeed(ctx, b, gfb_set_sizes(b->runtime, sizes, (uint32_t)c->options.dims.count, &b->error));
  for (int i = 0; i < c->model->graph.inputs.count; i++) {
    const char *own = c->model->graph.inputs.at[i].name;
    if (!is_run_time_input(c, own)) continue;
    const OnnxTensor *value = case_input(c, own);
    succeed(ctx, b, gfb_set_input(b->runtime, port_name(c, "input", i), value->data, (size_t)value->bytes, &b->error));
  }
}

/* The shape that the loader tells must be that of the model with fixed sizes. */
static void expect_shape_of(Context *ctx, const Batch *b, const char *name, const Shape *shape) {
  const gfb_tensor *port;
  for (uint32_t i = 0; strcmp((port = gfb_runtime_output(b->runtime, i))->name, name) != 0;) i++;
  if ((int)port->rank != shape->rank || memcmp(port->dims, shape->dim, port->rank * sizeof *port->dims) != 0)
    fail(ctx, "the loader gives '%s' another shape than %s", name, shape_string(ctx, shape));
}

typedef struct {
  Batch *batch;
  const Case *c;
} Check;

static void check_case(Context *ctx, void *user) {
  Batch *b = ((Check *)user)->batch;
  const Case *c = ((Check *)user)->c;
  for (int i = 0; i < c->graph->outputs.count; i++) {
    int64_t bytes = tensor_bytes(c->graph->outputs.at[i].tensor);
    void *got = allocate(ctx, bytes, 1);
    expect_shape_of(ctx, b, port_name(c, "output", i), &c->graph->outputs.at[i].tensor->shape);
    succeed(ctx, b, gfb_get_output(b->runtime, port_name(c, "output", i), got, (size_t)bytes, &b->error));
    expect_output(c, i, got);
  }
  int launches = (int)gfb_bundle_workload(b->bundle, 0, 0)->dispatches;
  if (c->launches && launches > c->launches) fail(ctx, "%d launches, where %d are enough", launches, c->launches);
}

static const Case *variant(const Case *c, bool resized) { return resized && c->resized ? c->resized : c; }

static void run_and_check(Context *ctx, Batch *b, bool resized, Text *output) {
  for (int i = 0; i < b->count; i++) set_inputs(ctx, b, variant(b->cases[i], resized));
  succeed(ctx, b, gfb_run(b->runtime, &b->error));
  succeed(ctx, b, gfb_wait(b->runtime, &b->error));
  for (int i = 0; i < b->count; i++) {
    const char *failure = context_try(ctx, check_case, &(Check){b, variant(b->cases[i], resized)});
    if (failure) text_printf(output, "FAIL %s%s: %s\n", b->cases[i]->name, resized ? " at other sizes" : "", failure);
  }
}

/* Runs in a child, since a process that has started a driver cannot compile again. Answers a line a wrong case. */
static void run_batch(Context *ctx, void *user, Text *output) {
  Batch *b = user;
  compile_and_load(ctx, b);
  if (b->cases[0]->ranged) run_and_check(ctx, b, true, output);
  run_and_check(ctx, b, false, output);
  gfb_runtime_release(b->runtime);
  gfb_bundle_close(b->bundle);
}

static int print_lines(const char *lines) {
  int count = 0;
  for (const char *c = lines; *c; c++) count += *c == '\n';
  fputs(lines, stdout);
  return count;
}

static int run_halves(Context *ctx, Case *const *cases, int count, const char *target) {
  int wrong = run_on_device(ctx, cases, count / 2, target);
  return wrong + run_on_device(ctx, cases + count / 2, count - count / 2, target);
}

/* A batch that does not compile or run is halved until the case at fault stands alone. So is one whose launches count.
 */
int run_on_device(Context *ctx, Case *const *cases, int count, const char *target) {
  for (int i = 0; i < count && count > 1; i++)
    if (cases[i]->launches) return run_halves(ctx, cases, count, target);
  Batch b = {.cases = cases, .count = count, .target = target, .path = format(ctx, "cases-%d.gfb", (int)getpid())};
  Job job = {.body = run_batch, .user = &b};
  run_jobs(ctx, &job, 1, (Progress){0});
  unlink(b.path);
  if (!job.failure) return print_lines(text_string(&job.output));
  int wrong = count > 1 ? run_halves(ctx, cases, count, target) : 0;
  if (!wrong) printf("FAIL %s%s: %s\n", cases[0]->name, count > 1 ? " and the rest of its batch" : "", job.failure);
  return wrong ? wrong : 1;
}
