/* Greedy suppression along a row of LENGTH. A group takes one row, a BLOCK of candidates at a time, with LANES to each
 * work-item. It tests them all against those kept so far, whose places are in the buffer KEPT, and then settles the
 * block's own conflicts in order.
 *
 * Hooks: candidates(row), most_kept(row), store(row, column, kept); and with LANES along the columns,
 * load_own(row, column, own), which gives OWN_COUNT values of each candidate, and conflicts(row, other, own). */

#define BLOCK (THREADS * LANES)
#if LANES > 1
#define NUMBERED(lanes) LANES_##lanes
#define LANE_NUMBERS(lanes) NUMBERED(lanes)
#define IN_BLOCK LANE_NUMBERS(LANES)
#else
#define IN_BLOCK THREAD
#endif
#define TOGETHER(fence) (THREADS > 1 ? barrier(fence) : (void)0)

INLINE void tile(PARAMETERS, int row, local uchar *shared) {
#if THREADS > 1
  local Flags *own_dropped = (local Flags *)shared + THREAD;
  const local int *dropped = (const local int *)shared;
#else
  union {
    Flags whole;
    int each[LANES];
  } flags;
  Flags *own_dropped = &flags.whole;
  const int *dropped = flags.each;
#endif
  global int *places = KEPT + (size_t)row * LENGTH;
  const int count = candidates(ARGUMENTS, row), most = most_kept(ARGUMENTS, row);
  int kept = 0;
  for (int first = 0; first < LENGTH; first += BLOCK) {
    const int column = LESSER(first / LANES + THREAD, (LENGTH - 1) / LANES);
    const int open = kept < most ? LESSER(count - first, BLOCK) : 0, rivals = open > 0 ? kept : 0;
    Own own[OWN_COUNT];
    load_own(ARGUMENTS, row, column, own);
    Flags beaten = 0;
    OPEN_UNROLL("unroll 2") for (int i = 0; i < rivals; i++) beaten |= conflicts(ARGUMENTS, row, places[i], own);
    *own_dropped = beaten;

    int settled = 0;
    for (; settled < open && kept < most; settled++) {
      TOGETHER(CLK_LOCAL_MEM_FENCE);
      if (dropped[settled]) continue;
      if (THREAD == 0) places[kept] = first + settled;
      const Flags later = IN_BLOCK > settled;
      if (LANES > 1 || THREAD > settled) *own_dropped |= later & conflicts(ARGUMENTS, row, first + settled, own);
      kept++;
    }
    for (int i = THREAD * LANES; i < (THREAD + 1) * LANES && first + i < LENGTH; i++)
      store(ARGUMENTS, row, first + i, i < settled && !dropped[i]);
    TOGETHER(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  }
}
