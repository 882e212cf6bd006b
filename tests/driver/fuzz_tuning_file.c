/* Whatever is read must be written so that it reads back the same, and the planner must survive its settings. */
#include <stdlib.h>
#include <string.h>

#include "ops/lower.h"
#include "plan/plan.h"
#include "tune/tuning_file.h"

/* The golden file's model, so that its config id reaches the planner. */
static const char MODEL[] =
    "<opset_import: [\"\" : 17]> g (float[48, 64] a, float[64, 80] b) => (c) { c = MatMul(a, b) }";

typedef struct {
  const uint8_t *data;
  size_t size;
  Tuning tuning;
} Input;

static void parse(Context *ctx, void *user) {
  Input *in = user;
  in->tuning = tuning_parse(ctx, "fuzz", (const char *)in->data, in->size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Context *ctx = context_create();
  Input in = {.data = data, .size = size};
  if (!context_try(ctx, parse, &in)) {
    Text first = {.ctx = ctx}, second = {.ctx = ctx};
    tuning_print(&first, &in.tuning);
    Tuning again = tuning_parse(ctx, "fuzz", first.chars, first.length);
    tuning_print(&second, &again);
    if (strcmp(first.chars, second.chars) != 0) abort();
    Graph *graph = lower_model(ctx, onnx_parse_text(ctx, "model", MODEL, strlen(MODEL)), &(LowerOptions){0});
    PlanOptions options = {.weights = NEW(ctx, Weights), .settings = &again.settings};
    machine_of_target(ctx, "portable", &options.machine);
    (void)plan_graph(graph, &options);
  }
  context_destroy(ctx);
  return 0;
}
