/* What the GEMMs of a GPU's plain units share. A work-item has M0 x N0 sums, at most 8 x 8, in Vectors of 4 along N;
 * multiply_add() adds a term of A times 4 of a row of B to one.
 *
 * Where DOT names one of the dot_ functions the factors are bytes, and a term is a word with four of K. */

#ifdef DOT
/* A word for each of 4 columns, from 4 rows of them. */
INLINE int4 pack_columns(int4 a, int4 b, int4 c, int4 d) {
  return (a & 255) | (b & 255) << 8 | (c & 255) << 16 | d << 24;
}

INLINE int4 multiply_add(int a, int4 b, int4 c) {
  return (int4)(DOT(a, b.x, c.x), DOT(a, b.y, c.y), DOT(a, b.z, c.z), DOT(a, b.w, c.w));
}
#else
INLINE Vector multiply_add(Number a, Vector b, Vector c) { return a * b + c; }
#endif

/* EACH over a work-item's rows, and over the vectors of one, for a statement that calls a hook. Mesa runs clang
 * unoptimised, does not itself unroll a loop with a long body, and would keep the arrays that it indexes in scratch
 * memory. So there they are spelled out. */
#if !defined(__OPTIMIZE__) && !defined(__NV_CL_C_VERSION)
#define ONCE(i, value, count, statement)                                                                               \
  if (value < count) {                                                                                                 \
    int i = value;                                                                                                     \
    statement;                                                                                                         \
  }
#define TWICE(i, first, count, statement) ONCE(i, first, count, statement) ONCE(i, first + 1, count, statement)
#define EACH_ROW(y, statement)                                                                                         \
  TWICE(y, 0, M0, statement) TWICE(y, 2, M0, statement) TWICE(y, 4, M0, statement) TWICE(y, 6, M0, statement)
#define EACH_VECTOR(x, statement) TWICE(x, 0, N0 / 4, statement)
#else
#define EACH_ROW(y, statement)                                                                                         \
  EACH(y, M0) { statement; }
#define EACH_VECTOR(x, statement)                                                                                      \
  EACH(x, N0 / 4) { statement; }
#endif
