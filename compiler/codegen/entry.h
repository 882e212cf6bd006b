/* Prints a unit's kernel function, which finds its buffers and calls its steps. */
#ifndef CODEGEN_ENTRY_H
#define CODEGEN_ENTRY_H

#include "plan/plan.h"

/* `prefixes` start the names of each step's functions. A chain that shares its kernel gets a plain function. */
void emit_entry(Text *out, const Machine *machine, const Unit *unit, const char *name, const char *const *prefixes);

/* The kernel that such chains share, which calls one of those. Their signatures must be equally long. */
void emit_kernel_of_chains(Text *out, const Machine *machine, const Units *chains, const char *const *functions);

#endif
