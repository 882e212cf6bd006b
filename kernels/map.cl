/* Independent results on a grid of rows and COLUMNS vectors: element-wise work, or the blocks of window.cl.
 *
 * An item is RUN columns of one row. There are ITEMS, and each work-item does REPEAT of them.
 * Hook: compute(row, column). */

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  for (int i = 0; i < REPEAT; i++) {
    const uint item = (index * REPEAT + i) * THREADS + THREAD;
    if (item >= ITEMS) return;
    const int row = item / CEIL_DIV(COLUMNS, RUN), first = item % CEIL_DIV(COLUMNS, RUN) * RUN;
    const int count = COLUMNS % RUN ? LESSER(RUN, COLUMNS - first) : RUN;
    NO_UNROLL
    for (int j = 0; j < count; j++) compute(ARGUMENTS, row, first + j);
  }
}
