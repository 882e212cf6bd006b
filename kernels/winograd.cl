/* A 3 x 3 convolution with stride 1 on a CPU, by Winograd's minimal filtering. A patch of PATCH x PATCH results
 * needs SIDE x SIDE products a channel instead of nine a result: inputs and taps are spread to that many points, each
 * point is a matrix product over the CHANNELS, and the sums are gathered back. The points are 0, 1, -1 and infinity for
 * a patch of 2, and 0, 1/2, -1/2, 3/2, -3/2 and infinity for one of 4; all their scales are left to the gathering.
 *
 * One work-item computes BM patches by BN features, BK channels at a time, in tiles of M0 patches by NV vectors. It
 * spreads the taps itself, a row of points and DEPTH channels at a time: that costs less than reading up to four times
 * the weights from memory. PANELS, PANEL_BYTES and STREAMS are as in register_tiles.cl. In private memory, points are
 * INPUT_STEP, TAP_STEP and SUM_STEP vectors apart, and there are sums for KEPT_PANELS panels of features. At ranged
 * sizes a block may have fewer BLOCK_PATCHES than BM.
 *
 * Hooks: load_x(batch, image, y, x, channel) of the padded input, which is zero past its ends, with LANES along the
 * channels; load_b(batch, n, k), where k counts taps and then channels, and store(batch, m, n, sum), along N. */

#define SIDE (PATCH + 2)
#define DOWN CEIL_DIV(HEIGHT, PATCH)
#define ACROSS CEIL_DIV(WIDTH, PATCH)
#define PATCHES (M / (HEIGHT * WIDTH) * DOWN * ACROSS)
#define N_VECTORS CEIL_DIV(N, LANES)

INLINE void spread_inputs(Vector *to, int step, const Vector *d) {
#if PATCH == 2
  to[0] = d[0] - d[2];
  to[step] = d[2] + d[1];
  to[2 * step] = d[2] - d[1];
  to[3 * step] = d[3] - d[1];
#else
  const Vector even_near = d[4] - 2.25f * d[2], odd_near = d[3] - 2.25f * d[1];
  const Vector even_far = d[4] - 0.25f * d[2], odd_far = d[3] - 0.25f * d[1];
  to[0] = 0.5625f * d[0] + (d[4] - 2.5f * d[2]);
  to[step] = even_near + 0.5f * odd_near;
  to[2 * step] = even_near - 0.5f * odd_near;
  to[3 * step] = even_far + 1.5f * odd_far;
  to[4 * step] = even_far - 1.5f * odd_far;
  to[5 * step] = 0.5625f * d[1] + (d[5] - 2.5f * d[3]);
#endif
}

/* What each of three taps adds to a point. */
INLINE float3 tap_shares(int point) {
  const float at = (PATCH == 2 ? 1.0f : point > 2 ? 1.5f : 0.5f) * (point & 1 ? 1 : -1);
  return point == 0 ? (float3)(1, 0, 0) : point == SIDE - 1 ? (float3)(0, 0, 1) : (float3)(1, at, at * at);
}

INLINE void spread_taps(Vector *to, int step, const Vector *g) {
  to[0] = g[0];
  EACH(pair, PATCH / 2) {
    const float3 share = tap_shares(2 * pair + 1);
    const Vector even = g[0] + share.z * g[2];
    to[(2 * pair + 1) * step] = even + share.y * g[1];
    to[(2 * pair + 2) * step] = even - share.y * g[1];
  }
  to[(SIDE - 1) * step] = g[2];
}

INLINE void gather_sums(Vector *to, int to_step, const Vector *s, int step) {
  const Vector even = s[step] + s[2 * step], odd = s[step] - s[2 * step];
#if PATCH == 2
  to[0] = s[0] + 0.5f * even;
  to[to_step] = s[3 * step] + 0.5f * odd;
#else
  const Vector even_far = s[3 * step] + s[4 * step], odd_far = s[3 * step] - s[4 * step];
  to[0] = (16.0f * s[0] + even_far) * (1.0f / 9) - even;
  to[to_step] = odd_far * (1.0f / 6) - 0.5f * odd;
  to[2 * to_step] = 0.25f * (even_far - even);
  to[3 * to_step] = 0.375f * odd_far + (s[5 * step] - 0.125f * odd);
#endif
}

