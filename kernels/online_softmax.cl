/* The softmax of attention on tensor cores, for attention_tensor.cl and attention_wgmma.cl. A warp has 16 of the
 * QUERIES. A work-item holds two of them, 8 apart, which it shares with three neighbours: of each 8 of a BLOCK of KEYS,
 * and of each of the W_PIECES of the result, it has two columns.
 *
 * Hooks: score(batch, query, key, dot) with one lane, and store(batch, query, column, sum) with two along the WIDTH. */

/* Turns the dot products of row h into weights, and scales what has been summed so far to match. */
INLINE void weigh_row(PARAMETERS, float s[][4], float out[][4], float *most, float *total, int h, int batch, int query,
                      int first) {
  const int own = first + THREAD % 4 * 2;
  EACH(j, BLOCK / 8) EACH(e, 2) {
    s[j][2 * h + e] = score(ARGUMENTS, batch, query, WITHIN(own + j * 8 + e, KEYS, BLOCK), s[j][2 * h + e]);
  }
  if (KEYS % BLOCK && first + BLOCK > KEYS) {
    EACH(j, BLOCK / 8) EACH(e, 2) {
      if (j * 8 + THREAD % 4 * 2 + e >= KEYS % BLOCK) s[j][2 * h + e] = -INFINITY;
    }
  }
  const float before = *most;
  EACH(j, BLOCK / 8) EACH(e, 2) *most = __builtin_fmaxf(*most, s[j][2 * h + e]);
  EACH(i, 2) *most = __builtin_fmaxf(*most, as_float(exchange(as_uint(*most), 1 << i)));
  const float scale = exp_1(before - *most);
  *total *= scale;
  EACH(j, W_PIECES) EACH(e, 2) out[j][2 * h + e] *= scale;
  EACH(j, BLOCK / 8) EACH(e, 2) *total += s[j][2 * h + e] = exp_1(s[j][2 * h + e] - *most);
}

INLINE void weigh(PARAMETERS, float s[][4], float out[][4], float *most, float *totals, int batch, int query,
                  int first) {
  EACH(h, 2) {
    const int row = WITHIN(query + 8 * h, QUERIES, GROUP_QUERIES);
    weigh_row(ARGUMENTS, s, out, most + h, totals + h, h, batch, row, first);
  }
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
