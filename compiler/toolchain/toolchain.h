/* The programs that check and cross-compile OpenCL C: clang with libclc's built-ins, and NVIDIA's ptxas. */
#ifndef TOOLCHAIN_TOOLCHAIN_H
#define TOOLCHAIN_TOOLCHAIN_H

#include "plan/plan.h"

/* Paths; NULL for what is missing. */
typedef struct {
  const char *clang, *libclc, *ptxas;
} Toolchain;

typedef struct {
  const char *name; /* of the file that --emit-cl writes, for diagnostics */
  const char *text;
} Source;

typedef struct {
  Text bytes;
  const char *warning; /* ptxas's, where it made the tensor instructions wait for one another; else empty */
} Cubin;

/* GPUFUSE_CLANG, GPUFUSE_LIBCLC and GPUFUSE_PTXAS override the search; set to nothing, they mean none. */
Toolchain toolchain_find(Context *ctx);

/* NULL, or what is missing for PTX or for a cubin and how to get it. */
const char *toolchain_lacks(const Toolchain *tools, bool cubin);

/* These fail with the program's diagnostics. */
void check_syntax(Context *ctx, const Toolchain *tools, const Machine *machine, Source source);
Text compile_ptx(Context *ctx, const Toolchain *tools, const Plan *plan, Source source);
Cubin assemble_cubin(Context *ctx, const Toolchain *tools, const Machine *machine, const Text *ptx);

#endif
