/* softmax(score(Q * K')) * V, with the softmax kept up to date as each BLOCK of the KEYS passes, so that no score
 * reaches memory. A work-item owns QV vectors of QUERIES, so no lane needs another's; K0 keys, or K0 columns of V, are
 * in registers at once. With NAN_IS_0, a row whose softmax is NaN gives zeros.
 *
 * The block's keys and values are first copied side by side: KEY_VECTORS and VALUE_VECTORS of each, to local memory, or
 * by a lone work-item to its own.
 *
 * Hooks with LANES along the queries: load_query(batch, query, column), score(batch, query, key, dot). With KEY_LANES
 * along the DEPTH: load_key(batch, key, column). With VALUE_LANES along the WIDTH: load_value(batch, key, column),
 * store(batch, query, column, sum). With one: seen_keys(batch, query), past which a mask hides all. Where a
 * work-item TURNS_QUERIES, the lanes of load_query() are those of load_key(). */

#if THREADS > 1
#define NEAR local
#else
#define NEAR
#endif

/* Declares an array of Vectors that is also read AS_FLOATS. */
#if LANES > 1
#define RESULT_VECTORS(name, count)                                                                                    \
  union {                                                                                                              \
    Vector vectors[count];                                                                                             \
    float floats[(count)*LANES];                                                                                       \
  } name##_union;                                                                                                      \
  Vector *const name = name##_union.vectors
#define AS_FLOATS(name) name##_union.floats
#else
#define RESULT_VECTORS(name, count) Vector name[count]
#define AS_FLOATS(name) name
#endif

#define VECTORS CEIL_DIV(QUERIES, LANES)
#define PADDED_WIDTH (CEIL_DIV(WIDTH, 16) * 16)

INLINE void copy_block(PARAMETERS, NEAR Key *keys, NEAR Value *values, int batch, int first, int count) {
#if THREADS > 1
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint i = THREAD; i < CEIL_DIV(count, K0) * K0 * KEY_VECTORS; i += THREADS)
    keys[i] = load_key(ARGUMENTS, batch, WITHIN(first + (int)(i / KEY_VECTORS), KEYS, K0), i % KEY_VECTORS);
  for (uint i = THREAD; i < count * VALUE_VECTORS; i += THREADS)
    values[i] = load_value(ARGUMENTS, batch, first + i / VALUE_VECTORS, i % VALUE_VECTORS);
  barrier(CLK_LOCAL_MEM_FENCE);
#else /* a row at a time, so that its address is worked out once */
  NO_UNROLL
  for (int k = 0; k < CEIL_DIV(count, K0) * K0; k++) {
    const int key = WITHIN(first + k, KEYS, K0);
    OPEN_UNROLL("unroll 8")
    for (int i = 0; i < KEY_VECTORS; i++) keys[k * KEY_VECTORS + i] = load_key(ARGUMENTS, batch, key, i);
    OPEN_UNROLL("unroll 8")
    for (int i = 0; i < VALUE_VECTORS; i++) values[k * VALUE_VECTORS + i] = load_value(ARGUMENTS, batch, key, i);
  }
#endif
}

#if TURNS_QUERIES
/* Puts QV vectors of queries side by side, a row for each of their columns. */
INLINE void turn_queries(PARAMETERS, float *q, int batch, int first) {
  NO_UNROLL
  for (int i = 0; i < QV * LANES; i++) {
    NO_UNROLL
    for (int column = 0; column < KEY_VECTORS; column++) {
      const Key piece = load_query(ARGUMENTS, batch, LESSER(first + i, QUERIES - 1), column);
      EACH(lane, KEY_LANES) q[(column * KEY_LANES + lane) * QV * LANES + i] = piece[lane];
    }
  }
}
#endif

/* The scores of K0 keys, which raise `most`. */
INLINE void score_keys(PARAMETERS, Vector *scores, Vector *most, const Vector *q, const NEAR float *keys, int batch,
                       int first, int key) {
  Vector dot[K0][QV];
  EACH(y, K0) EACH(x, QV) dot[y][x] = 0;
  GPU_UNROLL for (int d = 0; d < DEPTH; d++) EACH(y, K0) {
    const Vector factor = keys[y * KEY_VECTORS * KEY_LANES + d];
    EACH(x, QV) dot[y][x] = factor * q[d * QV + x] + dot[y][x];
  }
  EACH(y, K0) EACH(x, QV) scores[y * QV + x] = dot[y][x];
  GPU_UNROLL for (int y = 0; y < K0; y++) EACH(x, QV) {
    const Vector s = score(ARGUMENTS, batch, WITHIN(first + x, VECTORS, THREADS * QV), WITHIN(key + y, KEYS, K0),
                           scores[y * QV + x]);
    scores[y * QV + x] = s;
    most[x] = s > most[x] ? s : most[x];
  }
}

