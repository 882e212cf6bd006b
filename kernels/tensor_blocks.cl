/* How a block of BM x BN reaches the tensor cores and leaves them, for gemm_tensor.cl and gemm_persistent.cl.
 *
 * A stage of STAGE_BYTES holds 128 bytes of K of both factors, of which SLICES quarters are data. K is fastest, and the
 * 16-byte pieces of row r are permuted by r % 8 to spare the banks. The columns of B are permuted within each 32, so
 * that a work-item ends with 8 neighbours and stores them at once. Each four warps hold BANDS bands of 64 rows.
 *
 * Hooks: load_a(batch, m, k, to) and load_b(batch, n, k, to) stage one piece, zero past K; store(batch, m, n, sum) has
 * 8 lanes along N, or along M with RAGGED_ROWS. */

#define DOWN CEIL_DIV(M, BM)
#define ACROSS CEIL_DIV(N, BN)

/* Without a batch the bound of DOWN does as well, and spares the divisions by a size. */
#define BATCH_ROWS (BATCHED ? DOWN : MOST_DOWN)

/* Blocks are numbered down a PANEL of rows and then across it, so that those at work together share their factors. */
#define ROW_OF(block) ((block) / PANEL / ACROSS * PANEL + (block) % PANEL)
#define BATCH_OF(block) (ROW_OF(block) / BATCH_ROWS)
#define TOP_OF(block) (ROW_OF(block) % BATCH_ROWS * BM)
#define LEFT_OF(block) ((block) / PANEL % ACROSS * BN)

/* A row past M is a copy of a real one and is stored as that, since a branch would keep the store's loads apart. With
 * FEW_ROWS all cores would queue for the last row's cache lines. So the copy is of its work-item's first row, and where
 * that is past M too, nothing is fetched or stored. */
#define STAND_IN(m, first) (FEW_ROWS ? ((m) < M ? (m) : (first)) : WITHIN(m, M, BM))

/* The first LOADERS work-items call this together. */
INLINE void fetch(PARAMETERS, local uchar *stage, uint block, int iteration, bool a, bool b) {
  const int batch = BATCH_OF(block), top = TOP_OF(block), left = LEFT_OF(block);
  const int row = (uint)THREAD % LOADERS / 8, piece = THREAD % 8, k = iteration * 8 + piece;
  local uchar *to = stage + row * 128 + (piece ^ row % 8) * 16;
  if (SLICES < 4 && piece >= 2 * SLICES) return;
  UNROLL
  for (int i = 0; i < BM * a; i += LOADERS / 8) {
    const int r = i + row, first = top + (r & ~(8 | (BANDS - 1) * 64));
    if (!FEW_ROWS || first < M) load_a(ARGUMENTS, batch, STAND_IN(top + r, first), k, to + i * 128);
  }
  UNROLL
  for (int i = 0; i < BN * b; i += LOADERS / 8) {
    const int r = i + row, n = left + r / 32 * 32 + r / 2 % 4 * 8 + r / 8 % 4 * 2 + r % 2;
    if (!FEW_COLUMNS || n / 8 < CEIL_DIV(N, 8)) load_b(ARGUMENTS, batch, WITHIN(n, N, BN), k, to + (BM + i) * 128);
  }
}

/* For the four warps that hold the `share`-th bands. */
INLINE void store_block(PARAMETERS, const Number *sums, uint block, int share) {
  const int batch = BATCH_OF(block), top = TOP_OF(block), left = LEFT_OF(block);
#if RAGGED_ROWS
  store_by_columns(ARGUMENTS, sums, batch, top + share * BANDS * 64 + THREAD / 32 % 4 * 16, left);
#else
  const int lane = THREAD % 32, first = top + share * BANDS * 64 + THREAD / 32 % 4 * 16 + lane / 4;
  if (M % BM && first >= M) return;
  EACH(j, BN / 32) {
    const int n = left / 8 + j * 4 + lane % 4;
    if (N % BN && n >= CEIL_DIV(N, 8)) return;
    EACH(i, BANDS) EACH(h, 2) {
      const Number *c = sums + i * BN / 2 + j * 16 + h * 2;
      const int m = STAND_IN(first + i * 64 + h * 8, first);
      store(ARGUMENTS, batch, m, n, (Vector8)(c[0], c[1], c[4], c[5], c[8], c[9], c[12], c[13]));
    }
  }
#endif
}
