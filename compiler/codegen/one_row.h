/* Lanes that run over the pixels of an image find their row and column by division, unless each row is whole vectors.
 * But nearly every vector lies within one row, and a CPU can afford to test for that. */
#ifndef CODEGEN_ONE_ROW_H
#define CODEGEN_ONE_ROW_H

#include "codegen/printer.h"

/* e for a vector within one row, in which only the first lane divides. What must hold for that is added to *condition.
 * It is e itself where nothing is to be gained. */
Expr within_one_row(const Block *s, Expr e, Expr *condition);

#endif
