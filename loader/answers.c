#include "answers.h"

#include "halves.h"

#include <math.h>

enum { FLOAT_STEPS = 1024 }; /* from 0 to 1, so that a half holds each input exactly */

/* The n-th number of SplitMix64, in a stream for each input and output. */
static uint64_t random_number(uint32_t seed, uint32_t stream, uint64_t n) {
  uint64_t x = ((uint64_t)seed << 32 | stream) + (n + 1) * 0x9e3779b97f4a7c15U;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
  x = (x ^ x >> 27) * 0x94d049bb133111ebU;
  return x ^ x >> 31;
}

static uint16_t half_of_steps(int steps) {
  if (!steps) return 0;
  int significand = steps < 0 ? -steps : steps, exponent = HALF_BIAS;
  for (; significand < HALF_ONE; significand *= 2) exponent--;
  return (uint16_t)((steps < 0 ? HALF_SIGN : 0) | exponent << HALF_FRACTION_BITS | (significand - HALF_ONE));
}

/* Wider integers are 0 or 1, which is valid as an index and as a mask. */
void gfbi_make_up_input(const gfb_file_self_test *test, uint32_t index, uint32_t type, uint64_t count, void *data) {
  for (uint64_t i = 0; i < count; i++) {
    uint64_t bits = random_number(test->seed, 2 * index, i);
    int steps = (int)(bits % (2 * FLOAT_STEPS)) - FLOAT_STEPS;
    if (test->floats == GFB_FILE_FLOATS_POSITIVE) steps = (int)(bits % FLOAT_STEPS) + 1;
    switch (type) {
    case GFB_FLOAT16: ((uint16_t *)data)[i] = half_of_steps(steps); break;
    case GFB_FLOAT32: ((float *)data)[i] = (float)steps / (float)FLOAT_STEPS; break;
    case GFB_FLOAT64: ((double *)data)[i] = (double)steps / (double)FLOAT_STEPS; break;
    case GFB_UINT8:
    case GFB_INT8: ((uint8_t *)data)[i] = (uint8_t)bits; break;
    case GFB_BOOL: ((uint8_t *)data)[i] = bits & 1; break;
    case GFB_UINT16:
    case GFB_INT16: ((uint16_t *)data)[i] = bits & 1; break;
    case GFB_UINT32:
    case GFB_INT32: ((uint32_t *)data)[i] = bits & 1; break;
    default: ((uint64_t *)data)[i] = bits & 1;
    }
  }
}

static float element_as_float(uint32_t type, const void *data, uint64_t i) {
  switch (type) {
  case GFB_FLOAT16: return gfbi_float_of_half(((const uint16_t *)data)[i]);
  case GFB_FLOAT32: return ((const float *)data)[i];
  case GFB_FLOAT64: return (float)((const double *)data)[i];
  case GFB_INT8: return ((const int8_t *)data)[i];
  case GFB_INT16: return ((const int16_t *)data)[i];
  case GFB_UINT16: return ((const uint16_t *)data)[i];
  case GFB_INT32: return (float)((const int32_t *)data)[i];
  case GFB_UINT32: return (float)((const uint32_t *)data)[i];
  case GFB_INT64: return (float)((const int64_t *)data)[i];
  case GFB_UINT64: return (float)((const uint64_t *)data)[i];
  default: return ((const uint8_t *)data)[i];
  }
}

/* One from each of equal stretches, at a random place in it, since a fixed stride could stay in one column. */
void gfbi_pick_answers(const gfb_file_self_test *test, uint32_t type, uint64_t count, const void *data,
                       float *answers) {
  for (uint64_t i = 0; i < test->answer_count; i++) {
    uint64_t first = i * count / test->answer_count, end = (i + 1) * count / test->answer_count;
    answers[i] =
        element_as_float(type, data, first + random_number(test->seed, 2 * test->output + 1, i) % (end - first));
  }
}

bool gfbi_is_magnitude(uint32_t type) {
  return type == GFB_FLOAT16 || type == GFB_FLOAT32 || type == GFB_FLOAT64 || type == GFB_UINT8 || type == GFB_INT8;
}

double gfbi_answers_error(uint32_t type, const float *actual, const float *expected, uint32_t count) {
  double total = 0;
  for (uint32_t i = 0; i < count; i++) {
    if (actual[i] == expected[i] || (isnan(actual[i]) && isnan(expected[i]))) continue;
    if (!isfinite(actual[i]) || !isfinite(expected[i])) return INFINITY;
    double difference = (double)actual[i] - (double)expected[i];
    total += gfbi_is_magnitude(type) ? difference * difference : 1;
  }
  return total / count;
}
