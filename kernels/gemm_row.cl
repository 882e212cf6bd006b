/* C[N] = A[K] * B[K x N] on a CPU, for each of a batch. No element of B is used twice, so it is read as it lies, and
 * not copied. One work-item computes BN columns.
 *
 * With B_ALONG_K, as for a query and its keys, each column is a dot product, and LANES of them are folded into one
 * vector. Otherwise, as for the values, B's rows are scaled and added up.
 *
 * Hooks: load_a(batch, 0, k), with LANES along K; load_b(batch, n, k), with them along K or N; store(batch, 0, n, sum).
 */

#define N_VECTORS CEIL_DIV(N, LANES)
#define K_VECTORS CEIL_DIV(K, LANES)
#define NV (BN / LANES)

#if B_ALONG_K
/* Lane i of the result is the total of sums[i]. */
INLINE Vector fold_lanes(Vector *sums) {
  UNROLL
  for (int count = LANES / 2; count; count /= 2) EACH(i, LANES / 2) {
      if (i < count)
        sums[i] = (Vector)(sums[2 * i].even, sums[2 * i + 1].even) + (Vector)(sums[2 * i].odd, sums[2 * i + 1].odd);
    }
  return sums[0];
}

INLINE void multiply(PARAMETERS, int batch, int left) {
  Vector a[CEIL_DIV(MOST_K, LANES)];
  NO_UNROLL
  for (int k = 0; k < K_VECTORS; k++) a[k] = load_a(ARGUMENTS, batch, 0, k);
  NO_UNROLL
  for (int n = left; n < LESSER(left + NV, N_VECTORS); n++) {
    Vector sums[LANES];
    EACH(i, LANES) sums[i] = 0;
    NO_UNROLL
    for (int k = 0; k < K_VECTORS; k++) EACH(i, LANES) {
        sums[i] += a[k] * load_b(ARGUMENTS, batch, WITHIN(n * LANES + i, N, LANES), k);
      }
    store(ARGUMENTS, batch, 0, n, fold_lanes(sums));
  }
}
#else
INLINE void multiply(PARAMETERS, int batch, int left) {
  Vector sums[NV];
  EACH(x, NV) sums[x] = 0;
  NO_UNROLL
  for (int first = 0; first < K; first += LANES) {
    union {
      Vector whole;
      float each[LANES];
    } a = {load_a(ARGUMENTS, batch, 0, first / LANES)};
    NO_UNROLL
    for (int i = 0; i < LESSER(LANES, K - first); i++) EACH(x, NV) {
        sums[x] += a.each[i] * load_b(ARGUMENTS, batch, WITHIN(left + x, N_VECTORS, NV), first + i);
      }
  }
  NO_UNROLL
  for (int x = 0; x < LESSER(NV, N_VECTORS - left); x++) store(ARGUMENTS, batch, 0, left + x, sums[x]);
}
#endif

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int across = CEIL_DIV(N, BN);
  multiply(ARGUMENTS, index / across, index % across * NV);
}