/* Scales K0 columns of the result and adds `count` weighted values to them. */
INLINE void add_values(Vector *out, const Vector *scale, const Vector *weights, const NEAR float *values, int count,
                       int column) {
  Vector sum[K0][QV];
  EACH(y, K0) EACH(x, QV) sum[y][x] = out[y * QV + x] * scale[x];
  GPU_UNROLL for (int k = 0; k < BLOCK; k++) {
    if (k >= count) break;
    EACH(y, K0) {
      const Vector factor = values[k * VALUE_VECTORS * VALUE_LANES + WITHIN(column + y, WIDTH, K0)];
      EACH(x, QV) sum[y][x] = factor * weights[k * QV + x] + sum[y][x];
    }
  }
  EACH(y, K0) EACH(x, QV) out[y * QV + x] = sum[y][x];
}

INLINE void store_rows(PARAMETERS, const float *out, const float *totals, int batch, int first) {
  for (int i = 0; i < QV * LANES && first + i < QUERIES; i++) {
    GPU_UNROLL for (int column = 0; column < VALUE_VECTORS; column++) {
      float sums[VALUE_LANES];
      EACH(lane, VALUE_LANES) sums[lane] = out[(column * VALUE_LANES + lane) * QV * LANES + i];
      const Value sum = (Value)(ELEMENTS(VALUE_LANES, sums));
      store(ARGUMENTS, batch, first + i, column, NAN_IS_0 && !(totals[i] > 0) ? (Value)0 : sum / totals[i]);
    }
  }
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int tiles = CEIL_DIV(VECTORS, THREADS * QV), batch = index / tiles,
            first = (index % tiles * THREADS + THREAD) * QV;

  typedef union {
    Key vectors[BLOCK * KEY_VECTORS];
    float floats[BLOCK * KEY_VECTORS * KEY_LANES];
  } Keys;
  typedef union {
    Value vectors[BLOCK * VALUE_VECTORS];
    float floats[BLOCK * VALUE_VECTORS * VALUE_LANES];
  } Values;
#if THREADS > 1
  local Keys *keys = (local Keys *)shared;
  local Values *values = (local Values *)(keys + 1);
#else
  Keys keys[1];
  Values values[1];
#endif
#if TURNS_QUERIES
  RESULT_VECTORS(q, KEY_VECTORS * KEY_LANES * QV);
  turn_queries(ARGUMENTS, AS_FLOATS(q), batch, first * LANES);
#else
  Vector q[DEPTH * QV];
  GPU_UNROLL for (int i = 0; i < DEPTH * QV; i++) q[i] =
      load_query(ARGUMENTS, batch, WITHIN(first + i % QV, VECTORS, THREADS * QV), i / QV);
#endif
  Vector weights[BLOCK * QV], most[QV];
  RESULT_VECTORS(out, PADDED_WIDTH * QV);
  RESULT_VECTORS(totals, QV);
  GPU_UNROLL for (int i = 0; i < PADDED_WIDTH * QV; i++) out[i] = 0;
  EACH(x, QV) most[x] = -FLT_MAX, totals[x] = 0; /* not -infinity, which a masked score cannot be measured from */

  const int seen = seen_keys(ARGUMENTS, batch, LESSER((index % tiles + 1) * THREADS * QV * LANES, QUERIES) - 1);
  NO_UNROLL
  for (int key = 0; key < seen; key += BLOCK) {
#if CPU /* whose blocks are long, so that much of the last one may be hidden */
    const int count = LESSER(BLOCK, seen - key);
#else
    const int count = KEYS % BLOCK ? LESSER(BLOCK, KEYS - key) : BLOCK;
#endif
    copy_block(ARGUMENTS, keys->vectors, values->vectors, batch, key, count);
    Vector scale[QV];
    EACH(x, QV) scale[x] = most[x];
    GPU_UNROLL for (int k = 0; k < BLOCK; k += K0) {
      if (k < count)
        score_keys(ARGUMENTS, weights + k * QV, most, q, keys->floats + k * KEY_VECTORS * KEY_LANES, batch, first,
                   key + k);
    }
    EACH(x, QV) totals[x] *= scale[x] = EXP(scale[x] - most[x]);
    GPU_UNROLL for (int k = 0; k < BLOCK; k++) {
      if (k >= count) break;
      EACH(x, QV) totals[x] += weights[k * QV + x] = EXP(weights[k * QV + x] - most[x]);
    }
    GPU_UNROLL for (int column = 0; column < WIDTH; column += K0) {
      add_values(out + column * QV, scale, weights, values->floats, count, column);
    }
  }
  store_rows(ARGUMENTS, AS_FLOATS(out), AS_FLOATS(totals), batch, first * LANES);
}
