/* Chains on a CPU, where waking the driver's threads costs as much as a small layer. The groups
 * that the driver starts first, one a core, do all the work; later ones find nothing left.
 *
 * Each step's tiles are dealt into slices, at least one a group, so that a core mostly reads what it wrote. A group
 * that has finished its own draws from the others', and so waits only for tiles that running groups hold. If that takes
 * long, as when the system has set their thread aside, it leaves: whoever finishes a phase's last tile can always go
 * on.
 *
 * The queue is rows of counters. The first has the tiles that are done, and the groups that have left; each of the
 * QUEUE_SLICES has one with the tiles that were drawn from it, by step. Through the turns of a loop they only grow.
 *
 * A chain may have hundreds of steps, so all that a step adds to its code is a few calls:
 *
 *   if (!await_tiles(&chain)) goto leave;
 *   while (draw_tile(&chain, 12)) step3_link(b4, b5, chain.tile, 0); */

/* One group's way through a chain. */
typedef struct {
  global uint *queue;
  uint row;            /* the counters in each of its rows */
  uint patience;       /* the turns for which it waits */
  uint groups, home;   /* how many there are, and the slice that this one starts on */
  uint step, earlier;  /* where it is, and the tiles of all steps before that */
  uint emptied, drawn; /* the slices that it has found empty in this step, and the tiles that it has got */
  uint turn;           /* of a chain that is a whole loop */
  int tile;            /* the last of those */
} Chain;

/* For a function that is compiled once for all its calls. */
#define APART static __attribute__((noinline))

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
INLINE bool join_chain(const Chain *chain) { return !__atomic_load_n(chain->queue + 1, __ATOMIC_RELAXED); }

/* Takes the counter's value and adds 1 to it, unless it has reached the end. */
INLINE uint draw_below(global uint *counter, uint end) {
  uint seen = __atomic_load_n(counter, __ATOMIC_RELAXED);
  while (seen < end && !__atomic_compare_exchange_n(counter, &seen, seen + 1, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
    continue;
  return seen;
}

/* Draws the next of the step's tiles. If none is left, it counts the group's own as done, and goes to the next step. */
APART bool draw_tile(Chain *chain, uint tiles) {
  for (; chain->emptied < QUEUE_SLICES; chain->emptied++) {
    const uint slice = (chain->home + chain->emptied) % QUEUE_SLICES;
    const uint first = (ulong)slice * tiles / QUEUE_SLICES, count = (ulong)(slice + 1) * tiles / QUEUE_SLICES - first;
    global uint *drawn = chain->queue + (slice + 1) * chain->row + chain->step;
    const uint place = count ? draw_below(drawn, (chain->turn + 1) * count) - chain->turn * count : 0;
    if (place >= count) continue;
    chain->tile = first + place;
    chain->drawn++;
    return true;
  }
  if (chain->drawn) __atomic_fetch_add(chain->queue, chain->drawn, __ATOMIC_ACQ_REL);
  chain->emptied = chain->drawn = 0;
  chain->earlier += tiles;
  chain->step++;
  return false;
}

/* Waits for the tiles of all earlier steps. Returns false if that takes too long. */
APART bool await_tiles(const Chain *chain) {
  for (uint turn = 1; turn < chain->patience; turn++) {
    if (__atomic_load_n(chain->queue, __ATOMIC_ACQUIRE) >= chain->earlier) return true;
    if (turn % TURNS_A_YIELD == 0) yield_core();
    RELAX();
  }
  return false;
}

INLINE bool begin_turn(Chain *chain, uint turn) {
  chain->turn = turn;
  chain->step = 0;
  return await_tiles(chain);
}

/* The last to leave clears the queue for the next run. */
APART void leave_chain(const Chain *chain) {
  global uint *queue = chain->queue;
  const uint counters = (QUEUE_SLICES + 1) * chain->row;
  if (__atomic_fetch_add(queue + 1, 1, __ATOMIC_ACQ_REL) + 1 < chain->groups) return;
  for (uint i = 0; i < counters; i++) queue[i] = 0;
}
