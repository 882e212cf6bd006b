/* C[M x N] = A[M x K] * B[K x N] on tensor cores, in halves or in bytes. A group computes a block of BM x BN, and each
 * four warps BANDS bands of 64 rows. Each of the ITERATIONS takes 128 bytes of K, of which SLICES quarters hold data;
 * STAGES of them, of STAGE_BYTES, fit in local memory, and SPLIT groups share K. multiply_mma.cl or multiply_wgmma.cl
 * does the arithmetic.
 *
 * In local memory both factors have K fastest, and the 16-byte pieces of row r are permuted by r % 8 to spare the
 * banks. The columns of B are permuted within each 32, so that a work-item ends with 8 neighbours and stores them at
 * once. Hooks: load_a(batch, m, k, to) and load_b(batch, n, k, to) stage one piece, zero past K; store(batch, m, n,
 * sum) has 8 lanes along N. */

#define AHEAD (STAGES >= ITERATIONS ? ITERATIONS : STAGES - 1 - LAG)

#define DOWN CEIL_DIV(M, BM)
#define ACROSS CEIL_DIV(N, BN)

INLINE void fetch(PARAMETERS, local uchar *stage, uint block, int iteration, bool a, bool b) {
  const int batch = block / (DOWN * ACROSS), top = block / ACROSS % DOWN * BM, left = block % ACROSS * BN;
  const int row = THREAD / 8, piece = THREAD % 8, k = iteration * 8 + piece;
  local uchar *to = stage + row * 128 + (piece ^ row % 8) * 16;
  if (SLICES < 4 && piece >= 2 * SLICES) return;
  UNROLL
  for (int i = 0; i < BM * a; i += THREADS / 8) load_a(ARGUMENTS, batch, WITHIN(top + i + row, M, BM), k, to + i * 128);
  UNROLL
  for (int i = 0; i < BN * b; i += THREADS / 8) {
    const int r = i + row, n = r / 32 * 32 + r / 2 % 4 * 8 + r / 8 % 4 * 2 + r % 2;
    load_b(ARGUMENTS, batch, WITHIN(left + n, N, BN), k, to + (BM + i) * 128);
  }
}

/* With EARLY_B, B is a weight, and can be on its way while A is still being computed. */
INLINE void begin(PARAMETERS, uint index, local uchar *shared) {
  EACH(iteration, AHEAD) {
    fetch(ARGUMENTS, ALIGNED(shared) + iteration * STAGE_BYTES, index / SPLIT, index % SPLIT * ITERATIONS + iteration,
          false, EARLY_B);
  }
#ifdef PREFETCHED
  /* With few rows, the time goes in waiting for the weight, so the rest of it is asked into the cache at once. */
  const int block = index / SPLIT, first = index % SPLIT * ITERATIONS;
  for (uint i = block / ACROSS * THREADS + THREAD; i < BN * ITERATIONS; i += DOWN * THREADS) {
    const int n = WITHIN(block % ACROSS * BN + i % BN, N, BN), byte = LESSER((first + i / BN) * 128, ROW_BYTES - 1);
    prefetch_line((const global uchar *)PREFETCHED + (size_t)n * ROW_BYTES + byte);
  }
#endif
}

/* Rows past M are copies of the last and are stored as it is, since a branch would keep the hook's loads apart. */
INLINE void store_block(PARAMETERS, const Number *sums, uint block) {
  const int batch = block / (DOWN * ACROSS), top = block / ACROSS % DOWN * BM, left = block % ACROSS * BN;
  const int lane = THREAD % 32, first = top + THREAD / 128 * BANDS * 64 + THREAD / 32 % 4 * 16;
  if (M % BM && first >= M) return;
  EACH(j, BN / 32) {
    const int n = left / 8 + j * 4 + lane % 4;
    if (N % BN && n >= CEIL_DIV(N, 8)) return;
    EACH(i, BANDS) EACH(h, 2) {
      const Number *c = sums + i * BN / 2 + j * 16 + h * 2;
      const int m = WITHIN(first + i * 64 + h * 8 + lane / 4, M, BM);
      store(ARGUMENTS, batch, m, n, (Vector8)(c[0], c[1], c[4], c[5], c[8], c[9], c[12], c[13]));
    }
  }
}

INLINE void tile(PARAMETERS, uint index, local uchar *shared) {
  const int block = index / SPLIT, part = index % SPLIT;
  local uchar *stages = ALIGNED(shared);
  Vector vectors[COUNT];
  Number *sums = (Number *)vectors;
  EACH(i, 4 * COUNT) sums[i] = 0;

  EACH(iteration, AHEAD) {
    fetch(ARGUMENTS, stages + iteration * STAGE_BYTES, block, part * ITERATIONS + iteration, true, !EARLY_B);
    END_COPIES();
  }
  settle(sums);
  NO_UNROLL
  for (uint iteration = 0; iteration < ITERATIONS; iteration++) {
    const local uchar *stage = stages + iteration % STAGES * STAGE_BYTES;
    AWAIT_COPIES(AHEAD - 1);
    PUBLISH();
    barrier(CLK_LOCAL_MEM_FENCE);
    multiply(sums, stage + THREAD / 128 * BANDS * 64 * 128, stage + BM * 128);
    if (iteration + AHEAD < ITERATIONS)
      fetch(ARGUMENTS, stages + (iteration + AHEAD) % STAGES * STAGE_BYTES, block,
            part * ITERATIONS + iteration + AHEAD, true, true);
    END_COPIES();
    AWAIT_PRODUCTS(LAG);
  }
  AWAIT_PRODUCTS(0);
  settle(sums);
  if (gather_parts(ARGUMENTS, vectors, block, part)) store_block(ARGUMENTS, sums, block);
}
