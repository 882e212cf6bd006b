/* Prints a unit's kernel function, which finds its buffers and calls its steps. */
#ifndef CODEGEN_ENTRY_H
#define CODEGEN_ENTRY_H

#include "plan/plan.h"

/* `prefixes` start the names of each step's functions. */
void emit_entry(Text *out, const Machine *machine, const Unit *unit, const char *name, const char *const *prefixes);

#endif
