/* The algorithm of attention.cl with mma.sync, in halves. A group owns 64 QUERIES; BLOCK of the KEYS, with their
 * values, lie in each of STAGES, of STAGE_BYTES, in local memory. A key is D_PIECES of 16 bytes and a value W_PIECES,
 * and their rows are D_PITCH and W_PITCH bytes apart. The scores leave one product in the registers that the next
 * reads.
 *
 * Hooks that stage 8 halves, zero past DEPTH or WIDTH: load_query(batch, query, column, to), load_key(batch, key,
 * column, to), load_value(batch, key, column, to). online_softmax.cl has the others. */

#define FETCH(load, to, first, rows, total, pieces)                                                                    \
  EACH(i, CEIL_DIV(rows *pieces, THREADS)) {                                                                           \
    const uint v = i * THREADS + THREAD, row = v / pieces, piece = v % pieces;                                         \
    if (rows * pieces % THREADS == 0 || row < rows)                                                                    \
      load(ARGUMENTS, batch, WITHIN(first + row, total, rows), piece, to + (row * (pieces + 1) + piece) * 16);         \
  }

INLINE void fetch_keys(PARAMETERS, local uchar *stage, int batch, int key) {
  FETCH(load_key, stage, key, BLOCK, KEYS, D_PIECES)
  FETCH(load_value, stage + BLOCK * D_PITCH, key, BLOCK, KEYS, W_PIECES)
  END_COPIES();
}

INLINE void multiply_keys(float s[][4], const local uchar *queries, const local uchar *keys) {
  const int lane = THREAD % 32;
  EACH(j, BLOCK / 8) EACH(e, 4) s[j][e] = 0;
  EACH(d, D_PIECES / 2) {
    uint q[4], k[4];
    LOAD_MATRICES("", q, queries + (THREAD / 32 * 16 + lane % 16) * D_PITCH + (2 * d + lane / 16) * 16);
    EACH(j, BLOCK / 16) {
      LOAD_MATRICES("", k, keys + (j * 16 + lane / 16 * 8 + lane % 8) * D_PITCH + (2 * d + lane / 8 % 2) * 16);
      EACH(h, 2) MMA_HALVES(s[2 * j + h], q, k + 2 * h);
    }
  }
}

INLINE void multiply_values(float out[][4], float s[][4], const local uchar *values) {
  const int lane = THREAD % 32;
  EACH(j, BLOCK / 16) {
    uint p[4], v[4];
    pack_weights(p, s, j);
    EACH(w, W_PIECES / 2) {
      LOAD_MATRICES(".trans", v, values + (j * 16 + lane % 16) * W_PITCH + (2 * w + lane / 16) * 16);
      EACH(h, 2) MMA_HALVES(out[2 * w + h], p, v + 2 * h);
    }
  }
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int2 place = place_of_tile(index SIZE_ARGUMENTS);
  const int batch = place.x, top = place.y;
  const int query = top + THREAD / 32 * 16 + THREAD % 32 / 4;
  local uchar *stages = shared + 64 * D_PITCH;
  float out[W_PIECES][4], most[2] = {-FLT_MAX, -FLT_MAX}, totals[2] = {0, 0};
  EACH(j, W_PIECES) EACH(e, 4) out[j][e] = 0;
  FETCH(load_query, shared, top, 64, QUERIES, D_PIECES)
  fetch_keys(ARGUMENTS, stages, batch, 0);

  const int seen = seen_keys(ARGUMENTS, batch, LESSER(top + 64, QUERIES) - 1);
  const int open = open_keys(ARGUMENTS, batch, top);
  NO_UNROLL
  for (int iteration = 0; iteration < CEIL_DIV(seen, BLOCK); iteration++) {
    const local uchar *stage = stages + (iteration & 1) * STAGE_BYTES;
    AWAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if ((iteration + 1) * BLOCK < seen)
      fetch_keys(ARGUMENTS, stages + (~iteration & 1) * STAGE_BYTES, batch, (iteration + 1) * BLOCK);
    if (QUERIES % 64 && top + THREAD / 32 * 16 >= QUERIES) continue;
    float s[BLOCK / 8][4];
    multiply_keys(s, shared, stage);
    weigh(ARGUMENTS, s, out, most, totals, batch, query, iteration * BLOCK, open);
    multiply_values(out, s, stage + BLOCK * D_PITCH);
  }
  store_rows(ARGUMENTS, out, totals, batch, query);
}
