/* One step of transposing a small matrix of sums that lies across a warp. Of two work-items whose places differ by
 * `mask`, the first gives its `high` for the other's `low`. */

INLINE void exchange_either(Number *low, Number *high, int mask) {
  const bool is_second = THREAD & mask;
  const Number first = *low, second = *high;
  const Number got = __builtin_astype(exchange(as_uint(is_second ? first : second), mask), Number);
  *low = is_second ? got : first;
  *high = is_second ? second : got;
}
