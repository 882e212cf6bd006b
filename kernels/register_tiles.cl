/* C[M x N] = A[M x K] * B[K x N] on a CPU: one work-item computes a block of BM x BN, as tiles of M0 rows by NV
 * vectors that stay in registers while BK of K pass. No local memory, no barriers. At ranged sizes a block
 * may be smaller, BLOCK_ROWS x BLOCK_COLUMNS, and its last few rows go in tiles of SHORT_M0. K counts Words. The
 * template before this one has multiply_add(), and read_panel() or, where a word of B has several FIELDS, load_field().
 *
 * With PACK the block of A is first copied to private memory, in vectors of A_LANES that run along K, or without
 * A_ALONG_K along M. Otherwise it is read from A_MEMORY. Either its rows are A_STRIDE apart there, and the last tile
 * overlaps the one before it; or they are runs of RUN words, such as the channels at each tap of a convolution, and the
 * block starts with a TABLE of where those lie. A tile SKIPS_PADDING that is zeros, if that is worth a test.
 *
 * PACK_B copies each panel of B likewise. A weight lies in PANELS already, of PANEL_BYTES for each k; where it STREAMS
 * from memory, the next panel is prefetched a line at a time. A lone tile only waits for memory, which is
 * faster for several streams than for one, and for the CPU's own prefetching; so it reads PARTS of its panel in turn.
 *
 * Hooks: load_a(batch, m, k), or without PACK place_a(batch, m, run), an index into A_MEMORY or -1 for A_PADDING;
 * load_b(batch, n, k) and store(batch, m, n, sum), with LANES along N; but where the block TURNS_C, those of store()
 * run along M. With PREFETCH_A and PREFETCH_C, prefetch_a() and prefetch_c() take the indices of load_a() and store().
 */

#define N_VECTORS CEIL_DIV(N, LANES)
#define LINE_WORDS 16                   /* in a line of the cache */
#define TABLE_ROW CEIL_DIV(BM, A_LANES) /* vectors */
#define PARTS 4
#define MOST_SHORT_ROWS ((M0 - 1) / SHORT_M0 * SHORT_M0) /* for more, one whole tile is no taller */
#define EACH_TILE_ROW(y) EACH(y, M0) if (y < height)
#if TABLE
#define PIECE LESSER(RUN, BK) /* of K, in which each row of A is consecutive */
#else
#define PIECE BK
#endif
#ifndef WORDS_OF_A
#define WORDS_OF_A(x) (x)
#endif

#if PACK
INLINE void ready_a(PARAMETERS, VectorA *a, int batch, int top, int rows, int k0, int depth) {
  if (A_ALONG_K) {
    NO_UNROLL
    for (int i = 0; i < rows; i++) {
      const int m = WITHIN(top + i, M, M0);
      for (int k = 0; k < CEIL_DIV(depth, A_LANES); k++)
        a[i * (BK / A_LANES) + k] = WORDS_OF_A(load_a(ARGUMENTS, batch, m, k0 / A_LANES + k));
    }
  } else {
    NO_UNROLL
    for (int i = 0; i < CEIL_DIV(rows, A_LANES); i++) {
      const int m = LESSER(top / A_LANES + i, CEIL_DIV(M, A_LANES) - 1);
      NO_UNROLL
      for (int k = 0; k < depth; k++) a[k * (BM / A_LANES) + i] = WORDS_OF_A(load_a(ARGUMENTS, batch, m, k0 + k));
    }
  }
}
#else
INLINE void ready_a(PARAMETERS, VectorA *table, int batch, int top, int rows, int k0, int depth) {
#if TABLE
  NO_UNROLL
  for (int i = 0; i < CEIL_DIV(rows, A_LANES); i++) {
    NO_UNROLL
    for (int piece = 0; piece < depth / PIECE; piece++)
      table[piece * TABLE_ROW + i] = place_a(ARGUMENTS, batch, LESSER(top + i * A_LANES, M - 1), k0 / RUN + piece);
  }
#endif
}

