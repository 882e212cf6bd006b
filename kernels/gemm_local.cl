/* C[M x N] = A[M x K] * B[K x N] on a GPU: a group computes a block of BM x BN, and a work-item M0 x N0 of it, in
 * squares of 4 spread over the block so that neighbours read neighbouring vectors. In each of the ITERATIONS, BK of K
 * lie in local memory, each in VECTORS_A_K, while the next are fetched; SPLIT groups share K.
 *
 * Hooks, all with 4 lanes: load_a(batch, m, k) and load_b(batch, n, k), along K where A_ALONG_K or B_ALONG_K says so,
 * and zero past K; store(batch, m, n, sum), along N.
 *
 * For bytes an element is a word with four of K, as in products.cl. */

#ifdef DOT
#define DEPTH_UNROLL _Pragma("unroll 2") /* without the instruction, more would take a driver minutes to compile */
#define TAKE(load, along_k, i, k)                                                                                      \
  words_of(along_k, load(ARGUMENTS, batch, i, 4 * (k)), load(ARGUMENTS, batch, i, 4 * (k) + 1),                        \
           load(ARGUMENTS, batch, i, 4 * (k) + 2), load(ARGUMENTS, batch, i, 4 * (k) + 3))

INLINE int4 words_of(bool along_k, int4 a, int4 b, int4 c, int4 d) {
  if (along_k) return (int4)(pack_bytes(a), pack_bytes(b), pack_bytes(c), pack_bytes(d));
  return pack_columns(a, b, c, d);
}
#else
#define DEPTH_UNROLL UNROLL
#define TAKE(load, along_k, i, k) load(ARGUMENTS, batch, i, k)
#endif

#define SHARE(size) CEIL_DIV((size)*BK / 4, THREADS)

/* Fetches this work-item's vectors of a block that starts at `first` of `total` and is `size` wide. */
#define FETCH(fetched, load, along_k, first, size, total, k0)                                                          \
  EACH(i, SHARE(size)) {                                                                                               \
    const int v = WITHIN(i * THREADS + THREAD, size * BK / 4, THREADS);                                                \
    fetched[i] = along_k ? TAKE(load, true, WITHIN(first + v / (BK / 4), total, size), (k0) / 4 + v % (BK / 4))        \
                         : TAKE(load, false, WITHIN(first / 4 + v % (size / 4), CEIL_DIV(total, 4), size / 4),         \
                                (k0) + v / (size / 4));                                                                \
  }

INLINE void put(local Vector *block, int size, bool along_k, int v, Vector x) {
  if (size * BK / 4 % THREADS && v >= size * BK / 4) return;
  if (along_k) {
    local Number *to = (local Number *)block + v % (BK / 4) * 4 * (size + 4) + v / (BK / 4);
    LANES_OF(Number, 4, lanes, x);
    EACH(lane, 4) to[lane * (size + 4)] = lanes[lane];
  } else {
    block[v / (size / 4) * (size / 4 + 1) + v % (size / 4)] = x;
  }
}

INLINE void multiply(Vector *sums, const local Vector *a, const local Vector *b) {
  DEPTH_UNROLL
  for (int k = 0; k < BK; k++) {
    Vector column[M0 / 4], row[N0 / 4];
    EACH(y, M0 / 4) column[y] = a[k * (BM / 4 + 1) + y * (BM / M0)];
    EACH(x, N0 / 4) row[x] = b[k * (BN / 4 + 1) + x * (BN / N0)];
    EACH(y, M0) {
      LANES_OF(Number, 4, factors, column[y / 4]);
      EACH(x, N0 / 4) sums[y * (N0 / 4) + x] = multiply_add(factors[y % 4], row[x], sums[y * (N0 / 4) + x]);
    }
  }
}

INLINE void store_inside(PARAMETERS, int batch, int m, int n, Vector sum) {
  if ((M % BM == 0 || m < M) && (N % BN == 0 || n < CEIL_DIV(N, 4))) store(ARGUMENTS, batch, m, n, sum);
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int down = CEIL_DIV(M, BM), across = CEIL_DIV(N, BN), block = index / SPLIT, part = index % SPLIT;
  const int batch = block / (down * across), top = block / across % down * BM, left = block % across * BN;
  const int x0 = THREAD % (BN / N0), y0 = THREAD / (BN / N0), k0 = part * ITERATIONS * BK;
  IN_REGISTERS(Vector, sums, COUNT);
  Vector next_a[SHARE(BM)], next_b[SHARE(BN)];
  EACH(i, COUNT) sums[i] = 0;

  FETCH(next_a, load_a, A_ALONG_K, top, BM, M, k0)
  FETCH(next_b, load_b, B_ALONG_K, left, BN, N, k0)
  NO_UNROLL
  for (int iteration = 0; iteration < ITERATIONS; iteration++) {
    local Vector *a = (local Vector *)shared + (iteration & 1) * BK * VECTORS_A_K, *b = a + BK * (BM / 4 + 1);
    EACH(i, SHARE(BM)) put(a, BM, A_ALONG_K, i * THREADS + THREAD, next_a[i]);
    EACH(i, SHARE(BN)) put(b, BN, B_ALONG_K, i * THREADS + THREAD, next_b[i]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (iteration + 1 < ITERATIONS) {
      FETCH(next_a, load_a, A_ALONG_K, top, BM, M, k0 + (iteration + 1) * BK)
      FETCH(next_b, load_b, B_ALONG_K, left, BN, N, k0 + (iteration + 1) * BK)
    }
    multiply(sums, a + y0, b + x0);
  }

  if (!gather_parts(ARGUMENTS, sums, block, part)) return;
  EACH_ROW(y, EACH_VECTOR(x, store_inside(ARGUMENTS, batch, top + (y / 4 * (BM / M0) + y0) * 4 + y % 4,
                                          left / 4 + x * (BN / N0) + x0, sums[y * (N0 / 4) + x])))
}
