/* --cut-from: the type and shape of a tensor that becomes an input.
 *
 * They come from the model's declaration, or else from lowering the nodes before the cut. Where an unsupported
 * operator prevents that, --shape gives the shape, and the type is the first that the rest of the model accepts. */
#ifndef OPS_CUTS_H
#define OPS_CUTS_H

#include "ops/walk.h"

/* One try at lowering takes the next combination of types for the cuts that have none. */
typedef struct {
  int attempt;     /* in */
  int attempts;    /* out: how many combinations there are; 1 where no type is guessed */
  ValueList types; /* out: the cuts whose type was guessed */
} TypeGuess;

/* The cuts that need nothing before them, from their names to an OnnxValue. `declared` is the same for the model. */
Map describe_cuts(const Lowering *l, const Map *declared, TypeGuess *guess);
void report_guess(Context *ctx, const TypeGuess *guess); /* once it has proved to fit */

#endif
