/* How tensor_blocks.cl stores rows that are not aligned, and so must go element by element. As the sums lie, a warp
 * would touch some 20 sectors of memory with each such store. So it exchanges them until it has 32 neighbours, which
 * touch 3.
 *
 * Hook: store(batch, m, n, sum), with 8 lanes along M. */

/* Of 8 rows and 32 columns, a work-item gives 8 neighbours in a row, and gets a column. */
INLINE Vector8 row_to_column(const Number *c) {
  Number held[8] = {c[0], c[1], c[4], c[5], c[8], c[9], c[12], c[13]};
  EACH(level, 3) EACH(i, 8) {
    const int bit = 1 << level;
    if (!(i & bit)) exchange_either(held + i, held + i + bit, 4 * bit);
  }
  return (Vector8)(ELEMENTS(8, held));
}

/* For the warp whose first row that is. */
INLINE void store_by_columns(PARAMETERS, const Number *sums, int batch, int first, int left) {
  EACH(i, BANDS) EACH(h, 2) {
    const int m = first + i * 64 + h * 8;
    if (M % BM && m >= M) return;
    EACH(j, BN / 32) {
      if (N % BN && left + j * 32 >= N) break;
      const Vector8 column = row_to_column(sums + i * BN / 2 + j * 16 + h * 2);
      const int n = left + j * 32 + THREAD % 4 * 8 + THREAD % 32 / 4;
      if (N % 32 == 0 || n < N) store(ARGUMENTS, batch, m / 8, n, column);
    }
  }
}
