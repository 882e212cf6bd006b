/* Finishes a product whose K is shared among SPLIT groups. Each leaves its COUNT vectors a work-item in PARTIALS; the
 * last to arrive adds them up, always in one order, and is the only one told to store. */

#if SPLIT > 1
/* Clang may put off an addition until the branch that stores it, and hold all its terms. More would spill. */
#define MOST_HELD_VECTORS 48

/* `item` counts the `items` work-items that hold a block's sums. */
INLINE void leave_part(PARAMETERS, const Vector *sums, int block, int part, int item, int items) {
  global Vector *parts = (global Vector *)PARTIALS + block * SPLIT * COUNT * items + item;
  EACH(i, COUNT) parts[(part * COUNT + i) * items] = sums[i];
}

/* Two parts have one sum in either order, so only the other one is read. */
INLINE void add_parts(PARAMETERS, Vector *sums, int block, int part, int item, int items) {
  global Vector *parts = (global Vector *)PARTIALS + block * SPLIT * COUNT * items + item;
  EACH(i, COUNT) {
    if (SPLIT > 2) sums[i] = 0;
    EACH(j, SPLIT > 2 ? SPLIT : 1) {
      sums[i] += __builtin_astype(load_fresh(parts + ((SPLIT > 2 ? j : 1 - part) * COUNT + i) * items), Vector);
    }
    if (SPLIT * COUNT > MOST_HELD_VECTORS)
      sums[i] = __builtin_astype(computed_here(__builtin_astype(sums[i], uint4)), Vector);
  }
}
#endif

INLINE bool gather_parts(PARAMETERS, Vector *sums, int block, int part) {
#if SPLIT > 1
  leave_part(ARGUMENTS, sums, block, part, THREAD, THREADS);
  if (!arrives_last(ARRIVALS + block, SPLIT)) return false;
  add_parts(ARGUMENTS, sums, block, part, THREAD, THREADS);
#endif
  return true;
}
