/* The shapes that a model declares, together with what --dim and --shape say of them. */
#ifndef OPS_DECLARED_H
#define OPS_DECLARED_H

#include "ops/lower.h"

typedef Vec(const OnnxValue *) ValueList;

const Shape *given_shape(const LowerOptions *options, const char *name); /* NULL without --shape */
bool shape_is_known(const LowerOptions *options, const OnnxValue *value);
bool fits_declaration(const LowerOptions *options, const OnnxValue *value, Shape shape);
const char *declared_shape_string(Context *ctx, const LowerOptions *options, const OnnxValue *value);

/* Fails unless all their shapes are known, with every flag that is missing, so that one more try is enough. */
void require_shapes(Context *ctx, const LowerOptions *options, ValueList inputs);

/* Of an input that has passed require_shapes(). */
Shape input_shape(Context *ctx, const LowerOptions *options, const OnnxValue *input);

#endif