/* Whether a piece lies in the padding for all the rows of a tile, as most do under a wide dilation. */
INLINE bool is_all_zeros(const Entry *table, int i, int height, int piece) {
#if SKIPS_PADDING
  int places = -1;
  EACH_TILE_ROW(y) places &= (table + piece * TABLE_ROW * A_LANES)[i + y];
  return places < 0;
#else
  return false;
#endif
}

/* Where a piece of row y of a tile starts. The tile is at row i of the block, which is row m of A. */
INLINE const global Word *row_of(PARAMETERS, const Entry *table, int batch, int i, int m, int y, int k0, int piece) {
#if TABLE
  const int place = (table + piece * TABLE_ROW * A_LANES)[i + y];
#ifdef A_PADDING
  return place < 0 ? (const global Word *)A_PADDING : (const global Word *)(A_MEMORY + place) + k0 % RUN;
#else
  return (const global Word *)(A_MEMORY + place) + k0 % RUN;
#endif
#else
  return (const global Word *)(A_MEMORY + place_a(ARGUMENTS, batch, m, 0) + (ptrdiff_t)y * A_STRIDE) + k0;
#endif
}
#endif

INLINE void ready_b(PARAMETERS, Vector *b, int batch, int n, int k0, int depth) {
#if PACK_B && FIELDS > 1
  NO_UNROLL
  for (int word = 0; word < depth / FIELDS; word++) EACH(x, NV) EACH(field, FIELDS) {
      b[(word * FIELDS + field) * NV + x] = load_field(ARGUMENTS, n, x, k0 / FIELDS + word, field);
    }
#elif PACK_B
  NO_UNROLL
  for (int k = 0; k < depth; k++) EACH(x, NV) {
      b[k * NV + x] = load_b(ARGUMENTS, batch, WITHIN(n + x, N_VECTORS, NV), k0 + k);
    }
#endif
}

INLINE const global uchar *panel_of(PARAMETERS, int batch, int n, int k) {
#ifdef PANELS
  return (const global uchar *)PANELS + ((size_t)(batch * CEIL_DIV(N_VECTORS, NV) + n / NV) * K + k) * PANEL_BYTES;
#else
  return 0;
#endif
}

/* At word k of the block, which is word j of its piece. */
#if PACK
#define A_WORD(y) (a + (A_ALONG_K ? i * BK : i))[A_ALONG_K ? (y)*BK + k : k * BM + (y)]
#else
#define A_WORD(y) rows[y][j]
#endif
#define ADD_PRODUCTS(c) EACH_TILE_ROW(y) EACH(x, NV) c[y][x] = multiply_add((Vector)(A_WORD(y)), row[x], c[y][x])

/* Adds `depth` of K to one tile, and meanwhile prefetches from `soon`, its share of the next panel. Indices as wide as
 * a pointer let evenly spaced rows share one register. */
