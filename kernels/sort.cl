/* The places of the first KEPT of a row's LENGTH elements in order; equal ones keep theirs. A group sorts one row in
 * KEYS and PLACES with a bitonic network whose comparisons all point one way, so that any length will do.
 *
 * Hooks: load(row, column), before(left, right), store(row, column, place). */

INLINE void put_in_order(PARAMETERS, size_t i, size_t j) {
  const Number left = KEYS[i], right = KEYS[j];
  const int from = PLACES[i], to = PLACES[j];
  if (before(ARGUMENTS, left, right) || (from < to && !before(ARGUMENTS, right, left))) return;
  KEYS[i] = right;
  KEYS[j] = left;
  PLACES[i] = to;
  PLACES[j] = from;
}

INLINE void tile(PARAMETERS, int row, local uchar *shared) {
  const size_t first = (size_t)row * LENGTH;
  for (int i = THREAD; i < LENGTH; i += THREADS) {
    KEYS[first + i] = load(ARGUMENTS, row, i);
    PLACES[first + i] = i;
  }
  for (uint run = 1; run < LENGTH; run *= 2) {
    for (uint distance = run; distance; distance /= 2) {
      if (THREADS > 1) barrier(CLK_GLOBAL_MEM_FENCE);
      for (uint pair = THREAD; pair < LENGTH; pair += THREADS) {
        const uint i = 2 * pair - (pair & (distance - 1)), j = i ^ (distance == run ? 2 * run - 1 : distance);
        if (j < LENGTH) put_in_order(ARGUMENTS, first + i, first + j);
      }
    }
  }
  if (THREADS > 1) barrier(CLK_GLOBAL_MEM_FENCE);
  for (int i = THREAD; i < KEPT; i += THREADS) store(ARGUMENTS, row, i, PLACES[first + i]);
}
