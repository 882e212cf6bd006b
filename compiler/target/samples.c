#include "target/samples.h"

#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "ir/eval.h"

void *random_elements(Context *ctx, Type type, int64_t count, uint64_t seed) {
  void *data = allocate_block(ctx, count * type_size(type));
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits = hash_mix(hash_mix(seed + 1, 0), hash_mix(0, (uint64_t)i + 1)) >> 40;
    Scalar value = {.i =
                        (int64_t)(bits & (type == TYPE_U8 || type == TYPE_I8 ? 255 : 1)) - (type == TYPE_I8 ? 128 : 0)};
    if (type_is_float(type)) value.f = (double)bits / (1 << 23) - 1;
    element_set(type, data, i, value);
  }
  return data;
}

static double integer_drift(Type type, const void *actual, const void *expected, int64_t count) {
  if (type != TYPE_U8 && type != TYPE_I8) return INFINITY;
  int64_t differing = 0;
  for (int64_t i = 0; i < count; i++) {
    int64_t difference = element_get(type, actual, i).i - element_get(type, expected, i).i;
    if (difference < -1 || difference > 1) return INFINITY;
    differing += difference != 0;
  }
  return differing > 1 + count / 16 ? INFINITY : 0; /* too many to be ties */
}

double drift(Type type, const void *actual, const void *expected, int64_t count) {
  if (!count || !memcmp(actual, expected, (size_t)(count * type_size(type)))) return 0;
  if (!type_is_float(type)) return integer_drift(type, actual, expected, count);
  double worst = 0, scale = 1e-30;
  for (int64_t i = 0; i < count; i++) {
    double a = element_get(type, actual, i).f, e = element_get(type, expected, i).f;
    if (isfinite(a) && isfinite(e)) {
      if (fabs(a - e) > worst) worst = fabs(a - e);
      if (fabs(e) > scale) scale = fabs(e);
    } else if (a != e && !(isnan(a) && isnan(e))) {
      return INFINITY;
    }
  }
  return worst / scale;
}

/* In a quantized graph, one value that rounds the other way moves many others by a step. */
double drift_tolerance(const Graph *graph, bool half) {
  double tolerance = half ? 2e-2 : 1e-3;
  for (int i = 0; i < graph->tensors.count; i++) {
    const Tensor *t = graph->tensors.at[i];
    if (t->type == TYPE_F16) tolerance = fmax(tolerance, 2e-2);
    if ((t->type == TYPE_U8 || t->type == TYPE_I8) && !t->constant && t->kind != TENSOR_INPUT) return 5e-2;
  }
  return tolerance;
}