INLINE void multiply(PARAMETERS, Sums *sums, const Entry *a, const Vector *b, int batch, int i, int height, int m,
                     int n, int k0, int depth, const global uchar *soon) {
  const global uchar *panel = panel_of(ARGUMENTS, batch, n, k0);
  Vector c[M0][NV];
  EACH(y, M0) EACH(x, NV) c[y][x] = 0;
  NO_UNROLL
  for (ptrdiff_t piece = 0; piece < (TABLE ? depth / PIECE : 1); piece++) {
#if !PACK
    typedef Word __attribute__((aligned(1))) LooseWord; /* rows of bytes may start anywhere */
    const global LooseWord *rows[M0];
    if (is_all_zeros(a, i, height, piece)) continue;
    EACH_TILE_ROW(y) rows[y] = row_of(ARGUMENTS, a, batch, i, m, y, k0, piece);
#endif
#if FIELDS > 1 && !PACK_B
    Vector odd[M0][NV]; /* A tile of few rows has too few sums to hide their latency, so odd fields have their own. */
    EACH(y, M0) EACH(x, NV) odd[y][x] = 0;
    NO_UNROLL
    for (ptrdiff_t word = 0; word < depth / FIELDS; word++) EACH(field, FIELDS) {
        const ptrdiff_t j = word * FIELDS + field, k = j;
        Vector row[NV];
        EACH(x, NV) row[x] = load_field(ARGUMENTS, n, x, k0 / FIELDS + word, field);
        if (field % 2) {
          ADD_PRODUCTS(odd);
        } else {
          ADD_PRODUCTS(c);
        }
      }
    EACH(y, M0) EACH(x, NV) c[y][x] += odd[y][x];
#elif STREAMS && BM <= M0 && !TABLE && !PACK_B
    const ptrdiff_t part = CEIL_DIV(depth, PARTS);
    NO_UNROLL
    for (ptrdiff_t first = 0; first < part; first++) EACH(p, PARTS) {
        const ptrdiff_t j = first + p * part, k = j;
        if ((BK % PARTS || K % PARTS) && k >= depth) break;
        Vector row[NV];
        EACH(x, NV) row[x] = read_panel(panel, k * NV + x);
        ADD_PRODUCTS(c);
      }
#else
#if TABLE && PIECE < 8
    UNROLL
#else
    OPEN_UNROLL("unroll 2")
#endif
    for (ptrdiff_t j = 0; j < (TABLE ? PIECE : depth); j++) {
      const ptrdiff_t k = piece * PIECE + j;
      Vector row[NV];
      if (STREAMS && BM > M0 && height == M0) PREFETCH(soon + k * 64);
      if (STREAMS && height < M0) EACH(line, PANEL_BYTES / 64) PREFETCH(soon + k * PANEL_BYTES + line * 64);
#if PACK_B
      EACH(x, NV) row[x] = b[k * NV + x];
#else
      EACH(x, NV) row[x] = read_panel(panel, k * NV + x);
#endif
      ADD_PRODUCTS(c);
    }
#endif
  }
  if (k0) {
    EACH_TILE_ROW(y) EACH(x, NV) sums[y * NV + x] += TO_SUMS(c[y][x]);
  } else {
    EACH_TILE_ROW(y) EACH(x, NV) sums[y * NV + x] = TO_SUMS(c[y][x]);
  }
}

/* What the epilogue of a tile will read and write arrives while the tile is multiplied. */
INLINE void prefetch_tile(PARAMETERS, int batch, int height, int m, int n) {
#if PREFETCH_C
  NO_UNROLL
  for (int y = 0; y < height; y++) {
    EACH(x, NV) {
      if (x * LANES % LINE_WORDS == 0) prefetch_c(ARGUMENTS, batch, LESSER(m + y, M - 1), WITHIN(n + x, N_VECTORS, NV));
    }
  }
#endif
}

/* So do the same rows of the block that is packed next: further along K, or else further down. */
INLINE void prefetch_rows(PARAMETERS, int batch, int m, int k0) {
#if PREFETCH_A
  if (k0 + BK >= K) m += BLOCK_ROWS;
  const int first = k0 + BK >= K ? 0 : k0 + BK;
  NO_UNROLL
  for (int y = 0; y < M0 && m + y < M; y++) {
    NO_UNROLL
    for (int k = first; k < LESSER(first + BK, K); k += LINE_WORDS) prefetch_a(ARGUMENTS, batch, m + y, k / A_LANES);
  }
#endif
}

/* And where A_STREAMS from memory in place, the next tile's rows. The last run of a window is the newest. */
INLINE void prefetch_in_place(PARAMETERS, const Entry *table, int batch, int i, int m, int k0, int depth) {
#if A_STREAMS
  NO_UNROLL
  for (int y = 0; y < M0; y++) {
    const global Word *row = row_of(ARGUMENTS, table, batch, i, m, y, k0, TABLE ? depth / PIECE - 1 : 0);
    EACH(line, CEIL_DIV(PIECE, LINE_WORDS)) PREFETCH(row + line * LINE_WORDS);
  }
#endif
}

/* Stores a tile, less its rows before `first`, which overlap the tile before it. A block that TURNS_C stores later, and
 * here only moves the other rows up to their places. */
INLINE void finish_tile(PARAMETERS, Sums *sums, int batch, int height, int m, int first, int n) {
  NO_UNROLL
  for (int y = first; y < height && m + y < M && (first || !TURNS_C); y++) EACH(x, NV) {
#if TURNS_C
      sums[(y - first) * NV + x] = sums[y * NV + x];
#else
      if (N_VECTORS % NV == 0 || n + x < N_VECTORS) store(ARGUMENTS, batch, m + y, n + x, sums[y * NV + x]);
#endif
    }
}

