/* The shapes that a model declares, together with what --dim and --shape say of them. */
#ifndef OPS_DECLARED_H
#define OPS_DECLARED_H

#include "ir/sizes.h"
#include "ops/lower.h"

typedef Vec(const OnnxValue *) ValueList;

/* Gives the graph one for each --dim, and then one named INPUT.AXIS for each range of a --shape. */
void add_dimensions(Graph *graph, const LowerOptions *options, const LeastSize *least); /* of each, or NULL */
const char *axis_name(Context *ctx, const ShapeBinding *given, int axis);

const ShapeBinding *given_shape(const LowerOptions *options, const char *name); /* NULL without --shape */
Shape bound_shape(Graph *graph, const ShapeBinding *given);
bool shape_is_known(Graph *graph, const LowerOptions *options, const OnnxValue *value);
bool fits_declaration(Graph *graph, const OnnxValue *value, Shape shape);
const char *declared_shape_string(Graph *graph, const OnnxValue *value);

/* Fails unless all their shapes are known, with every flag that is missing, so that one more try is enough. */
void require_shapes(Graph *graph, const LowerOptions *options, ValueList inputs);

/* Of an input that has passed require_shapes(). */
Shape input_shape(Graph *graph, const LowerOptions *options, const OnnxValue *input);

#endif