/* A patch's image, and its first row and column. */
INLINE int3 place_of(int patch SIZE_PARAMETERS) {
  return (int3)((uint)patch / (DOWN * ACROSS), (uint)patch / ACROSS % DOWN * PATCH, (uint)patch % ACROSS * PATCH);
}

INLINE void spread_patch(PARAMETERS, Vector *to, int batch, int3 place, int channel) {
  Vector columns[SIDE * SIDE];
  NO_UNROLL
  for (int y = 0; y < SIDE; y++) {
    Vector row[SIDE];
    EACH(x, SIDE) row[x] = load_x(ARGUMENTS, batch, place.s0, place.s1 + y, place.s2 + x, channel);
    spread_inputs(columns + y, SIDE, row);
  }
  NO_UNROLL
  for (int x = 0; x < SIDE; x++) spread_inputs(to + x * INPUT_STEP, SIDE * INPUT_STEP, columns + x * SIDE);
}

INLINE void spread_weights(PARAMETERS, Vector *to, int batch, int n, int channel, int depth, int y) {
  const float3 share = tap_shares(y);
  NO_UNROLL
  for (int k = 0; k < depth; k++) {
    EACH(v, NV) {
      Vector row[3];
      EACH(x, 3)
      row[x] = share.x * load_b(ARGUMENTS, batch, n + v, x * CHANNELS + channel + k) +
               share.y * load_b(ARGUMENTS, batch, n + v, (3 + x) * CHANNELS + channel + k) +
               share.z * load_b(ARGUMENTS, batch, n + v, (6 + x) * CHANNELS + channel + k);
      spread_taps(to + k * NV + v, TAP_STEP, row);
    }
  }
}

INLINE void multiply(Vector *sums, const float *a, const Vector *b, int depth, bool first, const global uchar *soon) {
  Vector c[M0 * NV];
  EACH(i, M0 * NV) c[i] = 0;
  if (!first) EACH(i, M0 * NV) c[i] = sums[i];
  NO_UNROLL
  for (ptrdiff_t k = 0; k < depth; k++) {
    if (STREAMS) PREFETCH(soon + k * 64);
    EACH(y, M0) EACH(x, NV) c[y * NV + x] = a[y * DEPTH + k] * b[k * NV + x] + c[y * NV + x];
  }
  EACH(i, M0 * NV) sums[i] = c[i];
}

/* The `turn`-th run of DEPTH cache lines in the nine taps of a panel. */
INLINE const global uchar *piece_of(PARAMETERS, int batch, int n, int channel, int turn) {
  const int runs = CEIL_DIV(PANEL_BYTES, 64), tap = min(turn / runs, 8);
  const size_t k = (size_t)(batch * CEIL_DIV(N_VECTORS, NV) + n / NV) * K + tap * CHANNELS + channel;
  return (const global uchar *)PANELS + k * PANEL_BYTES + turn % runs * DEPTH * 64;
}

/* Adds the block of channels from k0 to a panel of features, while it fetches the taps that come next. */
INLINE void multiply_panel(PARAMETERS, Vector *sums, const float *inputs, int batch, int rows, int n, int k0,
                           int next_n, int next_k0) {
  const int end = LESSER(k0 + BK, CHANNELS);
  Vector taps[SIDE * TAP_STEP];
  NO_UNROLL
  for (int k = k0; k < end; k += DEPTH) {
    const int depth = CHANNELS % DEPTH ? LESSER(DEPTH, end - k) : DEPTH;
    const bool last = k + DEPTH >= end;
    int turn = 0;
    NO_UNROLL
    for (int y = 0; y < SIDE; y++) {
      spread_weights(ARGUMENTS, taps, batch, n, k, depth, y);
      NO_UNROLL
      for (int x = 0; x < SIDE; x++) {
        const float *a = inputs + (y * SIDE + x) * INPUT_STEP * LANES + (k - k0) * BM;
        NO_UNROLL
        for (int i = 0; i < rows; i += M0)
          multiply(sums + (y * SIDE + x) * SUM_STEP + i * NV, a + i * DEPTH, taps + x * TAP_STEP, depth, !k,
                   piece_of(ARGUMENTS, batch, last ? next_n : n, last ? next_k0 : k + DEPTH, turn++));
      }
    }
  }
}

