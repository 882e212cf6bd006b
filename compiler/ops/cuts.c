#include "ops/cuts.h"

/* Likeliest first. */
static const Type GUESSES[] = {TYPE_F32, TYPE_I64, TYPE_BOOL, TYPE_I32, TYPE_F16, TYPE_U8, TYPE_I8, TYPE_F64};
enum { MOST_ATTEMPTS = 512 };

static bool can_be_lowered(const Lowering *l, const char *name, const Map *cuts) {
  Map wanted = {0};
  map_put_string(l->ctx, &wanted, name, name);
  NodeList nodes = needed_nodes(l->ctx, &l->model->graph, &wanted, cuts);
  for (int i = 0; i < nodes.count; i++)
    if (holds_unsupported(l, nodes.at[i])) return false;
  return true;
}

/* The attempt's number is read as one digit for each cut. */
static void guess_type(Context *ctx, OnnxValue *cut, TypeGuess *guess) {
  cut->type = type_onnx_code(GUESSES[guess->attempt / guess->attempts % COUNT_OF(GUESSES)]);
  guess->attempts = (int)min_i64((int64_t)guess->attempts * COUNT_OF(GUESSES), MOST_ATTEMPTS);
  PUSH(ctx, guess->types, cut);
}

static void describe_cut(const Lowering *l, const char *name, const OnnxValue *declared, Map *cuts, TypeGuess *guess) {
  OnnxValue *cut = KEEP(l->ctx, OnnxValue, .name = name, .kind = ONNX_VALUE_TENSOR);
  if (declared) *cut = *declared;
  bool complete = cut->type && shape_is_known(l->graph, l->options, cut);
  if (!complete && can_be_lowered(l, name, cuts)) return;
  if (!cut->type) guess_type(l->ctx, cut, guess);
  map_put_string(l->ctx, cuts, name, cut);
}

/* In the nodes' order, since one cut may spare a later one an unsupported operator. */
Map describe_cuts(const Lowering *l, const Map *declared, TypeGuess *guess) {
  Map cuts = {0};
  const OnnxGraph *graph = &l->model->graph;
  for (int k = 0; k < graph->nodes.count && l->cuts.count; k++) {
    OnnxNames outputs = graph->nodes.at[k].outputs;
    for (int i = 0; i < outputs.count; i++)
      if (map_get_string(&l->cuts, outputs.at[i]))
        describe_cut(l, outputs.at[i], map_get_string(declared, outputs.at[i]), &cuts, guess);
  }
  return cuts;
}

void report_guess(Context *ctx, const TypeGuess *guess) {
  for (int i = 0; i < guess->types.count; i++)
    warn(ctx,
         "the model does not declare the type of '%s', so it becomes %s, which the nodes after it accept; for another, "
         "add the tensor to the model's value_info",
         guess->types.at[i]->name, onnx_type_name(guess->types.at[i]->type));
}
