/* Products of M rows with the N rows of each of some WEIGHTS, and STATISTICS of those M rows alone.
 *
 * A weight moves in pieces of 16 bytes, which hold TERMS numbers, or fields of so many BITS. A team of SPLIT work-items
 * shares a row, and goes along it in CHUNKS of TURNS pieces each. For a chunk, a work-item keeps the factor's terms in
 * registers, and takes BLOCKS of N0 rows. It copies its own pieces into a ring of STAGES blocks in local memory, so it
 * needs no barrier for them, and the ring fills while a chain still waits for the factor. Each of a team's PARTS, its
 * sub-groups, leaves its sums behind the ring.
 *
 * Hooks: factor(m, vector) and statistic##s(m, vector) with LANES along K, zero past it, and prefetch_factor();
 * stream##w(n, piece, to); for fields scale##w(n, piece), zero##w(n, piece) and prefetch##w(n, piece);
 * load_operands(m, n AND_OPERANDS) and store(m, n AND_RESULTS AND_OPERANDS). */

#define TEAMS (THREADS / SPLIT)
#define PART_ITEMS (SPLIT / PARTS)
#define TILE_ROWS (BLOCKS * TEAMS * N0)
#define STAGE_PIECES (N0 * TURNS * WEIGHTS)
#define VECTORS (TERMS / LANES) /* of a piece */
#define CHUNK_VECTORS (TURNS * SPLIT * VECTORS)

INLINE int row_in_tile(int block, int i) { return (block * TEAMS + THREAD / SPLIT) * N0 + i; }
INLINE int weight_row(int index, int block, int i) {
  return WITHIN(index * TILE_ROWS + row_in_tile(block, i), N, TILE_ROWS);
}
INLINE int piece_of(int chunk, int turn) { return (chunk * TURNS + turn) * SPLIT + THREAD % SPLIT; }

INLINE local uint4 *in_ring(local uchar *shared, uint stage, int i, int turn, int weight) {
  return (local uint4 *)shared + (stage % STAGES * STAGE_PIECES + (i * TURNS + turn) * WEIGHTS + weight) * THREADS +
         THREAD;
}

/* A chunk of the factor, in fours. A row has one four of each piece, and one more to spare the banks. */
#define FACTOR_ROW (TURNS * SPLIT + 1)
INLINE local float4 *in_factor(local uchar *shared, int m, int piece, int four) {
  return (local float4 *)shared + STAGES * STAGE_PIECES * THREADS + (m * TERMS / 4 + four) * FACTOR_ROW + piece;
}

/* What each sub-group has of a statistic, and then each of the PARTS of a product. */
INLINE local float *parts_of_total(local uchar *shared, int s, int m) {
  return (local float *)in_factor(shared, SHARED_FACTOR ? M : 0, 0, 0) + (s * M + m) * SUBGROUPS_A_TILE;
}
INLINE local float *parts_of(local uchar *shared, int row, int w, int m) {
  return parts_of_total(shared, STATISTICS, 0) + ((row * WEIGHTS + w) * M + m) * PARTS;
}

#if BITS
#define FETCH(w)                                                                                                       \
  stream##w(ARGUMENTS, n, piece, (local uchar *)in_ring(shared, stage, i, turn, w));                                   \
  prefetch##w(ARGUMENTS, n, piece);
#else
#define FETCH(w) stream##w(ARGUMENTS, n, piece, (local uchar *)in_ring(shared, stage, i, turn, w));
#endif

INLINE void fetch(PARAMETERS, int index, uint stage, local uchar *shared) {
  if (stage < CHUNKS * BLOCKS) {
    EACH(i, N0) EACH(turn, TURNS) {
      const int n = weight_row(index, stage % BLOCKS, i), piece = piece_of(stage / BLOCKS, turn);
      EACH_WEIGHT(FETCH)
    }
  }
  END_COPIES();
}

#ifdef NEXT_WEIGHT
/* While it waits, asks the second cache for this tile's share of the last PIECES_AHEAD of a later step's weight. */
INLINE void read_ahead(PARAMETERS, Gate gate, int index) {
  AWAIT_COPIES(0);
  NO_UNROLL
  for (int piece = index; piece < PIECES_AHEAD && !is_open(gate); piece += CEIL_DIV(N, TILE_ROWS)) {
    const size_t byte = (size_t)(NEXT_PIECES - 1 - piece) * NEXT_PIECE_BYTES;
    if (THREAD == 32) prefetch_bytes((const global uchar *)NEXT_WEIGHT + byte, NEXT_PIECE_BYTES);
  }
}
#endif

/* A full queue to memory would hold up the steps that this one waits for. So until they are done, it has only one
 * stage on its way. */
