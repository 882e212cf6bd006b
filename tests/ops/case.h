/* A test case: a model, values for its inputs, and either its outputs or the refusal that it must meet. */
#ifndef TESTS_OPS_CASE_H
#define TESTS_OPS_CASE_H

#include "ops/lower.h"

typedef struct Case {
  Context *ctx;
  const char *name;
  void (*load)(struct Case *c); /* fills in the rest; may fail() */
  const char *source;           /* for load: a folder, or text */

  const char *refusal; /* a part of the message, or NULL when the model must compile */
  int launches;        /* the most that a run may take, or 0 */
  OnnxModel *model;
  LowerOptions options;
  Vec(ConstBinding) inputs;
  Vec(const OnnxTensor *) outputs; /* NULL where the host evaluator is to be believed */
  Graph *graph;                    /* with the sizes that its inputs decide, if they do */
  bool counted;

  /* Set by open_ranges(). */
  const Graph *ranged;
  const int64_t *sizes; /* at which `graph` was lowered */
  struct Case *resized; /* the same case at other sizes, or NULL */
} Case;

typedef Vec(Case) Cases;

/* ONNX's layout, FOLDER/CASE/model.onnx with test_data_set_0. The list has a line "CASE REFUSAL" for each case that
 * must be refused, where CASE is a pattern as in the shell, and "CASE skip" for one that is left out. */
Cases read_case_folders(Context *ctx, const char *folder, const char *refusals_path);

/* Our own, many to a file; pitfalls.cases describes the format. */
Cases read_case_file(Context *ctx, const char *path);

/* Lowers the case. Like a user, it fixes an input with --const when the compiler asks for that. */
void lower_case(Case *c);
enum { CASE_BOUND = 16 }; /* --bound, for all cases but those that must be refused */

/* Gives a range to each axis longer than 1 of a lowered case's inputs. Like a user, it fixes those again that the
 * compiler refuses, and returns how many they were. */
int open_ranges(Case *c);

const OnnxTensor *case_input(const Case *c, const char *name);

/* Fails unless `got` is what that output of the lowered case should hold. */
void expect_output(const Case *c, int index, const void *got);

/* Compiles lowered cases together for a target, runs them on the default device, and returns how many were wrong. */
int run_on_device(Context *ctx, Case *const *cases, int count, const char *target);

#endif
