/* The arithmetic by which a bundle gets all its sizes from its dimensions. */
#include "bundle.h"

enum { INT_BITS = 31 };

static int64_t floor_quotient(int64_t x, int64_t divisor) { return x / divisor - (x % divisor < 0); }

/* With these two, x / divisor is x * reciprocal >> shift for any int x that is not negative. */
static int shift_for(int64_t divisor) {
  int bits = 0;
  while (bits < INT_BITS && (int64_t)1 << bits < divisor) bits++;
  return INT_BITS + bits;
}

static int64_t reciprocal_of(int64_t divisor) {
  int64_t reciprocal = ((int64_t)1 << shift_for(divisor)) / divisor + 1;
  return reciprocal > INT32_MAX ? reciprocal - ((int64_t)1 << 32) : reciprocal;
}

static int64_t compute(const gfb_file_formula *formula, const int64_t *sizes, const int64_t *values) {
  if (formula->operation == GFB_FORMULA_CONSTANT) return formula->value;
  if (formula->operation == GFB_FORMULA_DIMENSION) return sizes[formula->value];
  int64_t a = values[formula->operands[0]], b = values[formula->operands[1]], divisor = b < 1 ? 1 : b;
  switch (formula->operation) {
  case GFB_FORMULA_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
  case GFB_FORMULA_MULTIPLY: return (int64_t)((uint64_t)a * (uint64_t)b);
  case GFB_FORMULA_DIVIDE: return floor_quotient(a, divisor);
  case GFB_FORMULA_MODULO: return a % divisor + (a % divisor < 0 ? divisor : 0);
  case GFB_FORMULA_MIN: return a < b ? a : b;
  case GFB_FORMULA_MAX: return a > b ? a : b;
  case GFB_FORMULA_LESS: return a < b;
  case GFB_FORMULA_EQUAL: return a == b;
  case GFB_FORMULA_SELECT: return a ? b : values[formula->operands[2]];
  case GFB_FORMULA_SHIFT: return shift_for(divisor);
  default: return reciprocal_of(divisor);
  }
}

void gfbi_compute_formulas(const gfb_bundle *bundle, uint32_t shape, const int64_t *sizes, int64_t *values) {
  const SizeTables *tables = &bundle->sizes;
  for (uint32_t i = 0; i < tables->formula_count; i++)
    if (tables->formulas[i].shape == shape) values[i] = compute(&tables->formulas[i], sizes, values);
}
