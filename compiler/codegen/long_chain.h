/* Prints a chain whose steps come from a table; see schedule/long_chains.h. */
#ifndef CODEGEN_LONG_CHAIN_H
#define CODEGEN_LONG_CHAIN_H

#include "codegen/calls.h"

void emit_chain_table(const Entry *entry, const char *kernel); /* before the kernel */
void emit_long_chain(const Entry *entry, const char *kernel);  /* and its body */

#endif
