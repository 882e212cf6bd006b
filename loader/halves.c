#include "halves.h"

#include <math.h>
#include <string.h>

enum { HALF_INFINITY = 0x7c00, HALF_NAN = 0x7e00, FLOAT_BIAS = 127, FLOAT_FRACTION_BITS = 23 };

float gfbi_float_of_half(uint16_t half) {
  int exponent = half >> HALF_FRACTION_BITS & 31, fraction = half % HALF_ONE;
  float magnitude = (float)fraction * 0x1p-24F;
  if (exponent) magnitude = (float)(HALF_ONE + fraction) * 0x1p-25F * (float)(1U << exponent);
  if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
  return half & HALF_SIGN ? -magnitude : magnitude;
}

static uint32_t shifted_to_even(uint32_t bits, uint32_t shift) {
  return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

bool gfbi_half_of_float(float value, uint16_t *half) {
  enum { DROPPED_BITS = FLOAT_FRACTION_BITS - HALF_FRACTION_BITS, ZERO_EXPONENT = FLOAT_BIAS - HALF_BIAS };
  const uint32_t implied_one = 1U << FLOAT_FRACTION_BITS;
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  uint32_t magnitude = bits & INT32_MAX, exponent = magnitude >> FLOAT_FRACTION_BITS, rounded = 0;
  if (!isfinite(value))
    rounded = isnan(value) ? HALF_NAN : HALF_INFINITY;
  else if (exponent > ZERO_EXPONENT)
    rounded = shifted_to_even(magnitude - ZERO_EXPONENT * implied_one, DROPPED_BITS);
  else if (exponent >= ZERO_EXPONENT - HALF_FRACTION_BITS) /* subnormal */
    rounded = shifted_to_even(magnitude % implied_one + implied_one, DROPPED_BITS + 1 + ZERO_EXPONENT - exponent);
  *half = (uint16_t)((bits >> 16 & HALF_SIGN) | rounded);
  return rounded < HALF_INFINITY || !isfinite(value);
}
