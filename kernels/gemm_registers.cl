/* C[M x N] = A[M x K] * B[K x N] on a CPU: one work-item computes a block of BM x BN, as tiles of M0 rows by NV
 * vectors that stay in registers while BK of K pass. No local memory, no barriers. At small ranged sizes a block
 * has fewer BLOCK_COLUMNS than BN.
 *
 * With PACK the block of A is first copied to private memory, in vectors of A_LANES that run along K, or without
 * A_ALONG_K along M. Otherwise it is read from A_MEMORY, where its rows are A_STRIDE apart, and the last tile overlaps
 * the one before it. PACK_B copies each panel of B likewise. A weight lies in PANELS already, of PANEL_BYTES for each
 * k; where it STREAMS from memory, the next panel is prefetched a line at a time. Products are Numbers and totals are
 * Sums: bytes are multiplied as floats, in which 256 products add up exactly, and totalled as integers.
 *
 * Hooks: load_a(batch, m, k), or without PACK place_a(batch, m, k), its index in A_MEMORY; load_b(batch, n, k) and
 * store(batch, m, n, sum), with LANES along N. */

#define N_VECTORS CEIL_DIV(N, LANES)
#if PACK
#define A_PLACE(i, k) (A_ALONG_K ? (i)*BK + (k) : (k)*BM + (i))
#else
#define A_PLACE(i, k) ((i)*A_STRIDE + (k))
#endif

#if PACK
INLINE void pack_a(PARAMETERS, VectorA *a, int batch, int top, int rows, int k0, int depth) {
  if (A_ALONG_K) {
    NO_UNROLL
    for (int i = 0; i < rows; i++) {
      const int m = WITHIN(top + i, M, M0);
      for (int k = 0; k < CEIL_DIV(depth, A_LANES); k++)
        a[i * (BK / A_LANES) + k] = load_a(ARGUMENTS, batch, m, k0 / A_LANES + k);
    }
  } else {
    NO_UNROLL
    for (int i = 0; i < CEIL_DIV(rows, A_LANES); i++) {
      const int m = LESSER(top / A_LANES + i, CEIL_DIV(M, A_LANES) - 1);
      NO_UNROLL
      for (int k = 0; k < depth; k++) a[k * (BM / A_LANES) + i] = load_a(ARGUMENTS, batch, m, k0 + k);
    }
  }
}
#endif

INLINE const global uchar *panel_of(PARAMETERS, int batch, int n, int k) {
#ifdef PANELS
  return (const global uchar *)PANELS + ((size_t)(batch * CEIL_DIV(N_VECTORS, NV) + n / NV) * K + k) * PANEL_BYTES;
#else
  return 0;
#endif
}

/* Adds `depth` of K to one tile. It is at row i of the packed block, which is row m of A. Indices as wide as
 * a pointer let all its rows share one register. */
INLINE void multiply(PARAMETERS, Sums *sums, const Number *a, const Vector *b, int batch, int i, int m, int n, int k0,
                     int depth, const global uchar *soon) {
  const global Vector *panel = (const global Vector *)panel_of(ARGUMENTS, batch, n, k0);
#if PACK
  const Number *rows = a + A_PLACE(i, 0);
#else
  const global Number *rows = A_MEMORY + place_a(ARGUMENTS, batch, m, k0);
#endif
  Vector c[M0][NV];
  EACH(y, M0) EACH(x, NV) c[y][x] = 0;
  OPEN_UNROLL("unroll 2") for (ptrdiff_t k = 0; k < depth; k++) {
    Vector row[NV];
    if (STREAMS) PREFETCH(soon + k * 64);
    EACH(x, NV) row[x] = PACK_B ? b[k * NV + x] : panel[k * NV + x];
    EACH(y, M0) {
      const Vector factor = rows[A_PLACE((ptrdiff_t)y, k)];
      EACH(x, NV) c[y][x] = factor * row[x] + c[y][x];
    }
  }
  if (k0) {
    EACH(y, M0) EACH(x, NV) sums[y * NV + x] += TO_SUMS(c[y][x]);
  } else {
    EACH(y, M0) EACH(x, NV) sums[y * NV + x] = TO_SUMS(c[y][x]);
  }
}

INLINE void store_tile(PARAMETERS, const Sums *sums, int batch, int m, int first, int n) {
  NO_UNROLL
  for (int y = first; y < M0 && m + y < M; y++) {
    EACH(x, NV) {
      if (N_VECTORS % NV == 0 || n + x < N_VECTORS) store(ARGUMENTS, batch, m + y, n + x, sums[y * NV + x]);
    }
  }
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int down = CEIL_DIV(M, BM), across = CEIL_DIV(N, BLOCK_COLUMNS), batch = index / (down * across);
  /* Blocks that follow one another share the larger factor. */
  const int top = (M > N ? index / across % down : index % down) * BM;
  const int left = (M > N ? index % across : index / down % across) * (BLOCK_COLUMNS / LANES);
  const int rows = CEIL_DIV(LESSER(BM, M - top), M0) * M0, vectors = LESSER(BLOCK_COLUMNS / LANES, N_VECTORS - left);
  VectorA a[A_VECTORS];
  Vector b[B_VECTORS];
  Sums sums[SUM_VECTORS];

  NO_UNROLL
  for (int k0 = 0; k0 < K; k0 += BK) {
    const int depth = K % BK ? LESSER(BK, K - k0) : BK;
#if PACK
    pack_a(ARGUMENTS, a, batch, top, rows, k0, depth);
#endif
    NO_UNROLL
    for (int j = 0; j < vectors; j += NV) {
      const bool last = j + NV >= vectors;
      const global uchar *next = panel_of(ARGUMENTS, batch, last ? left : left + j + NV, last ? k0 + BK : k0);
      NO_UNROLL
      for (int k = 0; PACK_B && k < depth; k++) {
        EACH(x, NV)
        b[k * NV + x] = load_b(ARGUMENTS, batch, WITHIN(left + j + x, N_VECTORS, NV), k0 + k);
      }
      NO_UNROLL
      for (int i = 0; i < rows; i += M0) {
        Sums *own = sums + (BK < K ? j * BM + i * NV : 0);
        const int m = PACK || M < M0 ? top + i : LESSER(top + i, M - M0);
        multiply(ARGUMENTS, own, (const Number *)a, b, batch, i, m, left + j, k0, depth,
                 next + min(i / M0 * BK * 64, BK * (PANEL_BYTES - 64)));
        if (k0 + BK >= K) store_tile(ARGUMENTS, own, batch, m, top + i - m, left + j);
      }
    }
  }
}
