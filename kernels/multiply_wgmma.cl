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

/* Its distances count 16 bytes. */
INLINE ulong descriptor_along_n(const local uchar *runs) {
  const ulong to_next_run = RUN_BYTES / 16, to_next_8_of_k = 8 * 64 / 16, swizzle_of_64 = 2;
  return (local_address(runs) & 0x3ffff) >> 4 | to_next_run << 16 | to_next_8_of_k << 32 | swizzle_of_64 << 62;
}

INLINE void multiply(Number *sums, const local uchar *a, const local uchar *b) {
  WGMMA_BEGIN();
  EACH(slice, SLICES) EACH(i, BANDS) {
    ulong rows = wgmma_descriptor(a) + i * 64 * 8 + slice * 2, columns = wgmma_descriptor(b) + slice * 2;
#if INTEGER
    WGMMA_BYTES(BN, FACTORS, sums + i * BN / 2, rows, columns);
#elif B_ALONG_N
    columns = descriptor_along_n(b) + slice * 64;
    WGMMA_HALVES_ALONG_N(BN, sums + i * BN / 2, rows, columns);
#else
    WGMMA_HALVES(BN, sums + i * BN / 2, rows, columns);
#endif
  }
  WGMMA_END();
}
