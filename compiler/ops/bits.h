/* bfloat16 is the upper half of a float32, and is held as one. Only a Cast rounds to it. */
#ifndef OPS_BITS_H
#define OPS_BITS_H

#include "ir/expr.h"

enum { ONNX_BFLOAT16 = 16 };

Expr bfloat_from_bits(Expr bits); /* from a uint16 */
Expr rounded_to_bfloat(Expr x);   /* ties to even */

#endif
