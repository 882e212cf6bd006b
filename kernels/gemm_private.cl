/* C[M x N] = A[M x K] * B[K x N] on a GPU, with no local memory and no barrier: a work-item keeps M0 x N0 sums in its
 * registers, and reads K0 terms at a time through the cache. A group computes a block of BM x BN.
 *
 * K is TAPS runs of RUN terms. For bytes a term is a word of four, as in products.cl.
 *
 * With A_IN_PLACE, place_a(batch, m, tap) tells where a run lies in A_MEMORY, so a window's addresses are worked out
 * once a tap; see family/in_place.h. Else there is one run, and load_a(batch, m, k) gives K0 terms of it, zero past K.
 *
 * With B_IN_PLACE, B_MEMORY has B_ROWS rows for each of the batch, of B_ROW vectors each; with IMAGE, the step's image
 * has them as texels. Else load_b(batch, n, k) gives those vectors. A_HALF and B_HALF tell of halves in place.
 *
 * With HALVES, the products of K0 terms are added up as halves, and those partial sums as floats.
 *
 * The last hook is store(batch, m, n, sum). It and load_b have 4 lanes along N. */

#if HALVES && defined(cl_khr_fp16) && !defined(NO_HALF_MATH)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define IN_HALVES 1
#else
#define IN_HALVES 0
#endif

#define UNSEEN_0 ((int)get_group_id(1)) /* which no compiler knows; a launch has one axis */

/* TERMS(type) is K0 of that type side by side. Some compilers keep a vector in memory unless its lanes are reached by
 * name. */
#define JOINED(name, count) name##count
#define WIDE(name, count) JOINED(name, count)
#if K0 == 1
#define TERMS(type) type
#define EACH_TERM(X, terms) X(0, terms)
#else
#define TERMS(type) WIDE(type, K0)
#define EACH_TERM(X, terms) WIDE(TERMS_, K0)(X, terms)
#endif
#define TERMS_2(X, terms) X(0, terms.s0) X(1, terms.s1)
#define TERMS_4(X, terms) TERMS_2(X, terms) X(2, terms.s2) X(3, terms.s3)
#define TERMS_8(X, terms) TERMS_4(X, terms) X(4, terms.s4) X(5, terms.s5) X(6, terms.s6) X(7, terms.s7)

#ifdef DOT
#define FETCH_A(m, k) (int)pack_bytes(load_a(ARGUMENTS, batch, m, k))
#define FETCH_B(n, k)                                                                                                  \
  pack_columns(load_b(ARGUMENTS, batch, n, 4 * (k)), load_b(ARGUMENTS, batch, n, 4 * (k) + 1),                         \
               load_b(ARGUMENTS, batch, n, 4 * (k) + 2), load_b(ARGUMENTS, batch, n, 4 * (k) + 3))
#else
#define FETCH_A(m, k) load_a(ARGUMENTS, batch, m, (k) / K0)
#define FETCH_B(n, k) load_b(ARGUMENTS, batch, n, k)
#endif

/* A Row is where a work-item finds the next terms of one row of A, and READ_A gives them. */
#if !A_IN_PLACE
#define Row int
#define READ_A(row) FETCH_A(row, k)
#elif !A_HALF
#define Row const global Number *
#define READ_A(row) (*(const global TERMS(Number) *)row)
#elif K0 == 1
#define Row const global half *
#define READ_A(row) vload_half(0, row)
#else
#define Row const global half *
#define READ_A(row) TERMS(vloada_half)(0, row)
#endif

INLINE Row find_row(PARAMETERS, int batch, int m, int tap) {
#if A_IN_PLACE
  const int place = place_a(ARGUMENTS, batch, m, tap);
#ifdef A_PADDING
  if (place < 0) return (Row)A_PADDING;
#endif
  return (Row)(A_MEMORY + place);
#else
  return m;
#endif
}

/* A Cursor is at its first vector in a row of B, and READ_B gives the one `down` rows and `x` vectors on. */
#define B_OFFSET(down, x) ((down)*B_ROW + WITHIN(left + (x), CEIL_DIV(N, 4), N0 / 4) - left)
#define B_START (batch * B_ROWS * B_ROW + left)
#if !B_IN_PLACE
#define Cursor int
#define FIRST_CURSOR 0
#define CURSOR_STEP 1
#define READ_B(cursor, down, x) FETCH_B(WITHIN(left + (x), CEIL_DIV(N, 4), N0 / 4), cursor + (down))
#elif IMAGE
#define Cursor int
#define FIRST_CURSOR (first_texel + B_START)
#define CURSOR_STEP B_ROW
#ifdef DOT
#define READ_B(cursor, down, x) as_int4(read_imageui(image, cursor + B_OFFSET(down, x)))
#else
#define READ_B(cursor, down, x) read_imagef(image, cursor + B_OFFSET(down, x))
#endif
#define READ_HALF_B(cursor, down, x) read_imageh(image, cursor + B_OFFSET(down, x))
#elif B_HALF
#define Cursor const global ushort4 *
#define FIRST_CURSOR ((Cursor)B_MEMORY + B_START)
#define CURSOR_STEP B_ROW
#define READ_B(cursor, down, x) vloada_half4(0, (const global half *)(cursor + B_OFFSET(down, x)))
#define READ_HALF_B(cursor, down, x) as_half4(cursor[B_OFFSET(down, x)])
#else
#define Cursor const global Vector *
#define FIRST_CURSOR ((Cursor)B_MEMORY + B_START)
#define CURSOR_STEP B_ROW
#define READ_B(cursor, down, x) cursor[B_OFFSET(down, x)]
#endif

