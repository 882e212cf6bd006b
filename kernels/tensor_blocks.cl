/* How a block of BM x BN reaches the tensor cores and leaves them, for gemm_tensor.cl and gemm_persistent.cl.
 *
 * A stage of STAGE_BYTES holds 128 bytes of K of both factors, of which SLICES quarters are data. K is fastest, and the
 * 16-byte pieces of row r are permuted by r % 8 to spare the banks. The columns of B are permuted within each 32, so
 * that a work-item ends with 8 neighbours and stores them at once. Each four warps hold BANDS bands of 64 rows.
 *
 * A B that lies with N fastest stays so, with B_ALONG_N. It is then staged in runs of 32 columns, each with 64 bytes
 * for each k, whose pieces are permuted by k / 2 % 4. Its columns keep their order, and the sums are exchanged instead.
 *
 * With two SIDES, the right half of a block has the same COLUMNS as its left half, but of the second half of N.
 *
 * Hooks: load_a(batch, m, k, to) and load_b(batch, n, k, to) stage one piece, zero past K; store(batch, m, n, sum) has
 * 8 lanes along N, or along M with RAGGED_ROWS, and a sum for each side. */

#define COLUMNS (N / SIDES)
#define WIDTH (BN / SIDES)
#define DOWN CEIL_DIV(M, BM)
#define ACROSS CEIL_DIV(N, BN)

/* Without a batch the bound of DOWN does as well, and spares the divisions by a size. */
#define BATCH_ROWS (BATCHED ? DOWN : MOST_DOWN)

/* Blocks are numbered down a PANEL of rows and then across it, so that those at work together share their factors. */
#define ROW_OF(block) ((block) / PANEL / ACROSS * PANEL + (block) % PANEL)

/* A block's place in the batch, its first row and its first column. Clang moves no division by a size out of a loop. */
INLINE int3 corner_of(uint block SIZE_PARAMETERS) {
  return (int3)(ROW_OF(block) / BATCH_ROWS, ROW_OF(block) % BATCH_ROWS * BM, block / PANEL % ACROSS * WIDTH);
}

/* A row past M is a copy of a real one and is stored as that, since a branch would keep the store's loads apart. With
 * FEW_ROWS all cores would queue for the last row's cache lines. So the copy is of its work-item's first row, and where
 * that is past M too, nothing is fetched or stored. */
#define IS_PAST(m) ((FEW_ROWS || M % BM) && (m) >= M)
#define STAND_IN(m, first) (FEW_ROWS || A_IS_MAPPED ? (IS_PAST(m) ? (first) : (m)) : WITHIN(m, M, BM))

/* Whose terms lie in that row of a side of a stage. */
INLINE int column_in_block(int r) { return r / 32 * 32 + r / 2 % 4 * 8 + r / 8 % 4 * 2 + r % 2; }

INLINE void fetch_along_n(PARAMETERS, local uchar *runs, int3 corner, int iteration) {
  const int row = (uint)THREAD % LOADERS / 4, piece = THREAD % 4;
  local uchar *to = runs + row * 64 + (piece ^ row / 2 % 4) * 16;
  UNROLL
  for (int k = 0; k < SLICES * 16; k += LOADERS / 4) {
    EACH(run, BN / 32) {
      const int n = corner.z / 8 + run * 4 + piece;
      if (!FEW_COLUMNS || n < CEIL_DIV(N, 8))
        load_b(ARGUMENTS, corner.x, WITHIN(n, CEIL_DIV(N, 8), BN / 8), iteration * 64 + k + row,
               to + run * RUN_BYTES + k * 64);
    }
  }
}

/* The first LOADERS work-items call this together. */
INLINE void fetch(PARAMETERS, local uchar *stage, int3 corner, int iteration, bool a, bool b) {
  const int batch = corner.x, top = corner.y, left = corner.z;
  const int row = (uint)THREAD % LOADERS / 8, piece = THREAD % 8, k = iteration * 8 + piece;
  local uchar *to = stage + row * 128 + (piece ^ row % 8) * 16;
  if (b && B_ALONG_N) fetch_along_n(ARGUMENTS, stage + BM * 128, corner, iteration);
  if (SLICES < 4 && piece >= 2 * SLICES) return;
  UNROLL
  for (int i = 0; i < BM * a; i += LOADERS / 8) {
    const int r = i + row, first = top + (r & ~(8 | (BANDS - 1) * 64));
    if (!FEW_ROWS || first < M) load_a(ARGUMENTS, batch, STAND_IN(top + r, first), k, to + i * 128);
  }
  UNROLL
  for (int i = 0; i < BN * (b && !B_ALONG_N); i += LOADERS / 8) {
    const int n = left + column_in_block(i % WIDTH + row);
    if (!FEW_COLUMNS || n / 8 < CEIL_DIV(COLUMNS, 8))
      load_b(ARGUMENTS, batch, i / WIDTH * COLUMNS + WITHIN(n, COLUMNS, WIDTH), k, to + (BM + i) * 128);
  }
}

INLINE Vector8 neighbours(const Number *c) { return (Vector8)(c[0], c[1], c[4], c[5], c[8], c[9], c[12], c[13]); }

/* Of the j-th 32 columns, in the h-th row of band i. The copy engine gives zeros past M, not copies of a real row. */
INLINE Vector8 sums_at(const Number *sums, int j, int i, int h, bool is_past) {
  const Vector8 first = neighbours(sums + j * 16), own = neighbours(sums + j * 16 + i * BN / 2 + h * 2);
  return A_IS_MAPPED && is_past ? first : own;
}

/* Four work-items have two columns of each 8. They exchange those until each has 8 neighbours. */
INLINE void exchange_columns(Number *sums) {
  EACH(i, 4 * COUNT) if (!(i & 4)) exchange_either(sums + i, sums + i + 4, 1);
  EACH(i, 4 * COUNT) if (!(i & 8)) exchange_either(sums + i, sums + i + 8, 2);
}

/* For the four warps that hold the `share`-th bands. */
INLINE void store_block(PARAMETERS, Number *sums, int3 corner, int share) {
  const int batch = corner.x, top = corner.y, left = corner.z;
  if (B_ALONG_N) exchange_columns(sums);
#if RAGGED_ROWS
  store_by_columns(ARGUMENTS, sums, batch, top + share * BANDS * 64 + THREAD / 32 % 4 * 16, left);
#else
  const int lane = THREAD % 32, first = top + share * BANDS * 64 + THREAD / 32 % 4 * 16 + lane / 4;
  if (M % BM && first >= M) return;
  EACH(j, WIDTH / 32) {
    const int n = left / 8 + j * 4 + lane % 4;
    if (N % BN && n >= CEIL_DIV(COLUMNS, 8)) return;
    EACH(i, BANDS) EACH(h, 2) {
      const int row = first + i * 64 + h * 8, m = STAND_IN(row, first);
      const bool is_past = IS_PAST(row);
#if SIDES > 1
      store(ARGUMENTS, batch, m, n, sums_at(sums, j, i, h, is_past), sums_at(sums, j + WIDTH / 32, i, h, is_past));
#else
      store(ARGUMENTS, batch, m, n, sums_at(sums, j, i, h, is_past));
#endif
    }
  }
#endif
}
