/* C[M x N] = A[M x K] * B[K x N] on a CPU, where each BLOCK of K is bytes times a scale in A, and (fields - zero) times
 * a scale in B. A block's products are summed as integers, by gemm_bytes.cl, and the blocks as floats.
 *
 * One work-item computes BM rows by BLOCK_COLUMNS, as tiles of M0 rows by one panel. The weight lies as for
 * gemm_fields.cl: a panel is PANEL_WORDS rows of NV vectors of WORDS, with fields of BITS that FLIP is xor-ed into. A
 * single row waits for memory, which is faster for several STREAMS than for one, so it has tiles in that many panels.
 *
 * A shift and a mask take a plane out of a word: every PLANES-th field, each in the place of a term. The rows of A are
 * copied first, with their terms in that order. With 4 bits and 4 terms:
 *
 *   a word of B   7 6 5 4 3 2 1 0        its planes, and two words of A   6 4 2 0   7 5 3 1
 *
 * Hooks: load_a(m, k), with 16 lanes along K; load_a_scale(m, block). With LANES along N: load_scale(n, block),
 * load_zero(n, block) and store(batch, m, n, sum). */

#define N_VECTORS CEIL_DIV(N, LANES)
#define BLOCKS (K / BLOCK)
#define FIELDS (32 / BITS)
#define PLANES (FIELDS / TERMS)
#define PLANE_MASK (int)(((1u << BITS) - 1) * (TERMS == 4 ? 0x01010101u : 0x00010001u))
#define BLOCK_LINES CEIL_DIV(BLOCK *BITS / 8 * NV * LANES, 64) /* of the cache, in a panel */
#define NEAR_BYTES 1024                                        /* of a panel, that are on their way */
#define PIECE 16                                               /* of K, that load_a() gives */
#define BLOCK_PIECES (BLOCK / PIECE)

#if TERMS == 4
#define Piece char16
#else
#define Piece short16
#endif

/* Which element of a piece goes to place i. */
#define SOURCE(i) ((i) / FIELDS * FIELDS + (i) % TERMS * PLANES + (i) % FIELDS / TERMS)
#define FOUR_SOURCES(i) SOURCE(i), SOURCE(i + 1), SOURCE(i + 2), SOURCE(i + 3)

/* Copies a row of A to where its tile reads it: each block beside that of the tile's other rows. The sum of a block's
 * bytes is for B's zero point. */
INLINE void pack_row(PARAMETERS, Piece *pieces, float *scales, float *sums, int m) {
  NO_UNROLL
  for (int block = 0; block < BLOCKS; block++) {
    int16 total = 0;
    EACH(i, BLOCK_PIECES) {
      const int16 bytes = load_a(ARGUMENTS, m, block * BLOCK_PIECES + i);
      const Piece piece = __builtin_convertvector(bytes, Piece);
      pieces[block * M0 * BLOCK_PIECES + i] =
          __builtin_shufflevector(piece, piece, FOUR_SOURCES(0), FOUR_SOURCES(4), FOUR_SOURCES(8), FOUR_SOURCES(12));
      total += bytes;
    }
    const int8 eight = total.lo + total.hi;
    const int4 four = eight.lo + eight.hi;
    const int2 two = four.lo + four.hi;
    sums[block * M0] = two.x + two.y;
    scales[block * M0] = load_a_scale(ARGUMENTS, m, block);
  }
}

/* The products of one block of a tile. */
INLINE void multiply_block(Vector *sums, const int *a, const global Vector *b) {
  EACH(i, M0 * NV) sums[i] = 0;
  EACH(word, BLOCK / FIELDS) {
    Vector words[NV];
    EACH(x, NV) words[x] = b[word * NV + x] ^ (int)(FLIP * 0x01010101u);
    EACH(plane, PLANES) EACH(y, M0) EACH(x, NV) {
      const Vector terms = a[y * (BLOCK / TERMS) + word * PLANES + plane];
      sums[y * NV + x] = multiply_add(terms, words[x] >> plane * BITS & PLANE_MASK, sums[y * NV + x]);
    }
  }
}

/* Adds one block to a tile, in the panel that starts at vector n. */
INLINE void add_block(PARAMETERS, Floats *c, const int *a, const float *a_scales, const float *a_sums, int n,
                      ptrdiff_t block) {
  const global Vector *b = (const global Vector *)WORDS + (ptrdiff_t)n * PANEL_WORDS + block * (BLOCK / FIELDS * NV);
  EACH(line, BLOCK_LINES) PREFETCH((const global uchar *)b + line * 64 + NEAR_BYTES);
  Vector sums[M0 * NV];
  multiply_block(sums, a + block * (M0 * BLOCK / TERMS), b);
  EACH(x, NV) {
    const int column = WITHIN(n + x, N_VECTORS, NV);
    const Floats scale = load_scale(ARGUMENTS, column, block), zero = load_zero(ARGUMENTS, column, block);
    EACH(y, M0) {
      const Floats centred = BY_LANES(convert_float)(total_of(sums[y * NV + x])) - zero * a_sums[block * M0 + y];
      c[y * NV + x] += centred * (scale * a_scales[block * M0 + y]);
    }
  }
}

/* A tile at row m in each of STREAMS panels, which start at the vectors n, n + apart, ..., as far as `right`. */
INLINE void multiply(PARAMETERS, const int *a, const float *a_scales, const float *a_sums, int m, int n, int apart,
                     int right) {
  Floats c[STREAMS][M0 * NV];
  EACH(s, STREAMS) EACH(i, M0 * NV) c[s][i] = 0;
  NO_UNROLL
  for (ptrdiff_t block = 0; block < BLOCKS; block++) EACH(s, STREAMS) {
      if (!s || n + s * apart < right) add_block(ARGUMENTS, c[s], a, a_scales, a_sums, n + s * apart, block);
    }
  NO_UNROLL
  for (int s = 0; s < STREAMS && n < right; s++, n += apart) {
    NO_UNROLL
    for (int y = 0; y < M0 && m + y < M; y++) EACH(x, NV) {
        if (N_VECTORS % NV == 0 || n + x < N_VECTORS) store(ARGUMENTS, 0, m + y, n + x, c[s][y * NV + x]);
      }
  }
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int down = CEIL_DIV(M, BM), top = index % down * BM, left = index / down * (BLOCK_COLUMNS / LANES);
  const int rows = CEIL_DIV(LESSER(BM, M - top), M0) * M0, right = LESSER(left + BLOCK_COLUMNS / LANES, N_VECTORS);
  union {
    Piece pieces[BM * K / PIECE];
    int words[BM * K / TERMS];
  } a;
  float scales[BM * BLOCKS], sums[BM * BLOCKS];

  NO_UNROLL
  for (int i = 0; i < rows; i++) {
    const int first = i / M0 * M0 * BLOCKS + i % M0;
    pack_row(ARGUMENTS, a.pieces + first * BLOCK_PIECES, scales + first, sums + first, WITHIN(top + i, M, M0));
  }
  const int apart = CEIL_DIV(right - left, STREAMS * NV) * NV;
  NO_UNROLL
  for (int n = left; n < left + apart; n += NV) {
    NO_UNROLL
    for (int i = 0; i < rows; i += M0)
      multiply(ARGUMENTS, a.words + i * (K / TERMS), scales + i * BLOCKS, sums + i * BLOCKS, top + i, n, apart, right);
  }
}
