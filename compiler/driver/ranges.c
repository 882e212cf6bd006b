/* --precision fp16 with samples. The host evaluator runs each, and a node whose halves would come near the end of their
 * range joins those of --keep-fp32. So that flag, with the same nodes and no sample, gives the same bundle. */
#include "driver/inputs.h"
#include "driver/names.h"
#include "fuse/half_peaks.h"
#include "fuse/half_range.h"

static bool has_node(const Graph *graph, const char *node) {
  for (int i = 0; i < graph->tensors.count; i++)
    if (!strcmp(graph->tensors.at[i]->origin->node, node)) return true;
  return false;
}

/* A set of shapes may lack the node, as when it takes the other branch of an If. */
static void keep_node(Compilation *c, const char *node) {
  EACH_SET(c, set) {
    if (!has_node(set->unplanned, node)) continue;
    OnnxNames kept = {0}; /* a copy, since the sets began with one list */
    for (int i = 0; i < set->options.keep_fp32.count; i++) PUSH(c->ctx, kept, set->options.keep_fp32.at[i]);
    PUSH(c->ctx, kept, node);
    set->options.keep_fp32 = kept;
  }
}

static void announce(Context *ctx, const HalfPeak *half, const char *source) {
  const Origin *origin = half->origin;
  const char *what = half->tensor ? format(ctx, "tensor '%s'", half->tensor)
                                  : format(ctx, "an operand of '%s' (%s)", origin->node, origin->op);
  note(ctx, "%s reaches %.3g on %s, and a half ends at %g; it stays in float32, as with --keep-fp32 %s", what,
       half->peak, source, LARGEST_HALF, shell_word(ctx, origin->node));
}

/* Returns whether it kept another node. What becomes a half hardly depends on the target, so the first stands for all.
 */
static bool keep_large_values(Compilation *c, ShapeSet *set, const int64_t *sizes, const void *const *inputs,
                              const char *source) {
  Graph *graph = with_counts_settled(c, set, sizes, lower_at_sizes(c, set, sizes), inputs);
  PlanOptions options = plan_options(c, &c->targets.at[0], NULL);
  Fusion fusion = fuse_graph(graph, &options);
  feed_inputs(graph, inputs);
  HalfPeaks halves = measure_half_peaks(&fusion);

  int before = set->options.keep_fp32.count;
  for (const HalfPeak *half = halves.at; half != END_OF(halves); half++) {
    if (!nears_half_limit(half->peak) || names_hold(set->options.keep_fp32, half->origin->node)) continue;
    announce(c->ctx, half, source);
    keep_node(c, half->origin->node);
  }
  return set->options.keep_fp32.count > before;
}

/* A node that is kept may fuse otherwise, and so leave new tensors in memory. */
void fit_half_ranges_to(Compilation *c, ShapeSet *set, const int64_t *sizes, const void *const *inputs,
                        const char *source) {
  bool kept = false;
  while (keep_large_values(c, set, sizes, inputs, source)) kept = true;
  for (int i = 0; i < c->sets.count && kept; i++)
    c->sets.at[i].unplanned = lower_model(c->ctx, c->sets.at[i].model, &c->sets.at[i].options);
}

static void fit_sample(Compilation *c, int sample, const char *source) {
  const char *misfit = NULL;
  EACH_SET(c, set) {
    const int64_t *sizes = sample_sizes(c, set, sample, NULL);
    const void **inputs = sample_inputs(c, sizes ? lower_at_sizes(c, set, sizes) : set->unplanned, sample, &misfit);
    if (!inputs) continue;
    fit_half_ranges_to(c, set, sizes, inputs, source);
    return;
  }
  fail(c->ctx, "%s fits no set of shapes: %s", source, misfit);
}

void fit_half_ranges(Compilation *c) {
  if (!c->options->half) return;
  for (int i = 0, count = count_samples(c); i < count; i++)
    fit_sample(c, i, count > 1 ? format(c->ctx, "sample %d", i + 1) : "the sample");
}