#if IN_HALVES
/* A half that overflows leaves an infinity or a NaN in its float sum, unless the device rounds towards 0. */
INLINE bool overflow_shows(void) {
  const half large = (half)(256 + UNSEEN_0);
  return as_ushort((half)(large * large)) == 0x7c00;
}

/* A float's magnitude as an integer, in which an infinity and a NaN are the greatest. */
INLINE uint4 magnitude(float4 x) { return as_uint4(x) & 0x7fffffff; }

/* Small products lose their digits as halves. The largest of some sums is about the root of K times their usual
 * product, which should be a few times the least normal half, 2^-14. */
INLINE bool halves_sufficed(uint4 magnitudes) {
  const uint largest = max(max(magnitudes.x, magnitudes.y), max(magnitudes.z, magnitudes.w));
  return overflow_shows() && largest < as_uint(INFINITY) && as_float(largest) >= 0x1p-12f * ROOT_OF_K;
}
#endif

/* Mesa unrolls a short loop whatever it is told, and then spills, unless it cannot see the end. */
#define ROLLED(i, end, step)                                                                                           \
  NO_UNROLL                                                                                                            \
  for (int i = 0; i < end + (end > step ? UNSEEN_0 : 0); i += step)

/* The parts of tile()'s inner loop. `term` is number j of a turn's, in row y of A. */
#define EACH_SUM EACH(y, M0) EACH(x, N0 / 4)
#define EACH_TURN(terms) ROLLED(k, RUN, terms)
#define ADD_TERM(j, term)                                                                                              \
  {                                                                                                                    \
    Vector b[N0 / 4];                                                                                                  \
    EACH_VECTOR(x, b[x] = READ_B(cursor, j, x))                                                                        \
    EACH(x, N0 / 4) EACH(y, M0) sums[y][x] = multiply_add(term, b[x], sums[y][x]);                                     \
  }
#define ADD_HALF_TERM(j, term)                                                                                         \
  EACH(x, N0 / 4) {                                                                                                    \
    const half4 b = READ_HALF_B(cursor, j, x);                                                                         \
    EACH(y, M0) partials[y][x] = j ? term * b + partials[y][x] : term * b;                                             \
  }
#define ADVANCE(terms)                                                                                                 \
  cursor += terms * CURSOR_STEP;                                                                                       \
  if (A_IN_PLACE) EACH(y, M0) rows[y] += terms;

INLINE void store_inside(PARAMETERS, int batch, int m, int n, Vector sum) {
  if ((M % M0 == 0 || m < M) && (N % N0 == 0 || n < CEIL_DIV(N, 4))) store(ARGUMENTS, batch, m, n, sum);
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  /* These are unsigned, which makes their divisions short. */
  const uint block = index, down = CEIL_DIV(M, BM), across = CEIL_DIV(N, BN), item = THREAD;
  const int batch = block / (down * across), top = block / across % down * BM + item / (BN / N0) * M0;
  const int left = block % across * (BN / 4) + item % (BN / N0) * (N0 / 4); /* in vectors */
  if ((M % BM && top >= M) || (N % BN && left >= CEIL_DIV(N, 4))) return;

  Vector sums[M0][N0 / 4];
#if IN_HALVES
  /* A work-item whose sums were beyond halves starts again, in floats. */
  NO_UNROLL
  for (bool in_halves = true;; in_halves = false)
#endif
  {
    EACH_SUM sums[y][x] = 0;
    Cursor cursor = FIRST_CURSOR;
    ROLLED(tap, TAPS, 1) {
      Row rows[M0];
      const int first = top + UNSEEN_0; /* or the rows' numbers would be held until the stores */
      EACH_ROW(y, rows[y] = find_row(ARGUMENTS, batch, WITHIN(first + y, M, M0), tap))
#if IN_HALVES
      if (in_halves) {
        EACH_TURN(K0) {
          TERMS(half) a[M0];
          half4 partials[M0][N0 / 4];
          EACH(y, M0) a[y] = *(const global TERMS(half) *)rows[y];
          EACH_TERM(ADD_HALF_TERM, a[y])
          EACH_SUM sums[y][x] += convert_float4(partials[y][x]);
          ADVANCE(K0)
        }
      } else { /* a term at a time, so that this rare case does not set the count of registers */
        EACH_TURN(1) {
          ADD_TERM(0, vload_half(0, rows[y]))
          ADVANCE(1)
        }
      }
#else
      EACH_TURN(K0) {
        TERMS(Number) a[M0];
        EACH_ROW(y, a[y] = READ_A(rows[y]))
        EACH_TERM(ADD_TERM, a[y])
        ADVANCE(K0)
      }
#endif
    }
#if IN_HALVES
    uint4 magnitudes = 0;
    EACH_SUM magnitudes = max(magnitudes, magnitude(sums[y][x]));
    if (!in_halves || halves_sufficed(magnitudes)) break;
#endif
  }

  EACH_ROW(y, EACH_VECTOR(x, store_inside(ARGUMENTS, batch, top + y, left + x, sums[y][x])))
}
