/* The arithmetic of gemm_tensor.cl with mma.sync, for sm_80 and later. Each warp loads its own fragments. */

#define LAG 0
#define ALIGNED(shared) (shared)
#define PUBLISH()
#define AWAIT_PRODUCTS(pending)

INLINE void settle(Number *sums) {}

INLINE void multiply(Number *sums, const local uchar *a, const local uchar *b) {
  const int lane = THREAD % 32;
  a += (THREAD / 32 % 4 * 16 + lane % 16) * 128;
  b += (lane / 16 * 8 + lane % 8) * 128;
  EACH(slice, SLICES) {
    uint rows[BANDS][4], columns[4];
    EACH(i, BANDS)
    LOAD_MATRICES("", rows[i], a + i * 64 * 128 + ((2 * slice + lane / 16) ^ lane % 8) * 16);
    EACH(j, BN / 16) {
      LOAD_MATRICES("", columns, b + j * 16 * 128 + ((2 * slice + lane / 8 % 2) ^ lane % 8) * 16);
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