INLINE Vector convolve_plainly(PARAMETERS, int batch, int image, int y, int x, int n) {
  Vector sum = 0;
  NO_UNROLL
  for (int k = 0; k < K; k++) {
    const int tap = k / CHANNELS, channel = k % CHANNELS, lane = channel % LANES;
    Vector input = load_x(ARGUMENTS, batch, image, y + tap / 3, x + tap % 3, channel / LANES);
    sum += input[lane] * load_b(ARGUMENTS, batch, n, k);
  }
  return sum;
}

/* An infinity or a NaN spoils all of its patch, which is then computed the plain way. */
INLINE void store_patch(PARAMETERS, const Vector *sums, int batch, int3 place, int n) {
  Vector rows[PATCH * SIDE], results[PATCH * PATCH], zeros = 0;
  NO_UNROLL
  for (int x = 0; x < SIDE; x++) gather_sums(rows + x, SIDE, sums + x * SUM_STEP, SIDE * SUM_STEP);
  NO_UNROLL
  for (int y = 0; y < PATCH; y++) {
    gather_sums(results + y * PATCH, 1, rows + y * SIDE, 1);
    EACH(x, PATCH) zeros += 0 * results[y * PATCH + x];
  }
  const bool spoilt = any(zeros != 0);
  NO_UNROLL
  for (int i = 0; i < PATCH * PATCH; i++) {
    const int y = place.s1 + i / PATCH, x = place.s2 + i % PATCH;
    if ((HEIGHT % PATCH && y >= HEIGHT) || (WIDTH % PATCH && x >= WIDTH)) continue;
    store(ARGUMENTS, batch, (place.s0 * HEIGHT + y) * WIDTH + x, n,
          spoilt ? convolve_plainly(ARGUMENTS, batch, place.s0, y, x, n) : results[i]);
  }
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int down = CEIL_DIV(PATCHES, BLOCK_PATCHES), across = CEIL_DIV(N, BN), batch = index / (down * across);
  const int top = index % down * BLOCK_PATCHES, left = index / down % across * (BN / LANES);
  const int patches = LESSER(BLOCK_PATCHES, PATCHES - top), rows = CEIL_DIV(patches, M0) * M0;
  const int vectors = LESSER(BN / LANES, N_VECTORS - left);
  union {
    Vector vectors[SIDE * SIDE * INPUT_STEP];
    float floats[SIDE * SIDE * INPUT_STEP * LANES];
  } inputs;
  Vector sums[SIDE * SIDE * SUM_STEP * KEPT_PANELS];

  NO_UNROLL
  for (int k0 = 0; k0 < CHANNELS; k0 += BK) {
    NO_UNROLL
    for (int i = 0; i < rows; i++) {
      const int3 place = place_of(LESSER(top + i, PATCHES - 1) SIZE_ARGUMENTS);
      NO_UNROLL
      for (int k = 0; k < LESSER(BK, CHANNELS - k0); k += LANES)
        spread_patch(ARGUMENTS, inputs.vectors + ((k / DEPTH * BM + i) * DEPTH + k % DEPTH) / LANES, batch, place,
                     (k0 + k) / LANES);
    }
    NO_UNROLL
    for (int j = 0; j < vectors; j += NV) {
      Vector *own = sums + (BK < CHANNELS ? j / NV * SIDE * SIDE * SUM_STEP : 0);
      const bool last = j + NV >= vectors;
      multiply_panel(ARGUMENTS, own, inputs.floats, batch, rows, left + j, k0, last ? left : left + j + NV,
                     last ? k0 + BK : k0);
      NO_UNROLL
      for (int i = 0; k0 + BK >= CHANNELS && i < patches * NV; i++)
        if (N_VECTORS % NV == 0 || j + i % NV < vectors)
          store_patch(ARGUMENTS, own + i, batch, place_of(top + i / NV SIZE_ARGUMENTS), left + j + i % NV);
    }
  }
}
