/* float16 on the host, which not every C compiler has. */
#ifndef LOADER_HALVES_H
#define LOADER_HALVES_H

#include <stdbool.h>
#include <stdint.h>

enum { HALF_SIGN = 0x8000, HALF_FRACTION_BITS = 10, HALF_ONE = 1 << HALF_FRACTION_BITS, HALF_BIAS = 15 };

float gfbi_float_of_half(uint16_t half);
bool gfbi_half_of_float(float value, uint16_t *half); /* ties to even; false if a finite value overflows */

#endif
