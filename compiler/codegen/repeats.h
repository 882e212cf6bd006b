/* Neighbouring lanes may load the same element, as the channels of a group load its mean. A CPU does far better to load
 * each such element once and blend them than to gather. */
#ifndef CODEGEN_REPEATS_H
#define CODEGEN_REPEATS_H

#include "codegen/printer.h"

/* The load as a choice among scalar loads, each of which one of its lanes would make; or NULL. */
Expr blend_of_repeats(const Block *s, Expr load);

#endif
