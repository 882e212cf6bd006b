/* A block of BY x BX neighbouring results of a depthwise convolution, a pool or another short reduction, with LANES
 * along the channels. Their sums stay in registers while the window's LINES pass. This is the hook of map.cl.
 *
 * Hooks: start(), add_line(row, column, line, sums), store(row, column, sums). */

INLINE void compute(PARAMETERS, int row, int column) {
  IN_REGISTERS(Sum, sums, BY * BX);
  EACH(i, BY * BX) sums[i] = start(ARGUMENTS);
  NO_UNROLL
  for (int line = 0; line < LINES; line++) add_line(ARGUMENTS, row, column, line, sums);
  store(ARGUMENTS, row, column, sums);
}
