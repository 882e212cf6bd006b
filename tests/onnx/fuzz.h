/* Runs a reader on a fuzzer's input, then touches all that model.h promises, for the sanitizers to judge. */
#ifndef TESTS_ONNX_FUZZ_H
#define TESTS_ONNX_FUZZ_H

#include <stdlib.h>
#include <string.h>

#include "onnx/model.h"

typedef struct {
  const uint8_t *data;
  size_t size;
  volatile size_t sum;
} Input;

static inline void touch_tensor(Input *in, const OnnxTensor *t) {
  if (!t->data || t->bytes != ceil_div(shape_elements(&t->shape) * onnx_type_bits(t->type), 8)) abort();
  in->sum += strlen(t->name) + (t->bytes ? ((const uint8_t *)t->data)[t->bytes - 1] : 0);
}

static inline void touch_graph(Input *in, const OnnxGraph *graph) {
  for (int i = 0; i < graph->initializers.count; i++) touch_tensor(in, &graph->initializers.at[i]);
  for (int i = 0; i < graph->nodes.count; i++) {
    const OnnxNode *node = &graph->nodes.at[i];
    in->sum += strlen(node->name) + strlen(node->op) + strlen(node->domain) + strlen(node->overload);
    for (int k = 0; k < node->attrs.count; k++) {
      const OnnxAttr *attr = &node->attrs.at[k];
      in->sum += strlen(attr->name) + strlen(attr->s);
      if (attr->kind == ONNX_ATTR_TENSOR && !*attr->ref) touch_tensor(in, attr->tensor);
      if (attr->kind == ONNX_ATTR_GRAPH && !*attr->ref) touch_graph(in, attr->graph);
    }
  }
}

static inline void touch_model(Input *in, const OnnxModel *model) {
  touch_graph(in, &model->graph);
  for (int i = 0; i < model->functions.count; i++) touch_graph(in, &model->functions.at[i].body);
}

static inline int fuzz(void (*body)(Context *, void *), const uint8_t *data, size_t size) {
  Context *ctx = context_create();
  (void)context_try(ctx, body, &(Input){data, size, 0});
  context_destroy(ctx);
  return 0;
}

#endif
