/* The name of a dimension may be a formula of others, such as "past_sequence_length + sequence_length". */
#ifndef OPS_SIZE_NAMES_H
#define OPS_SIZE_NAMES_H

#include "ir/sizes.h"

/* The graph's dimension of that name, or else the name's value as a formula of them; NULL if it is neither. A formula
 * has whole numbers, + - * // and parentheses, and floor(a / b). */
Expr size_named(Graph *graph, const char *name);

bool is_one_word(const char *name);

#endif
