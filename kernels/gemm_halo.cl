/* A convolution to a few features with mma.sync. The other GEMMs fetch the input again for each tap, which so few
 * features do not repay. Here a group fetches the stretch of it that its rows need (step/halo.h), and each tap is an
 * offset into that.
 *
 * A warp has ROWS rows of GROUPS of the BATCHES. Of the DEPTH channels, CHANNELS are in local memory at a time, in
 * pieces of 8: first the weights, WEIGHT_PITCH bytes for each feature, and from WEIGHT_BYTES on the stretch, with PITCH
 * bytes for each place. The sums then pass through there too, in rows of SUM_PITCH, to be stored in their order.
 *
 * Hooks: place_of(m), offset_of(tap); load_a(batch, place, channel, to) and load_b(batch, n, k, to) stage one piece;
 * store(batch, m, n, sum) has LANES along N. */

#define BM (THREADS / 32 * ROWS)
#define BANDS (ROWS / 16)
#define OCTETS CEIL_DIV(N, 8) /* of one batch's columns */
#define SUMS (BANDS * GROUPS * OCTETS * 4)
#define PIECES (CHANNELS / 8)
#define TERMS (TAPS * PIECES) /* pieces of K */

#define LOAD_TWO_MATRICES(r, from)                                                                                     \
  ASM("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"                                                       \
      : "=r"((r)[0]), "=r"((r)[1])                                                                                     \
      : "r"(local_address(from))                                                                                       \
      : "memory")
#define WARP_BARRIER() ASM("bar.warp.sync -1;" ::: "memory")

INLINE void fetch(PARAMETERS, local uchar *shared, int batch, int first, int places, int first_piece) {
  _Pragma("unroll 4") for (uint i = THREAD; i < places * GROUPS * PIECES; i += THREADS) {
    const int place = i / (GROUPS * PIECES), piece = i % (GROUPS * PIECES);
    load_a(ARGUMENTS, batch + piece / PIECES, first + place, first_piece + piece % PIECES,
           shared + WEIGHT_BYTES + place * PITCH + piece * 16);
  }
  _Pragma("unroll 4") for (uint i = THREAD; i < GROUPS * N * TERMS; i += THREADS) {
    const int group = i / (N * TERMS), n = i / TERMS % N, term = i % TERMS;
    load_b(ARGUMENTS, batch + group, n, term / PIECES * (DEPTH / 8) + first_piece + term % PIECES,
           shared + (group * OCTETS * 8 + n) * WEIGHT_PITCH + term * 16);
  }
  END_COPIES();
  AWAIT_COPIES(0);
}

/* An instruction takes two terms, or a last one alone. The columns past N get whatever local memory held, and are never
 * stored. */
INLINE void multiply_terms(PARAMETERS, float *sums, const local uchar *shared, const int *row_bytes, uint first,
                           bool alone) {
  const int lane = THREAD % 32;
  const uint term = first + (alone ? 0 : lane / 16);
  const local uchar *a = shared + offset_of(ARGUMENTS, term / PIECES) * PITCH + term % PIECES * 16;
  const local uchar *b = shared + lane % 8 * WEIGHT_PITCH + (first + (alone ? 0 : lane / 8 % 2)) * 16;
  EACH(group, GROUPS) {
    uint rows[BANDS][4], columns[2];
    EACH(i, BANDS) {
      LOAD_MATRICES("", rows[i], a + row_bytes[i] + group * PIECES * 16);
      if (alone) rows[i][2] = rows[i][3] = 0;
    }
    EACH(j, OCTETS) {
      LOAD_TWO_MATRICES(columns, b + (group * OCTETS + j) * 8 * WEIGHT_PITCH);
      if (alone) columns[1] = 0;
      EACH(i, BANDS) MMA_HALVES(sums + ((i * GROUPS + group) * OCTETS + j) * 4, rows[i], columns);
    }
  }
}

/* Unrolled in full, its loads would all come first, and take the registers of a core's other groups. */
INLINE void multiply(PARAMETERS, float *sums, const local uchar *shared, const int *row_bytes) {
#if SUMS > 32
  NO_UNROLL
#else
  _Pragma("unroll 2")
#endif
  for (uint term = 0; term + 1 < TERMS; term += 2) multiply_terms(ARGUMENTS, sums, shared, row_bytes, term, false);
  if (TERMS % 2) multiply_terms(ARGUMENTS, sums, shared, row_bytes, TERMS - 1, true);
}

/* Rows past M are copies of the last, and are stored as it is. */
INLINE void store_band(PARAMETERS, const float *sums, local float *band, int batch, int top) {
  const int lane = THREAD % 32, across = N / LANES, count = 16 * GROUPS * across;
  EACH(j, GROUPS * OCTETS) EACH(h, 2) {
    *(local float2 *)(band + (h * 8 + lane / 4) * SUM_PITCH + j * 8 + lane % 4 * 2) =
        (float2)(sums[j * 4 + h * 2], sums[j * 4 + h * 2 + 1]);
  }
  WARP_BARRIER();
  EACH(i, CEIL_DIV(count, 32)) {
    const uint item = WITHIN(i * 32 + lane, count, 32);
    const int row = item / (GROUPS * across), group = item / across % GROUPS, n = item % across;
    const local float *from = band + row * SUM_PITCH + group * OCTETS * 8 + n * LANES;
    store(ARGUMENTS, batch + group, WITHIN(top + row, M, BM), n, *(const local Sum *)from);
  }
  WARP_BARRIER();
}

INLINE void tile(PARAMETERS, uint index, local uchar *shared) {
  const int batch = index % (BATCHES / GROUPS) * GROUPS, top = index / (BATCHES / GROUPS) * BM;
  const int first = place_of(ARGUMENTS, top), last = place_of(ARGUMENTS, WITHIN(top + BM - 1, M, BM));
  const int warp = THREAD / 32, own_top = top + warp * ROWS;
  int row_bytes[BANDS];
  EACH(i, BANDS) {
    const int place = place_of(ARGUMENTS, WITHIN(own_top + i * 16 + THREAD % 16, M, BM));
    row_bytes[i] = WEIGHT_BYTES + (place - first) * PITCH;
  }
  float sums[SUMS];
  EACH(i, SUMS) sums[i] = 0;

  NO_UNROLL
  for (int piece = 0; piece < DEPTH / 8; piece += PIECES) {
    fetch(ARGUMENTS, shared, batch, first, last + offset_of(ARGUMENTS, TAPS - 1) + 1 - first, piece);
    barrier(CLK_LOCAL_MEM_FENCE);
    multiply(ARGUMENTS, sums, shared, row_bytes);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  EACH(i, BANDS) {
    store_band(ARGUMENTS, sums + i * GROUPS * OCTETS * 4, (local float *)shared + warp * 16 * SUM_PITCH, batch,
               own_top + i * 16);
  }
}
