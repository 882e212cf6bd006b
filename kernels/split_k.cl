/* Finishes a product whose K is shared among SPLIT groups. Each leaves its COUNT vectors a work-item in PARTIALS; the
 * last to arrive adds them up, always in one order, and is the only one told to store. */

INLINE bool gather_parts(PARAMETERS, Vector *sums, int block, int part) {
#if SPLIT > 1
  global Vector *parts = (global Vector *)PARTIALS + block * SPLIT * COUNT * THREADS + THREAD;
  EACH(i, COUNT) parts[(part * COUNT + i) * THREADS] = sums[i];
  if (!arrives_last(ARRIVALS + block, SPLIT)) return false;
  EACH(i, COUNT) {
    sums[i] = 0;
    EACH(j, SPLIT) sums[i] += __builtin_astype(load_fresh(parts + (j * COUNT + i) * THREADS), Vector);
  }
#endif
  return true;
}
