/* Chains on a CPU, where waking the driver's threads costs as much as a small layer. The groups
 * that the driver starts first, one a core, do all the work; later ones find nothing left.
 *
 * Each step's tiles are dealt into a slice for each group, so that a core mostly reads what it wrote. A group that has
 * finished its own draws from the others', and so waits only for tiles that running groups hold. If that takes long,
 * as when the system has set their thread aside, it leaves: whoever finishes a phase's last tile can always go on.
 *
 * The queue is rows of QUEUE_ROW counters. The first has the tiles that are done, and the groups that have left; each
 * group's has the tiles that were drawn from its slice, by step. */

#define TURNS_A_YIELD 512
#ifdef __x86_64__
#define RELAX() __builtin_ia32_pause()
#define PATIENCE (1 << 15) /* turns, for a millisecond or two */
#else
#define RELAX()
#define PATIENCE (1 << 22)
#endif

/* The system may have put the awaited thread on this very core. OpenCL C has no sched_yield, so this is the call. */
INLINE void yield_core(void) {
#if defined(__x86_64__) && defined(__linux__)
  long number = 24;
  __asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
#endif
}

/* Once a group has left, the chain is either done or short of cores. */
INLINE bool join_chain(global uint *queue) { return !__atomic_load_n(queue + 1, __ATOMIC_RELAXED); }

/* The next tile of a step, or -1. `emptied` counts the slices that this group has found empty. */
INLINE int draw_tile(global uint *queue, uint groups, uint step, uint tiles, uint *emptied) {
  for (; *emptied < groups; ++*emptied) {
    const uint slice = ((uint)get_group_id(0) + *emptied) % groups;
    const uint first = (ulong)slice * tiles / groups, count = (ulong)(slice + 1) * tiles / groups - first;
    global uint *drawn = queue + (slice + 1) * QUEUE_ROW + step;
    if (!count || __atomic_load_n(drawn, __ATOMIC_RELAXED) >= count) continue;
    const uint place = __atomic_fetch_add(drawn, 1, __ATOMIC_RELAXED);
    if (place < count) return first + place;
  }
  return -1;
}

INLINE void finish_tiles(global uint *queue, uint count) {
  if (count) __atomic_fetch_add(queue, count, __ATOMIC_ACQ_REL);
}

INLINE bool await_tiles(global uint *queue, uint count) {
  for (int turn = 1; turn < PATIENCE; turn++) {
    if (__atomic_load_n(queue, __ATOMIC_ACQUIRE) >= count) return true;
    if (turn % TURNS_A_YIELD == 0) yield_core();
    RELAX();
  }
  return false;
}

/* The last to leave clears the queue for the next run. */
INLINE void leave_chain(global uint *queue, uint groups) {
  if (__atomic_fetch_add(queue + 1, 1, __ATOMIC_ACQ_REL) + 1 < groups) return;
  for (uint i = 0; i < (groups + 1) * QUEUE_ROW; i++) queue[i] = 0;
}
