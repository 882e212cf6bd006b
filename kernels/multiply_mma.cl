/* The arithmetic of gemm_tensor.cl with mma.sync, for sm_80 and later. Each warp loads its own fragments. */

#define LAG 0
#define ALIGNED(shared) (shared)
#define PUBLISH()
#define AWAIT_PRODUCTS(pending)

INLINE void settle(Number *sums) {}

/* The j-th 16 of them. */
INLINE void load_columns(uint *columns, const local uchar *b, int slice, int j) {
  const int lane = THREAD % 32;
#if B_ALONG_N
  b += j / 2 * RUN_BYTES + (slice * 16 + lane % 16) * 64;
  LOAD_MATRICES(".trans", columns, b + ((j % 2 * 2 + lane / 16) ^ lane / 2 % 4) * 16);
#else
  b += (lane / 16 * 8 + lane % 8) * 128;
  LOAD_MATRICES("", columns, b + j * 16 * 128 + ((2 * slice + lane / 8 % 2) ^ lane % 8) * 16);
#endif
}

INLINE void multiply(Number *sums, const local uchar *a, const local uchar *b) {
  const int lane = THREAD % 32;
  a += (THREAD / 32 % 4 * 16 + lane % 16) * 128;
  EACH(slice, SLICES) {
    uint rows[BANDS][4], columns[4];
    EACH(i, BANDS)
    LOAD_MATRICES("", rows[i], a + i * 64 * 128 + ((2 * slice + lane / 16) ^ lane % 8) * 16);
    EACH(j, BN / 16) {
      load_columns(columns, b, slice, j);
      EACH(i, BANDS) EACH(h, 2) {
#if INTEGER
        MMA_BYTES(FACTORS, sums + i * BN / 2 + j * 8 + h * 4, rows[i], columns + 2 * h);
#else
        MMA_HALVES(sums + i * BN / 2 + j * 8 + h * 4, rows[i], columns + 2 * h);
#endif
      }
    }
  }
}
