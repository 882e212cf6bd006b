/* The IR as text, for people and for tests. */
#ifndef IR_PRINT_H
#define IR_PRINT_H

#include "base/text.h"
#include "ir/graph.h"

void print_expr(Text *out, Expr e);
const char *expr_string(Expr e);
const char *shape_formula(Context *ctx, const Shape *shape); /* "[batch,seq + 1,384]" */
void print_graph(Text *out, Graph *graph);                   /* the tensors that the outputs need */

#endif
