/* A step whose time goes in reading weights once: sums of a few rows of one factor with rows of weights, and sums of
 * those few rows alone. A thin contraction is one, and so is what rewrite/thin_products.c leaves. */
#ifndef STEP_STREAMS_H
#define STEP_STREAMS_H

#include "step/fields.h"
#include "step/work.h"

enum { STREAM_PIECE_BYTES = 16 }; /* of a weight's row, that are moved at once */

typedef struct {
  int pass;
  Buffer *buffer;
  Coords at; /* of the weight, or of its bytes; but for the axis along K */
  int k_axis;
  Fields fields; /* its bits are 0 for plain numbers */
} StreamedWeight;

typedef struct {
  const RowReduction *reduction;
  Axes m, n, k;
  Expr factor;
  Vec(StreamedWeight) weights; /* all of one type and number of bits */
  Vec(int) statistics;         /* the passes that read none */
  int piece_terms;             /* along K */
} Streams;

const Streams *streams_of(Planner *p, const Work *work); /* NULL if the work is not so */

#endif