INLINE void begin(PARAMETERS, Gate gate, int index, local uchar *shared) {
  NO_UNROLL
  for (int vector = THREAD; vector < CHUNKS * CHUNK_VECTORS; vector += THREADS) prefetch_factor(ARGUMENTS, 0, vector);
  bool open = false;
  NO_UNROLL
  for (uint stage = 0; stage < STAGES; stage++) {
    if (stage && !open) open = is_open(gate);
    if (!open) AWAIT_COPIES(0);
    fetch(ARGUMENTS, index, stage, shared);
  }
#ifdef NEXT_WEIGHT
  if (gate.count && !open) read_ahead(ARGUMENTS, gate, index);
#endif
}

/* ---- A piece's numbers ---- */

#define WORD_TERMS (TERMS / 4)

#if SUBNORMAL
/* A field that is left in its place among a word's low 24 bits is already a float: its value times 2^(place - 149).
 * That spares a conversion. The factor's terms make up for the places, and for enough of the rest that no product of
 * numbers in the range of halves is too small. */
#define PLACE(term) ((term) % WORD_TERMS * BITS % 24)
#define TERM_SCALE(term) (0x1p80f / (1 << PLACE(term)))
#define SUM_SCALE 0x1p69f
#define FIELD(word, term)                                                                                              \
  as_float(((term) % WORD_TERMS * BITS < 24 ? word : top_byte(word)) & ((1 << BITS) - 1) << PLACE(term))
#else
#define TERM_SCALE(term) 1.0f
#define SUM_SCALE 1.0f
#define FIELD(word, term) (float)(word >> (term) % WORD_TERMS * BITS & ((1 << BITS) - 1))
#endif

INLINE float number_in(uint4 piece, int term) {
  const uint words[] = {piece.x, piece.y, piece.z, piece.w}, word = words[term / WORD_TERMS];
#if BITS
  return FIELD(word, term);
#elif TERMS == 8
  return term % 2 ? unpack_halves(word).y : unpack_halves(word).x;
#else
  return as_float(word);
#endif
}

/* ---- Sums ---- */

/* What a work-item holds of one of the M rows, for one turn. */
#define HELD(held, m, turn) (held + ((m)*TURNS + (turn)) * (TERMS + 1))
#define HELD_TOTAL TERMS /* the sum of the terms, which a zero point multiplies */

INLINE float add_lanes(Vector vector) {
  LANES_OF(float, LANES, lanes, vector);
  float sum = lanes[0];
  EACH(lane, LANES - 1) sum += lanes[lane + 1];
  return sum;
}

#define ADD_STATISTIC(s) totals[s * M + m] += add_lanes(statistic##s(ARGUMENTS, m, vector));

INLINE Vector load_factor(PARAMETERS, float *totals, int m, int vector) {
  EACH_STATISTIC(ADD_STATISTIC)
  return factor(ARGUMENTS, m, vector);
}

