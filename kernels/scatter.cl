/* Applies updates to a buffer that already holds the tensor. Those at different points of the grid touch different
 * elements; the TURNS at one point may collide, so one work-item takes them in order. This is the hook of map.cl.
 *
 * Hook: update(row, column, turn). */

INLINE void compute(PARAMETERS, int row, int column) {
  for (int turn = 0; turn < TURNS; turn++) update(ARGUMENTS, row, column, turn);
}
