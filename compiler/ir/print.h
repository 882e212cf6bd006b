/* The IR as text, for people and for tests. */
#ifndef IR_PRINT_H
#define IR_PRINT_H

#include "base/text.h"
#include "ir/graph.h"

void print_expr(Text *out, Expr e);
void print_graph(Text *out, Graph *graph); /* the tensors that the outputs need */

#endif
