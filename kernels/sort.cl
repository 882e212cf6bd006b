/* The places of the first KEPT of a row's LENGTH elements in order; equal ones keep theirs. A group sorts one row with
 * a bitonic network whose comparisons all point one way, so that any length will do. It works in local memory, where
 * the places follow KEY_BYTES of keys, or else in the buffers KEYS and PLACES.
 *
 * Hooks: load(row, column), before(left, right), store(row, column, place). */

#ifdef KEY_BYTES
#define SPACE local
#define FENCE CLK_LOCAL_MEM_FENCE
#else
#define SPACE global
#define FENCE CLK_GLOBAL_MEM_FENCE
#endif

INLINE void put_in_order(PARAMETERS, SPACE Number *keys, SPACE int *places, uint i, uint j) {
  const Number left = keys[i], right = keys[j];
  const int from = places[i], to = places[j];
  if (before(ARGUMENTS, left, right) || (from < to && !before(ARGUMENTS, right, left))) return;
  keys[i] = right;
  keys[j] = left;
  places[i] = to;
  places[j] = from;
}

INLINE void tile(PARAMETERS, int row, local uchar *shared) {
#ifdef KEY_BYTES
  local Number *keys = (local Number *)shared;
  local int *places = (local int *)(shared + KEY_BYTES);
#else
  global Number *keys = KEYS + (size_t)row * LENGTH;
  global int *places = PLACES + (size_t)row * LENGTH;
#endif
  for (int i = THREAD; i < LENGTH; i += THREADS) {
    keys[i] = load(ARGUMENTS, row, i);
    places[i] = i;
  }
  for (uint run = 1; run < LENGTH; run *= 2) {
    for (uint distance = run; distance; distance /= 2) {
      if (THREADS > 1) barrier(FENCE);
      for (uint pair = THREAD; pair < LENGTH; pair += THREADS) {
        const uint i = 2 * pair - (pair & (distance - 1)), j = i ^ (distance == run ? 2 * run - 1 : distance);
        if (i >= LENGTH) break;
        if (j < LENGTH) put_in_order(ARGUMENTS, keys, places, i, j);
      }
    }
  }
  if (THREADS > 1) barrier(FENCE);
  for (int i = THREAD; i < KEPT; i += THREADS) store(ARGUMENTS, row, i, places[i]);
}
