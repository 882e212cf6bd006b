/* The places of the first KEPT of a row's LENGTH elements in order; equal ones keep theirs. A CPU's work-item does
 * REPEAT of the ROWS. It keeps the best so far in a heap with the last of them at its root, so that most vectors of a
 * long row are dismissed by one comparison. The heap is private, or else in the buffers KEYS and PLACES.
 *
 * Hooks: load(row, column), before(left, right), store(row, column, place); and on LANES elements at once,
 * load_lanes(row, column) and lanes_before(left, right). */

#ifdef KEYS
#define SPACE global
#else
#define SPACE private
#endif

#if LANES > 1
#define ANY(mask) any(mask)
#else
#define ANY(mask) (mask)
#endif

/* Without a branch, which would be guessed wrongly half of the time. */
INLINE bool is_later(PARAMETERS, Number key, int place, Number other, int other_place) {
  return before(ARGUMENTS, other, key) | (!before(ARGUMENTS, key, other) & (place > other_place));
}

/* Puts an element into the hole at i of a heap of `count`, or further down. */
INLINE void sink(PARAMETERS, SPACE Number *keys, SPACE int *places, int count, int i, Number key, int place) {
  NO_UNROLL
  while (i < count / 2) {
    const int left = 2 * i + 1, right = LESSER(left + 1, count - 1);
    const int child = left + is_later(ARGUMENTS, keys[right], places[right], keys[left], places[left]);
    if (is_later(ARGUMENTS, key, place, keys[child], places[child])) break;
    keys[i] = keys[child];
    places[i] = places[child];
    i = child;
  }
  keys[i] = key;
  places[i] = place;
}

/* Each element comes after those in the heap, so it must be strictly better than the root. */
INLINE void keep_best(PARAMETERS, SPACE Number *keys, SPACE int *places, int row) {
  NO_UNROLL
  for (int vector = KEPT / LANES; vector < CEIL_DIV(LENGTH, LANES); vector++) {
    if (!ANY(lanes_before(ARGUMENTS, load_lanes(ARGUMENTS, row, vector), (Numbers)keys[0]))) continue;
    NO_UNROLL
    for (int i = max(vector * LANES, KEPT); i < LESSER(vector * LANES + LANES, LENGTH); i++) {
      const Number key = load(ARGUMENTS, row, i);
      if (before(ARGUMENTS, key, keys[0])) sink(ARGUMENTS, keys, places, KEPT, 0, key, i);
    }
  }
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  NO_UNROLL
  for (int row = index * REPEAT; row < LESSER(index * REPEAT + REPEAT, ROWS); row++) {
#ifdef KEYS
    global Number *keys = KEYS + (size_t)row * MOST_KEPT;
    global int *places = PLACES + (size_t)row * MOST_KEPT;
#else
    Number keys[MOST_KEPT];
    int places[MOST_KEPT];
#endif
    NO_UNROLL
    for (int i = KEPT - 1; i >= 0; i--) sink(ARGUMENTS, keys, places, KEPT, i, load(ARGUMENTS, row, i), i);
    keep_best(ARGUMENTS, keys, places, row);
    NO_UNROLL
    for (int last = KEPT - 1; last >= 0; last--) {
      store(ARGUMENTS, row, last, places[0]);
      sink(ARGUMENTS, keys, places, last, 0, keys[last], places[last]);
    }
  }
}
