/* From the PTX that clang prints to the PTX that a bundle holds. */
#ifndef TOOLCHAIN_PTX_H
#define TOOLCHAIN_PTX_H

#include "toolchain/toolchain.h"

const char *ptx_architecture(Context *ctx, const Machine *machine); /* such as sm_90a */

/* Leaves one entry for each kernel, with its group size, under the machine's version and architecture. */
Text complete_ptx(Context *ctx, const Plan *plan, const char *ptx);

/* Fails, naming `clang`, unless each kernel of the source is there and whole, and holds its own tensor instructions. */
void check_ptx(Context *ctx, const char *clang, Source source, const char *ptx);

#endif
