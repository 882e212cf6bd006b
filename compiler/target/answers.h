/* A self-test's answers for one graph, from the host evaluator, so that they owe nothing to any driver. */
#ifndef TARGET_ANSWERS_H
#define TARGET_ANSWERS_H

#include "bundle/bundle.h"
#include "ir/graph.h"
#include "machine/machine.h"

typedef struct {
  int shape_set;
  bool half;               /* --precision fp16 */
  int outputs;             /* the most to test */
  int answers;             /* the most for one of them */
  const Machine *rounding; /* that of a target which rounds activations to bytes; or NULL */
} AnswerOptions;

typedef struct {
  Vec(BundleSelfTest) tests;
  Vec(const char *) unsteady; /* outputs that were left out, since rounding alone can change them too much */
  const void **inputs;        /* that the loader will make up */
  double peak;                /* the largest finite magnitude of any float on the way */
} Answers;

/* The graph is as lowered, and is of no other use afterwards. */
Answers find_answers(Graph *graph, AnswerOptions options);

#endif
