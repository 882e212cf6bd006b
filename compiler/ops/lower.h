/* From an ONNX model to the tensor graph. The model is only read, and its weights are borrowed, so it may be lowered
 * once for each set of shapes. */
#ifndef OPS_LOWER_H
#define OPS_LOWER_H

#include "base/text.h"
#include "ir/graph.h"
#include "onnx/model.h"

enum { OLDEST_OPSET = 7, NEWEST_OPSET = 29 };

typedef struct {
  const char *name;
  SizeRange range; /* with one value for a fixed size */
} DimBinding;

typedef struct {
  const char *input;
  Shape shape;                      /* at its largest */
  SizeRange ranges[MAX_MODEL_RANK]; /* with a step of 0 where the axis is fixed */
} ShapeBinding;

typedef struct {
  const char *input;
  OnnxTensor value;
} ConstBinding;

typedef struct {
  const char *node; /* "" for any that has no other bound */
  int64_t most;
} BoundBinding;

/* An output and the input that it feeds, in any of a bundle's graphs. */
typedef struct {
  const char *input, *output;
  Type type, storage;
  Shape capacity, least; /* the greatest size of each axis, and the one that it starts with */
  int cache_axis;        /* along which rows are appended; or -1 */
} State;

typedef Vec(State) States;

/* Zeroed options change nothing. A name that the model does not have is an error. */
typedef struct {
  Vec(DimBinding) dims;     /* --dim: one size or range for each symbolic dimension */
  Vec(ShapeBinding) shapes; /* --shape: replaces an input's declared shape */
  Vec(ConstBinding) consts; /* --const: that input is left out of the graph's */
  Vec(BoundBinding) bounds; /* --bound: the most that data may make a size */
  OnnxNames keep_fp32;      /* --keep-fp32: nodes whose tensors get Origin.keep_fp32 */
  OnnxNames cut_from;       /* --cut-from: tensors that become inputs; inputs that are then unused go */
  OnnxNames cut_to;         /* --cut-to: tensors that replace the outputs */

  States states;
  bool blank_states; /* for the host evaluator: they are zeros, and nothing writes them */
  bool shared;       /* with other models, so that a name may be for one of those */

  /* If not NULL, a size for each of the dimensions that the graph would otherwise have, which then has fixed shapes. */
  const int64_t *pinned;

  /* If not NULL, from each input's name to its elements. Those then decide the sizes that would be counts. */
  const Map *samples;
} LowerOptions;

/* The graph's inputs and outputs keep the model's order. It may hold tensors that no output needs. */
Graph *lower_model(Context *ctx, const OnnxModel *model, const LowerOptions *options);

/* The operator table in Markdown, for --list-ops and the manual. */
void list_operators(Text *out);

#endif
