/* The algorithm of attention.cl on tensor cores, in halves. A group owns 64 QUERIES and a warp 16; BLOCK of the KEYS,
 * with their values, lie in each of STAGES in local memory. The scores leave one product in the registers that the next
 * reads. A work-item holds two rows, which it shares with three neighbours. A key is D_PIECES of 16 bytes and a value
 * W_PIECES; their rows are D_PITCH and W_PITCH bytes apart, and a stage has STAGE_BYTES.
 *
 * Hooks that stage 8 halves, zero past DEPTH or WIDTH: load_query(batch, query, column, to), load_key(batch, key,
 * column, to), load_value(batch, key, column, to). With one lane: score(batch, query, key, dot). With two, along the
 * WIDTH of V: store(batch, query, column, sum). */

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

/* Turns the dot products of row h into weights, and scales what has been summed so far to match. */
INLINE void weigh(PARAMETERS, float s[][4], float out[][4], float *most, float *total, int h, int batch, int query,
                  int first) {
  const float before = *most;
  EACH(j, BLOCK / 8) EACH(e, 2) {
    const int key = first + j * 8 + THREAD % 4 * 2 + e;
    const float x = score(ARGUMENTS, batch, query, WITHIN(key, KEYS, BLOCK), s[j][2 * h + e]);
    s[j][2 * h + e] = KEYS % BLOCK && key >= KEYS ? -INFINITY : x;
    *most = __builtin_fmaxf(*most, s[j][2 * h + e]);
  }
  EACH(i, 2) *most = __builtin_fmaxf(*most, as_float(exchange(as_uint(*most), 1 << i)));
  const float scale = exp_1(before - *most);
  *total *= scale;
  EACH(j, W_PIECES) EACH(e, 2) out[j][2 * h + e] *= scale;
  EACH(j, BLOCK / 8) EACH(e, 2) *total += s[j][2 * h + e] = exp_1(s[j][2 * h + e] - *most);
}

INLINE void multiply_values(float out[][4], float s[][4], const local uchar *values) {
  const int lane = THREAD % 32;
  EACH(j, BLOCK / 16) {
    uint p[4], v[4];
    EACH(i, 4) p[i] = pack_halves(s[2 * j + i / 2][i % 2 * 2], s[2 * j + i / 2][i % 2 * 2 + 1]);
    EACH(w, W_PIECES / 2) {
      LOAD_MATRICES(".trans", v, values + (j * 16 + lane % 16) * W_PITCH + (2 * w + lane / 16) * 16);
      EACH(h, 2) MMA_HALVES(out[2 * w + h], p, v + 2 * h);
    }
  }
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int batch = index / CEIL_DIV(QUERIES, 64), top = index % CEIL_DIV(QUERIES, 64) * 64;
  const int query = top + THREAD / 32 * 16 + THREAD % 32 / 4;
  local uchar *stages = shared + 64 * D_PITCH;
  float out[W_PIECES][4], most[2] = {-FLT_MAX, -FLT_MAX}, totals[2] = {0, 0};
  EACH(j, W_PIECES) EACH(e, 4) out[j][e] = 0;
  FETCH(load_query, shared, top, 64, QUERIES, D_PIECES)
  fetch_keys(ARGUMENTS, stages, batch, 0);

  NO_UNROLL
  for (int iteration = 0; iteration < CEIL_DIV(KEYS, BLOCK); iteration++) {
    const local uchar *stage = stages + (iteration & 1) * STAGE_BYTES;
    AWAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if ((iteration + 1) * BLOCK < KEYS)
      fetch_keys(ARGUMENTS, stages + (~iteration & 1) * STAGE_BYTES, batch, (iteration + 1) * BLOCK);
    if (QUERIES % 64 && top + THREAD / 32 * 16 >= QUERIES) continue;
    float s[BLOCK / 8][4];
    multiply_keys(s, shared, stage);
    EACH(h, 2)
    weigh(ARGUMENTS, s, out, most + h, totals + h, h, batch, WITHIN(query + 8 * h, QUERIES, 64), iteration * BLOCK);
    multiply_values(out, s, stage + BLOCK * D_PITCH);
  }

  EACH(h, 2) EACH(i, 2) totals[h] += as_float(exchange(as_uint(totals[h]), 1 << i));
  EACH(h, 2) {
    const float scale = divide_1(1, totals[h]);
    if (QUERIES % 64 && query + 8 * h >= QUERIES) return;
    EACH(j, W_PIECES) {
      const float2 sum = NAN_IS_0 && !(totals[h] > 0) ? (float2)0 : (float2)(out[j][2 * h], out[j][2 * h + 1]) * scale;
      if (WIDTH % 16 == 0 || j * 8 + THREAD % 4 * 2 < WIDTH)
        store(ARGUMENTS, batch, query + 8 * h, j * 4 + THREAD % 4, sum);
    }
  }
}
