/* A GEMM's B as quantizers leave a language model's weights: fields of a few bits, packed along K, with a scale and a
 * zero point for each block of K. */
#ifndef STEP_FIELDS_H
#define STEP_FIELDS_H

#include "step/gemm.h"

/* B = (field - zero) * scale, where a field counts from 0 once `flip` is xor-ed into its byte. */
typedef struct {
  GemmWeight bytes; /* its constant is NULL where B is not so */
  Expr load;        /* of those */
  int bits, flip;
  Expr zero, scale; /* floats on the variables of N and K, the same for all the fields of a 32-bit word */
} Fields;

Fields fields_of(const Gemm *gemm);
Fields fields_in(Expr b, Axis k); /* the same for a factor that may take its rows in any order */

/* Whether each so many neighbours along K have one scale and one zero point. */
bool fields_share_blocks(const Fields *fields, Axis k, int neighbours);

static inline int fields_a_word(const Fields *fields) { return 32 / fields->bits; }

/* How a CPU has the bytes: in panels of N, with a word of K together. */
Layout layout_of_fields(const Machine *machine, const Fields *fields);

/* Settles that for all such weights, and panels for their scales. An embedding that is also one of them is looked up
 * first, and would choose otherwise. */
void lay_out_fields(Planner *p);

#endif
