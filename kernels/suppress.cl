/* Greedy suppression along a row of LENGTH. A group takes one row, a BLOCK of candidates at a time, with LANES to each
 * work-item. It tests them all against those kept so far, whose places are in the buffer KEPT, and then settles the
 * block's own conflicts in order.
 *
 * Hooks: candidates(row), most_kept(row), store(row, column, kept), and conflicts(row, column, other) with LANES along
 * the columns, which is 0 unless the other comes first. */

#define BLOCK (THREADS * LANES)
#define TOGETHER(fence) (THREADS > 1 ? barrier(fence) : (void)0)

INLINE void tile(PARAMETERS, int row, local uchar *shared) {
#if THREADS > 1
  local Flags *own_dropped = (local Flags *)shared + THREAD;
  const local int *dropped = (const local int *)shared;
#else
  Flags own_dropped[1];
  const int *dropped = (const int *)own_dropped;
#endif
  global int *places = KEPT + (size_t)row * LENGTH;
  const int count = candidates(ARGUMENTS, row), most = most_kept(ARGUMENTS, row);
  int kept = 0;
  for (int first = 0; first < LENGTH; first += BLOCK) {
    const int column = LESSER(first / LANES + THREAD, (LENGTH - 1) / LANES);
    const int open = kept < most ? LESSER(count - first, BLOCK) : 0, rivals = open > 0 ? kept : 0;
    Flags beaten = 0;
    OPEN_UNROLL("unroll 2") for (int i = 0; i < rivals; i++) beaten |= conflicts(ARGUMENTS, row, column, places[i]);
    *own_dropped = beaten;

    int settled = 0;
    for (; settled < open && kept < most; settled++) {
      TOGETHER(CLK_LOCAL_MEM_FENCE);
      if (dropped[settled]) continue;
      if (THREAD == 0) places[kept] = first + settled;
      if ((THREAD + 1) * LANES > settled + 1) *own_dropped |= conflicts(ARGUMENTS, row, column, first + settled);
      kept++;
    }
    for (int i = THREAD * LANES; i < (THREAD + 1) * LANES && first + i < LENGTH; i++)
      store(ARGUMENTS, row, first + i, i < settled && !dropped[i]);
    TOGETHER(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  }
}
