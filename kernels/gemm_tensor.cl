/* C[M x N] = A[M x K] * B[K x N] on tensor cores, in halves or in bytes. A group computes a block of BM x BN, and each
 * four warps BANDS bands of 64 rows. A turn takes 128 bytes of K, of which SLICES quarters hold data; STAGES turns fit
 * in local memory, and SPLIT groups share K. multiply_mma.cl or multiply_wgmma.cl does the arithmetic.
 *
 * In local memory both factors have K fastest, and the 16-byte pieces of row r are permuted by r % 8 to spare the
 * banks. The columns of B are permuted within each 32, so that a work-item ends with 8 neighbours and stores them at
 * once. Hooks: load_a(batch, m, k, to) and load_b(batch, n, k, to) stage one piece, zero past K; store(batch, m, n,
 * sum) has 8 lanes along N. */

#define STAGE_BYTES ((BM + BN) * 128)
#define AHEAD (STAGES >= TURNS ? TURNS : STAGES - 1 - LAG)

#define DOWN CEIL_DIV(M, BM)
#define ACROSS CEIL_DIV(N, BN)

INLINE void fetch(PARAMETERS, local uchar *stage, uint block, int turn, bool a, bool b) {
  const int batch = block / (DOWN * ACROSS), top = block / ACROSS % DOWN * BM, left = block % ACROSS * BN;
  const int row = THREAD / 8, piece = THREAD % 8, k = turn * 8 + piece;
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
  UNROLL
  for (int turn = 0; turn < AHEAD; turn++) {
    fetch(ARGUMENTS, ALIGNED(shared) + turn * STAGE_BYTES, index / SPLIT, index % SPLIT * TURNS + turn, false, EARLY_B);
  }
#ifdef PREFETCHED
  /* With few rows, the time goes in waiting for the weight, so the rest of it is asked into the cache at once. */
  const int block = index / SPLIT, first = index % SPLIT * TURNS;
  for (uint i = block / ACROSS * THREADS + THREAD; i < BN * TURNS; i += DOWN * THREADS) {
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
  UNROLL
  for (int j = 0; j < BN / 32; j++) {
    const int n = left / 8 + j * 4 + lane % 4;
    if (N % BN && n >= CEIL_DIV(N, 8)) return;
    UNROLL
    for (int i = 0; i < BANDS; i++) UNROLL
    for (int h = 0; h < 2; h++) {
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
  UNROLL
  for (int i = 0; i < 4 * COUNT; i++) sums[i] = 0;

  UNROLL
  for (int turn = 0; turn < AHEAD; turn++) {
    fetch(ARGUMENTS, stages + turn * STAGE_BYTES, block, part * TURNS + turn, true, !EARLY_B);
    END_COPIES();
  }
  settle(sums);
  NO_UNROLL
  for (uint turn = 0; turn < TURNS; turn++) {
    const local uchar *stage = stages + turn % STAGES * STAGE_BYTES;
    AWAIT_COPIES(AHEAD - 1);
    PUBLISH();
    barrier(CLK_LOCAL_MEM_FENCE);
    multiply(sums, stage + THREAD / 128 * BANDS * 64 * 128, stage + BM * 128);
    if (turn + AHEAD < TURNS)
      fetch(ARGUMENTS, stages + (turn + AHEAD) % STAGES * STAGE_BYTES, block, part * TURNS + turn + AHEAD, true, true);
    END_COPIES();
    AWAIT_PRODUCTS(LAG);
  }
  AWAIT_PRODUCTS(0);
  settle(sums);
  if (gather_parts(ARGUMENTS, vectors, block, part)) store_block(ARGUMENTS, sums, block);
}