/* All the rows of a block in one panel, as vectors along M. Rows past M hold anything. */
INLINE void store_turned(PARAMETERS, const Sum *sums, int batch, int top, int n) {
#if TURNS_C
  NO_UNROLL
  for (int x = 0; x < LESSER(NV * LANES, N - n * LANES); x++) {
    NO_UNROLL
    for (int y = 0; y < LESSER(BLOCK_ROWS, M - top); y += LANES) {
      const Sum *column = sums + y * NV * LANES + x;
      store(ARGUMENTS, batch, (top + y) / LANES, n * LANES + x, (Sums)(SPACED_LANES(LANES, column, NV * LANES)));
    }
  }
#endif
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int down = CEIL_DIV(M, BLOCK_ROWS), across = CEIL_DIV(N, BLOCK_COLUMNS);
  /* Blocks that follow one another share the larger factor. So do a convolution's GROUPS, which lie side by side. */
  const int batch = GROUPS > 1 ? index / across % GROUPS : index / (down * across);
  if (GROUPS > 1) index = index / (across * GROUPS) * across + index % across;
  const int top = (M > N ? index / across % down : index % down) * BLOCK_ROWS;
  const int left = (M > N ? index % across : index / down % across) * (BLOCK_COLUMNS / LANES);
  const int real_rows = LESSER(BLOCK_ROWS, M - top), vectors = LESSER(BLOCK_COLUMNS / LANES, N_VECTORS - left);
  const int short_rows = SHORT_M0 < M0 && real_rows % M0 <= MOST_SHORT_ROWS ? real_rows % M0 : 0;
  const int tall_rows = CEIL_DIV(real_rows - short_rows, M0) * M0;
  const int rows = tall_rows + CEIL_DIV(short_rows, SHORT_M0) * SHORT_M0;
  union {
    VectorA vectors[A_VECTORS];
    Entry entries[A_VECTORS * A_LANES];
  } a;
  Vector b[B_VECTORS];
  union {
    Sums vectors[SUM_VECTORS];
    Sum each[SUM_VECTORS * LANES];
  } sums;

  NO_UNROLL
  for (int k0 = 0; k0 < K; k0 += BK) {
    const int depth = K % BK ? LESSER(BK, K - k0) : BK;
    ready_a(ARGUMENTS, a.vectors, batch, top, rows, k0, depth);
    NO_UNROLL
    for (int j = 0; j < vectors; j += NV) {
      const bool last = j + NV >= vectors;
      const global uchar *next = panel_of(ARGUMENTS, batch, last ? left : left + j + NV, last ? k0 + BK : k0);
      const int panel_sums = BK < K ? j * BM : 0;
      ready_b(ARGUMENTS, b, batch, left + j, k0, depth);
      NO_UNROLL
      for (int i = 0, height; i < rows; i += height) {
        height = i < tall_rows ? M0 : SHORT_M0;
        const int m = PACK || TABLE || M < height ? top + i : LESSER(top + i, M - height);
        Sums *own = sums.vectors + panel_sums + (BK < K || TURNS_C ? i * NV : 0);
        if (k0 + BK >= K) prefetch_tile(ARGUMENTS, batch, height, m, left + j);
        if (last) prefetch_rows(ARGUMENTS, batch, m, k0);
        if (j == 0 && i + M0 < tall_rows)
          prefetch_in_place(ARGUMENTS, a.entries, batch, i + M0, LESSER(m + M0, M - M0), k0, depth);
        if (height == M0)
          multiply(ARGUMENTS, own, a.entries, b, batch, i, M0, m, left + j, k0, depth,
                   next + min(i / M0 * BK * 64, BK * (PANEL_BYTES - 64)));
        else
          multiply(ARGUMENTS, own, a.entries, b, batch, i, SHORT_M0, m, left + j, k0, depth, next);
        if (k0 + BK >= K) finish_tile(ARGUMENTS, own, batch, height, m, top + i - m, left + j);
      }
      if (k0 + BK >= K) store_turned(ARGUMENTS, sums.each + panel_sums * LANES, batch, top, left + j);
    }
  }
}
