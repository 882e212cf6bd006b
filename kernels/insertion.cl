/* The places of the first KEPT of a row's LENGTH elements, where those are few. A work-item takes one of the ROWS, and
 * passes each element through a sorted list in its registers.
 *
 * Hooks: that of ranks.cl, and store(row, column, place). */

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int row = index * THREADS + THREAD;
  if (row >= ROWS) return;
  IN_REGISTERS(ulong, first, KEPT);
  EACH(i, KEPT) first[i] = ULONG_MAX;
  OPEN_UNROLL("unroll 2")
  for (int column = 0; column < LENGTH / LANES; column++) {
    IN_REGISTERS(ulong, ranks, LANES);
    load_ranks(ARGUMENTS, row, column, ranks);
    EACH(lane, LANES) EACH(i, KEPT) {
      const ulong held = first[i], passing = ranks[lane];
      first[i] = passing < held ? passing : held;
      ranks[lane] = passing < held ? held : passing;
    }
  }
  EACH(i, KEPT) store(ARGUMENTS, row, i, PLACE_OF(first[i]));
}
