/* The softmax of attention on tensor cores, for attention_tensor.cl and attention_wgmma.cl. A warp has 16 of the
 * QUERIES. A work-item holds two of them, 8 apart, which it shares with three neighbours: of each 8 of a BLOCK of KEYS,
 * and of each of the W_PIECES of the result, it has two columns.
 *
 * Hooks: score(batch, query, key, dot) with one lane, and open_score() for the first open_keys(batch, query);
 * store(batch, query, column, sum) with two lanes along the WIDTH. */

#define QUERY_TILES CEIL_DIV(QUERIES, GROUP_QUERIES)

/* Its place in the batch, and its first query. Under a CAUSAL mask the last queries have most to do. They start first,
 * so that the step ends with short tiles; but in only a part of the BATCH at a time, whose keys the cache can hold. */
INLINE int2 place_of_tile(int tile SIZE_PARAMETERS) {
#if CAUSAL
  const int together = 32, first = tile / (together * QUERY_TILES) * together;
  const int own = tile - first * QUERY_TILES, count = LESSER(BATCH - first, together);
  return (int2)(first + own % count, (QUERY_TILES - 1 - own / count) * GROUP_QUERIES);
#else
  return (int2)(tile / QUERY_TILES, tile % QUERY_TILES * GROUP_QUERIES);
#endif
}

/* Turns dot products into scores. Only a block that is not `open` pays for the mask, and for the keys that it lacks. */
INLINE void score_block(PARAMETERS, float s[][4], int batch, int query, int first, bool open) {
  EACH(h, 2) EACH(j, BLOCK / 8) EACH(e, 2) {
    const int row = WITHIN(query + 8 * h, QUERIES, GROUP_QUERIES), key = first + THREAD % 4 * 2 + j * 8 + e;
    const float dot = s[j][2 * h + e];
    const float value =
        open ? open_score(ARGUMENTS, batch, row, key, dot) : score(ARGUMENTS, batch, row, LESSER(key, KEYS - 1), dot);
    s[j][2 * h + e] = !open && key >= KEYS ? -INFINITY : value;
  }
}

/* Turns the scores of row h into weights, and scales what has been summed so far to match. */
INLINE void weigh_row(float s[][4], float out[][4], float *most, float *total, int h) {
  const float before = *most;
  EACH(j, BLOCK / 8) EACH(e, 2) *most = __builtin_fmaxf(*most, s[j][2 * h + e]);
  EACH(i, 2) *most = __builtin_fmaxf(*most, as_float(exchange(as_uint(*most), 1 << i)));
  const float scale = exp_1(before - *most);
  *total *= scale;
  EACH(j, W_PIECES) EACH(e, 2) out[j][2 * h + e] *= scale;
  EACH(j, BLOCK / 8) EACH(e, 2) *total += s[j][2 * h + e] = exp_1(s[j][2 * h + e] - *most);
}

INLINE void weigh(PARAMETERS, float s[][4], float out[][4], float *most, float *totals, int batch, int query, int first,
                  int open) {
  if ((open == KEYS && KEYS % BLOCK == 0) || first + BLOCK <= open)
    score_block(ARGUMENTS, s, batch, query, first, true);
  else
    score_block(ARGUMENTS, s, batch, query, first, false);
  EACH(h, 2) weigh_row(s, out, most + h, totals + h, h);
}

/* The weights of the j-th 16 keys, as the tensor cores take a left factor from registers. */
INLINE void pack_weights(uint *p, float s[][4], int j) {
  EACH(i, 4) p[i] = pack_halves(s[2 * j + i / 2][i % 2 * 2], s[2 * j + i / 2][i % 2 * 2 + 1]);
}

INLINE void store_rows(PARAMETERS, float out[][4], float *totals, int batch, int query) {
  EACH(h, 2) EACH(i, 2) totals[h] += as_float(exchange(as_uint(totals[h]), 1 << i));
  EACH(h, 2) {
    const float scale = divide_1(1, totals[h]);
    if (QUERIES % GROUP_QUERIES && query + 8 * h >= QUERIES) return;
    EACH(j, W_PIECES) {
      const float2 sum = NAN_IS_0 && !(totals[h] > 0) ? (float2)0 : (float2)(out[j][2 * h], out[j][2 * h + 1]) * scale;
      if (WIDTH == 8 * W_PIECES || j * 8 + THREAD % 4 * 2 < WIDTH)
        store(ARGUMENTS, batch, query + 8 * h, j * 4 + THREAD % 4, sum);
    }
  }
}
