/* The arithmetic of gemm_tensor.cl with wgmma, for sm_90a. It reads local memory itself and runs behind the work-items;
 * in a large block they let one iteration's products LAG, so that the tensor cores never wait for a barrier. */

#define LAG (STAGES >= 4 && STAGES < MOST_ITERATIONS && BM * BN >= 128 * 128)
#define ALIGNED(shared) ((shared) + (-local_address(shared) & (SWIZZLE_BYTES - 1)))
#define PUBLISH() WGMMA_PUBLISH()
#define AWAIT_PRODUCTS(pending) WGMMA_AWAIT(pending)

INLINE void settle(Number *sums) {
  EACH(i, 4 * COUNT) {
#if INTEGER
    KEEP("+r", sums[i]);
#else
    KEEP("+f", sums[i]);
#endif
  }
}

INLINE void multiply(Number *sums, const local uchar *a, const local uchar *b) {
  WGMMA_BEGIN();
  EACH(slice, SLICES) EACH(i, BANDS) {
    ulong rows = wgmma_descriptor(a) + i * 64 * 8 + slice * 2, columns = wgmma_descriptor(b) + slice * 2;
#if INTEGER
    WGMMA_BYTES(BN, FACTORS, sums + i * BN / 2, rows, columns);
#else
    WGMMA_HALVES(BN, sums + i * BN / 2, rows, columns);
#endif
  }
  WGMMA_END();
}
