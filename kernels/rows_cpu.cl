/* rows.cl for a CPU, where one work-item does REPEAT whole rows. It keeps several sums of a pass, since each must wait
 * for its last term. The hooks are the same, but join##n(left, right) takes whole vectors. */

#ifdef LONG_TERMS /* which take longer than the wait */
#define SUMS 1
#else
#define SUMS (MOST_COLUMNS >= 16 ? 4 : 1)
#endif

/* Leaves the total of all lanes in each. */
#if ALONG_ROWS || LANES == 1
#define JOIN_LANES(n, x)
#define RESULT_OF(x) x
#else
#define RESULT_OF(x) x.s0
#define JOIN_SWAPPED(n, x, lanes) x = join##n(ARGUMENTS, x, x.lanes);
#if LANES == 2
#define JOIN_LANES(n, x) JOIN_SWAPPED(n, x, s10)
#elif LANES == 4
#define JOIN_LANES(n, x) JOIN_SWAPPED(n, x, s2301) JOIN_SWAPPED(n, x, s1032)
#elif LANES == 8
#define JOIN_LANES(n, x) JOIN_SWAPPED(n, x, s45670123) JOIN_SWAPPED(n, x, s23016745) JOIN_SWAPPED(n, x, s10325476)
#else
#define JOIN_LANES(n, x)                                                                                               \
  JOIN_SWAPPED(n, x, s89abcdef01234567)                                                                                \
  JOIN_SWAPPED(n, x, s45670123cdef89ab) JOIN_SWAPPED(n, x, s23016745ab89efcd) JOIN_SWAPPED(n, x, s1032547698badcfe)
#endif
#endif

#define DECLARE(n) Result##n result##n = 0;

#define PASS(n)                                                                                                        \
  {                                                                                                                    \
    Sum##n sums[SUMS];                                                                                                 \
    EACH(i, SUMS) sums[i] = start##n(ARGUMENTS);                                                                       \
    NO_UNROLL                                                                                                          \
    for (int column = 0; column + SUMS <= COLUMNS; column += SUMS) {                                                   \
      EACH(i, SUMS) sums[i] = add##n(ARGUMENTS, row, column + i, RESULTS, sums[i]);                                    \
    }                                                                                                                  \
    NO_UNROLL                                                                                                          \
    for (int column = COLUMNS / SUMS * SUMS; column < COLUMNS; column++)                                               \
      sums[0] = add##n(ARGUMENTS, row, column, RESULTS, sums[0]);                                                      \
    Sum##n sum = sums[0];                                                                                              \
    EACH(i, SUMS - 1) sum = join##n(ARGUMENTS, sum, sums[i + 1]);                                                      \
    JOIN_LANES(n, sum)                                                                                                 \
    result##n = RESULT_OF(sum);                                                                                        \
  }

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  NO_UNROLL
  for (int row = index * REPEAT; row < LESSER(index * REPEAT + REPEAT, ROWS); row++) {
    PASSES(DECLARE)
    PASSES(PASS)
    store_row(ARGUMENTS, row, RESULTS);
    NO_UNROLL
    for (int column = 0; column < COLUMNS; column++) store_element(ARGUMENTS, row, column, RESULTS);
  }
}
