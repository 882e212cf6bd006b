#include "rewrite/pipeline.h"

#include "ir/print.h"
#include "ir/verify.h"
#include "rewrite/passes.h"
#include <string.h>

#define PASS(function) .name = #function, .run = function

/* In order, each with the reason for its place. */
static const struct {
  const char *name;
  void (*run)(Graph *graph);
  void (*run_for)(Graph *graph, const Machine *machine); /* in its place, where the machine matters */
  bool for_tensor_cores;
} passes[] = {
    /* First, so that no later pass can take a constant output for a weight. */
    {PASS(separate_outputs)},
    /* The passes below match on literals. */
    {PASS(inline_scalars)},
    /* With the literals of their arithmetic, and before masks become part of attentions. */
    {PASS(inline_positions)},
    /* While the products are as they were lowered, as in the graph that the evaluator gets. */
    {.name = "round_to_byte_blocks", .run_for = round_to_byte_blocks},
    /* Before any scale is folded, which would make floats of the bytes. */
    {.name = "factor_quantized_products", .run_for = factor_quantized_products},
    /* Before siblings merge, while each contraction still has a scale of its own. */
    {PASS(fold_scales)},
    /* Before its two contractions are merged or split beyond recognition. */
    {.name = "recognise_attention", .run_for = recognise_attention},
    /* While each product has a weight of its own. */
    {PASS(tie_tables)},
    {PASS(merge_siblings)},
    /* After merging, so that siblings share one copy of their input. */
    {PASS(widen_few_channels), .for_tensor_cores = true},
    /* After merging too, which may leave enough outputs. */
    {.name = "spread_few_outputs", .run_for = spread_few_outputs},
    /* After that, which may leave no window. */
    {.name = "copy_planar_images", .run_for = copy_planar_images},
    /* After those, which change how often an input is read. */
    {PASS(pad_ragged_channels), .for_tensor_cores = true},
    /* Late, since it turns contractions into plain reductions. */
    {.name = "split_long_reductions", .run_for = split_long_reductions},
    /* After merging, so that all sets of shapes read the same weights; and after that, which would cut its sums. */
    {.name = "spread_thin_products", .run_for = spread_thin_products},
    {.name = "narrow_top_k", .run_for = narrow_top_k},
    /* Anywhere after inline_scalars, which leaves more maps with one load. */
    {PASS(move_maps_before_scatters)},
    /* Once all the readers of concatenations are what they will be. */
    {PASS(share_concatenations)},
    /* Late: the passes above would not know a softmax or a quantization in the forms that it leaves. */
    {PASS(sharpen_sensitive_values)},
    /* Last, since nothing may give a paired product another reader. */
    {PASS(pair_gated_products), .for_tensor_cores = true},
};

static Text graph_text(Graph *graph) {
  Text text = {.ctx = graph->ctx};
  print_graph(&text, graph);
  return text;
}

static void run_pass(Graph *graph, const Machine *machine, int pass) {
  if (passes[pass].run)
    passes[pass].run(graph);
  else
    passes[pass].run_for(graph, machine);
}

static void run_and_log(Graph *graph, const Machine *machine, int pass, Text *log) {
  Text before = graph_text(graph);
  run_pass(graph, machine, pass);
  Text after = graph_text(graph);
  if (strcmp(text_string(&before), text_string(&after)) != 0)
    text_printf(log, "# After %s\n%s", passes[pass].name, text_string(&after));
  text_release(&before);
  text_release(&after);
}

void rewrite_graph(Graph *graph, const Machine *machine, Text *log) {
  for (int i = 0; i < COUNT_OF(passes); i++) {
    if (passes[i].for_tensor_cores && machine->matrix == MATRIX_NONE) continue;
    if (log)
      run_and_log(graph, machine, i, log);
    else
      run_pass(graph, machine, i);
  }
  verify_graph(graph);
}
