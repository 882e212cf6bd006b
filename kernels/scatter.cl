/* Applies updates to a buffer that already holds the tensor. The ROWS touch different elements; the COLUMNS of one row
 * may collide, so one work-item takes them in order.
 *
 * Hook: update(row, column). */

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int row = index * THREADS + THREAD;
  for (int column = 0; column < COLUMNS && row < ROWS; column++) update(ARGUMENTS, row, column);
}