#if SHARED_FACTOR
/* All groups read the factor at the same moment, from the same few lines of the cache. So each reads it only once. */
INLINE void hold_factor(PARAMETERS, float *held, float *totals, int chunk, local uchar *shared) {
  if (chunk) barrier(CLK_LOCAL_MEM_FENCE);
  EACH(m, M) EACH(i, CEIL_DIV(CHUNK_VECTORS, THREADS)) {
    const int vector = i * THREADS + THREAD;
    if (vector >= CHUNK_VECTORS) break;
    const Vector loaded = load_factor(ARGUMENTS, totals, m, chunk * CHUNK_VECTORS + vector);
    LANES_OF(float, LANES, lanes, loaded);
    EACH(j, LANES / 4)
    *in_factor(shared, m, vector / VECTORS, vector % VECTORS * (LANES / 4) + j) = (float4)(ELEMENTS(4, lanes + 4 * j));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(m, M) EACH(turn, TURNS) {
    float *terms = HELD(held, m, turn);
    terms[HELD_TOTAL] = 0;
    EACH(four, TERMS / 4) {
      const float4 loaded = *in_factor(shared, m, piece_of(0, turn), four);
      LANES_OF(float, 4, lanes, loaded);
      EACH(lane, 4) terms[4 * four + lane] = lanes[lane] * TERM_SCALE(4 * four + lane);
      terms[HELD_TOTAL] += loaded.x + loaded.y + (loaded.z + loaded.w);
    }
  }
}
#else
INLINE void hold_factor(PARAMETERS, float *held, float *totals, int chunk, local uchar *shared) {
  EACH(m, M) EACH(turn, TURNS) {
    const Vector loaded = load_factor(ARGUMENTS, totals, m, piece_of(chunk, turn));
    LANES_OF(float, LANES, lanes, loaded);
    EACH(lane, LANES) HELD(held, m, turn)[lane] = lanes[lane];
  }
}
#endif

/* Two sums a piece, so that a work-item's instructions need not wait for one another. */
INLINE float dot_piece(uint4 piece, const float *terms) {
  float sums[2] = {0, 0};
  EACH(term, TERMS) sums[term % 2] += number_in(piece, term) * terms[term];
  return sums[0] + sums[1];
}

#if BITS
#define MULTIPLY(w)                                                                                                    \
  {                                                                                                                    \
    const uint4 piece = *in_ring(shared, stage, i, turn, w) ^ FLIP##w * 0x01010101u;                                   \
    const int n = weight_row(index, block, i), place = piece_of(chunk, turn);                                          \
    const float scale = scale##w(ARGUMENTS, n, place), zero = zero##w(ARGUMENTS, n, place);                            \
    EACH(m, M) {                                                                                                       \
      const float *terms = HELD(held, m, turn);                                                                        \
      sums[i][w][m] += scale * (dot_piece(piece, terms) * SUM_SCALE - zero * terms[HELD_TOTAL]);                       \
    }                                                                                                                  \
  }
#else
#define MULTIPLY(w)                                                                                                    \
  {                                                                                                                    \
    const uint4 piece = *in_ring(shared, stage, i, turn, w);                                                           \
    EACH(m, M) sums[i][w][m] += dot_piece(piece, HELD(held, m, turn));                                                 \
  }
#endif

INLINE float add_among(float sum, int items) {
  UNROLL
  for (int distance = items / 2; distance; distance /= 2) sum += as_float(exchange(as_uint(sum), distance));
  return sum;
}

INLINE void add_block(PARAMETERS, int index, int chunk, int block, const float *held, local uchar *shared) {
  const uint stage = chunk * BLOCKS + block;
  float sums[N0][WEIGHTS][M] = {0};
  AWAIT_COPIES(STAGES - 1);
  EACH(i, N0) {
    EACH(turn, TURNS) { EACH_WEIGHT(MULTIPLY); }
  }
  EACH(i, N0) EACH(w, WEIGHTS) EACH(m, M) sums[i][w][m] = add_among(sums[i][w][m], PART_ITEMS);
  fetch(ARGUMENTS, index, stage + STAGES, shared);
  if (THREAD % PART_ITEMS) return;
  EACH(i, N0) EACH(w, WEIGHTS) EACH(m, M) {
    local float *part = parts_of(shared, row_in_tile(block, i), w, m) + THREAD % SPLIT / PART_ITEMS;
    *part = chunk ? *part + sums[i][w][m] : sums[i][w][m];
  }
}

INLINE float add_parts(const local float *parts, int count) {
  float sum = parts[0];
  EACH(part, count - 1) sum += parts[part + 1];
  return sum;
}

/* A tile's results are numbered by M, then by row. What their epilogue reads is loaded apart, so that it can be early.
 */
#define RESULTS (M * TILE_ROWS)

INLINE void load_for_result(PARAMETERS, int index, uint result, float *operands) {
  const int m = LESSER(result / TILE_ROWS, M - 1), n = LESSER(index * TILE_ROWS + result % TILE_ROWS, N - 1);
  load_operands(ARGUMENTS, m, n AND_OPERANDS);
}

INLINE void store_result(PARAMETERS, int index, uint result, float *operands, local uchar *shared) {
  const int m = result / TILE_ROWS, row = result % TILE_ROWS, n = index * TILE_ROWS + row;
  if (result >= RESULTS || n >= N) return;
  float products[WEIGHTS], totals[STATISTICS + 1];
  EACH(w, WEIGHTS) products[w] = add_parts(parts_of(shared, row, w, m), PARTS);
  EACH(s, STATISTICS) totals[s] = add_parts(parts_of_total(shared, s, m), SUBGROUPS_A_TILE);
  store(ARGUMENTS, m, n AND_RESULTS AND_OPERANDS);
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  float held[M * TURNS * (TERMS + 1)], totals[STATISTICS * M + 1] = {0}, operands[OPERANDS + 1];
  load_for_result(ARGUMENTS, index, THREAD, operands);
  NO_UNROLL
  for (int chunk = 0; chunk < CHUNKS; chunk++) {
    hold_factor(ARGUMENTS, held, totals, chunk, shared);
    NO_UNROLL
    for (int block = 0; block < BLOCKS; block++) add_block(ARGUMENTS, index, chunk, block, held, shared);
  }
  EACH(s, STATISTICS) EACH(m, M) {
    const int items = THREADS / SUBGROUPS_A_TILE;
    const float total = add_among(totals[s * M + m], items);
    if (THREAD % items == 0) parts_of_total(shared, s, m)[THREAD / items] = total;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  store_result(ARGUMENTS, index, THREAD, operands, shared);
  NO_UNROLL
  for (uint result = THREAD + THREADS; result < RESULTS; result += THREADS) {
    load_for_result(ARGUMENTS, index, result, operands);
    store_result(ARGUMENTS, index, result, operands, shared);
  }
}
