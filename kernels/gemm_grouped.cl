/* C[M x N] = A[M x K] * B[K x N] for each of BATCHES whose columns of A, and of C, lie side by side: a convolution in
 * groups of a few channels. Neighbouring work-items take neighbouring groups, so that together they move whole pixels.
 * Each has N_LANES columns of ROWS rows, SPREAD apart, and there are ITEMS of them.
 *
 * Hooks: load_a(batch, m, k) with K_LANES along K; load_b(batch, n, k) and store(batch, m, n, sum) along N. */

#define ACROSS (N / N_LANES)

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const uint item = index * THREADS + THREAD;
  if (item >= ITEMS) return;
  const int n = item % ACROSS, batch = item / ACROSS % BATCHES, strip = item / (ACROSS * BATCHES);
  const int top = strip / SPREAD * (SPREAD * ROWS) + strip % SPREAD;
  IN_REGISTERS(Sum, sums, ROWS);
  EACH(i, ROWS) sums[i] = 0;

  NO_UNROLL
  for (int k = 0; k < K / K_LANES; k++) {
    IN_REGISTERS(Sum, weights, K_LANES);
    EACH(lane, K_LANES) weights[lane] = load_b(ARGUMENTS, batch, n, k * K_LANES + lane);
    EACH(i, ROWS) {
      const Terms loaded = load_a(ARGUMENTS, batch, WITHIN(top + i * SPREAD, M, SPREAD * ROWS), k);
      LANES_OF(float, K_LANES, terms, loaded);
      EACH(lane, K_LANES) sums[i] += terms[lane] * weights[lane];
    }
  }
  EACH(i, ROWS) {
    if (M % (SPREAD * ROWS) == 0 || top + i * SPREAD < M) store(ARGUMENTS, batch, top + i * SPREAD, n, sums[i]);
  }
}
