/* The maps between integers and the reals that they stand for. Every quantized operator is made of these and a float
 * operator, so the planner has one form to turn into integer products. */
#ifndef OPS_QUANTIZE_H
#define OPS_QUANTIZE_H

#include "ops/node.h"

/* As an axis: only one scale for the whole tensor is allowed, or the parameters broadcast against it. */
enum { PER_TENSOR = -1, BROADCAST = -2 };

/* Parameters of one element apply to the whole tensor, whatever the axis. Either may be NULL. */
typedef struct {
  Tensor *scale, *zero;
  int axis;
  int64_t block; /* elements along the axis that share parameters, which then have the tensor's rank; or 0 */
} Quantization;

Tensor *without_zero_point(const Node *n, Tensor *q, Quantization p); /* in int32 */
Tensor *dequantized(const Node *n, Tensor *q, Quantization p, Type type);
Tensor *quantized(const Node *n, Tensor *x, Quantization p, int onnx_type);

/* The uint8 parameters that fit x's range at run time. */
Quantization dynamic_quantization(const Node *n, Tensor *x);

typedef enum { SCALE_POSITIVE, SCALE_NOT_NEGATIVE, SCALE_FINITE } ScaleRule;
void expect_scales(const Node *n, Tensor *scale, ScaleRule rule); /* if it is constant */

#endif
