/* C[M x N] = A[M x K] * B[K x N] on tensor cores, in halves or in bytes. A group computes one block, and all its
 * work-items both fetch and multiply. STAGES of its ITERATIONS over K fit in local memory, and SPLIT groups share K.
 * tensor_blocks.cl has the layout and the hooks, and multiply_mma.cl or multiply_wgmma.cl does the arithmetic. */

#define AHEAD (STAGES >= MOST_ITERATIONS ? MOST_ITERATIONS : STAGES - 1 - LAG)

/* With EARLY_B, B is a weight, and can be on its way while A is still being computed. */
INLINE void begin(PARAMETERS, uint index, local uchar *shared) {
  const uint block = index / SPLIT, first = index % SPLIT * ITERATIONS;
  const int3 corner = corner_of(block SIZE_ARGUMENTS);
  EACH(iteration, AHEAD) {
    fetch(ARGUMENTS, ALIGNED(shared) + iteration * STAGE_BYTES, corner, first + iteration, false, EARLY_B);
  }
#ifdef PREFETCHED
  /* With few rows, the time goes in waiting for the weight, so the rest of it is asked into the cache at once. */
  for (uint i = ROW_OF(block) * THREADS + THREAD; i < BN * ITERATIONS; i += DOWN * THREADS) {
    const int n = i % BN / WIDTH * COLUMNS + WITHIN(corner.z + i % WIDTH, COLUMNS, WIDTH);
    const int byte = LESSER((first + i / BN) * 128, ROW_BYTES - 1);
    prefetch_line((const global uchar *)PREFETCHED + (size_t)n * ROW_BYTES + byte);
  }
#endif
}

INLINE void tile(PARAMETERS, uint index, local uchar *shared) {
  const int block = index / SPLIT, part = index % SPLIT;
  const int3 corner = corner_of(block SIZE_ARGUMENTS);
  local uchar *stages = ALIGNED(shared);
  Number sums[4 * COUNT];
  EACH(i, 4 * COUNT) sums[i] = 0;

  EACH(iteration, AHEAD) {
    fetch(ARGUMENTS, stages + iteration * STAGE_BYTES, corner, part * ITERATIONS + iteration, true, !EARLY_B);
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
      fetch(ARGUMENTS, stages + (iteration + AHEAD) % STAGES * STAGE_BYTES, corner,
            part * ITERATIONS + iteration + AHEAD, true, true);
    END_COPIES();
    AWAIT_PRODUCTS(LAG);
  }
  if (ITERATIONS < AHEAD) AWAIT_COPIES(0); /* a ranged K may end before the first copies do */
  AWAIT_PRODUCTS(0);
  settle(sums);
#if SPLIT > 1
  Vector vectors[COUNT];
  EACH(i, COUNT) vectors[i] = (Vector)(ELEMENTS(4, sums + 4 * i));
  if (!gather_parts(ARGUMENTS, vectors, block, part)) return;
  EACH(i, COUNT) {
    LANES_OF(Number, 4, lanes, vectors[i]);
    EACH(lane, 4) sums[4 * i + lane] = lanes[lane];
  }
#endif
  store_block(ARGUMENTS, sums, corner, THREAD / 128);
}
