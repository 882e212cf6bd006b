/* Running totals on a CPU, along LENGTH columns. Each lane of ROWS vectors has a line of its own. A work-item takes
 * vectors TOGETHER through all the columns, and does so REPEAT times.
 *
 * Hooks: start(), add(row, column, total), store(row, column, result). */

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int end = LESSER((index + 1) * REPEAT * TOGETHER, ROWS);
  NO_UNROLL
  for (int first = index * REPEAT * TOGETHER; first < end; first += TOGETHER) {
    Total totals[TOGETHER];
    for (int i = 0; i < TOGETHER; i++) totals[i] = start(ARGUMENTS);
    NO_UNROLL
    for (int column = 0; column < LENGTH; column++) {
#if TOGETHER > 4
      NO_UNROLL
#else
      UNROLL
#endif
      for (int i = 0; i < TOGETHER; i++) {
        if (ROWS % TOGETHER && first + i >= ROWS) break;
        totals[i] = add(ARGUMENTS, first + i, column, totals[i]);
        store(ARGUMENTS, first + i, column, totals[i]);
      }
    }
  }
}
