/* What resize.c, for axes of fixed sizes, shares with resize_ranged.c. */
#ifndef OPS_RESIZE_H
#define OPS_RESIZE_H

#include "ops/node.h"

typedef enum { NEAREST, LINEAR, CUBIC } Mode;
typedef enum { ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL, FLOOR, CEIL } Rounding;
typedef enum { HALF_PIXEL, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, CROP, TF_HALF_PIXEL, SYMMETRIC } Transform;

typedef struct {
  int64_t in, out, taps;
  double from, to;   /* the scale is to / from; a ratio of sizes stays exact */
  double start, end; /* of the region, as fractions */
  Expr first;        /* the first tap of the output in slot 0 */
  Tensor *weights;

  /* In place of all the above where either size is ranged; else NULL. */
  Expr ranged_out, ranged_from, ranged_to;
} ResizedAxis;

typedef struct {
  const Node *node;
  Mode mode;
  Rounding rounding;
  Transform transform;
  bool antialias, exclude_outside;
  double cubic_a;
  Type type; /* of the weights and the sums */
  ResizedAxis axis[MAX_RANK];
} Resize;

/* Each fills in the ranged part of an axis whose size is `in`. */
void set_ranged_scale(const Resize *r, ResizedAxis *a, Expr in, double scale);
void set_ranged_size(ResizedAxis *a, Expr in, Expr out);

Tensor *resized_along_range(const Resize *r, Tensor *x, int axis);

#endif
