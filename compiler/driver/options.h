/* The command line, checked as far as it can be without the model. */
#ifndef DRIVER_OPTIONS_H
#define DRIVER_OPTIONS_H

#include "device/remote.h"
#include "ops/lower.h"
#include "tune/tuning_file.h"

enum { MAX_SHAPE_SETS = 1024 };

typedef struct {
  const char *name;
  Vec(SizeRange) values; /* a single size is a range of one */
} DimValues;

typedef struct {
  const char *name, *path;
} GraphFile;

/* Both have one *, or neither has. */
typedef struct {
  const char *output, *input;
} StatePattern;

typedef struct {
  Vec(GraphFile) graphs; /* a MODEL without --graph comes first, and is called "main" */
  bool has_named_graphs;
  const char *output;
  Vec(StatePattern) states;
  Vec(DimValues) dims;
  LowerOptions lower;       /* less its dims and consts, which need the model */
  OnnxNames consts, inputs; /* NAME=FILE, unsplit, since either side may hold '=' */
  bool half, no_chains;

  OnnxNames targets;
  const char *device;
  Vec(const Remote *) remotes;
  Effort tune;
  const char *tuning_file;

  const char *emit_cl, *dot, *header, *depfile;
  bool explain, dump_ir, verify, self_test;
  bool report;
  const char *compiling_flag;   /* the last one given that means nothing to --report */
  bool help, version, list_ops; /* with one of these, nothing else is needed */
} Options;

/* Any failure is wrong usage. */
Options parse_options(Context *ctx, int argc, char **argv);

void print_help(Text *out);
const char *compiler_version(void); /* "gpufusec 0.1.0" */

#endif
