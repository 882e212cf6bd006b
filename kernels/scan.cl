/* Running totals along each of ROWS rows of LENGTH. SPLIT, 1 or THREADS, work-items share a row: each totals its
 * stretch, then goes over it again, starting from the totals of those before it.
 *
 * Hooks: start(), join(left, right), load(row, column), store(row, column, result). */

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int row = SPLIT > 1 ? index : index * THREADS + THREAD, part = THREAD % SPLIT;
  const int first = part * CEIL_DIV(LENGTH, SPLIT), end = LESSER(first + CEIL_DIV(LENGTH, SPLIT), LENGTH);
  Number total = start(ARGUMENTS);
#if SPLIT > 1
  local Number *totals = (local Number *)shared;
  for (int i = first; i < end; i++) total = join(ARGUMENTS, total, load(ARGUMENTS, row, i));
  totals[part] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  total = start(ARGUMENTS);
  for (int i = 0; i < part; i++) total = join(ARGUMENTS, total, totals[i]);
#endif
  for (int i = first; i < end && row < ROWS; i++) {
    total = join(ARGUMENTS, total, load(ARGUMENTS, row, i));
    store(ARGUMENTS, row, i, total);
  }
}
