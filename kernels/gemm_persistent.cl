/* C[M x N] = A[M x K] * B[K x N] with wgmma, by up to GROUPS groups that each work through their share of the BLOCKS.
 *
 * A group's first warpgroup only fetches. It fills a ring of STAGES, and runs ahead from one block into the next, so
 * the tensor cores never wait for a block to start. The others multiply. A TEAM of two or three shares each block;
 * two teams of one take blocks in turn, and one stores its results while the other has the tensor cores.
 *
 * With a SPLIT, each of the BLOCKS is one part of K of a block of C; see split_k.cl.
 *
 * Each stage has two barriers: `full` once its copies have landed, and `empty` once its products are done.
 * tensor_blocks.cl has the layout and the hooks, and tensor_copies.cl fetches the factors that are mapped. */

#define TEAMS (TEAM == 1 ? 2 : 1)
#define HOOKED (!A_IS_MAPPED) /* whether any factor comes through its hook */

/* The n-th use of the ring is of stage n % STAGES, in a phase of this parity. */
#define PARITY(use) ((use) / STAGES & 1)

/* Whether a loader that is still at work is the one that starts the copy engine. Without hooks, all others have left.
 */
#define DRIVES_ENGINE (!HOOKED || (has_engine && is_elected()))

INLINE void fetch_blocks(PARAMETERS, uint first, local uchar *stages, local ulong *full, local ulong *empty) {
  const bool has_engine = B_IS_MAPPED && same_in_warp(THREAD / 32) == 0; /* the warp that starts its copies */
  if (!HOOKED && !(has_engine && is_elected())) return;
#if B_IS_MAPPED
  if (DRIVES_ENGINE) acquire_maps(ARGUMENTS);
#endif
  uint use = 0;
  NO_UNROLL
  for (uint block = first; block < BLOCKS; block += GROUPS) {
    const int3 corner = corner_of(block / SPLIT SIZE_ARGUMENTS);
    NO_UNROLL
    for (int iteration = 0; iteration < ITERATIONS; iteration++, use++) {
      local uchar *stage = stages + use % STAGES * STAGE_BYTES;
      const int along_k = block % SPLIT * ITERATIONS + iteration;
      await_phase(empty + use % STAGES, !PARITY(use));
#if B_IS_MAPPED
      if (DRIVES_ENGINE) copy_stage(ARGUMENTS, stage, full + use % STAGES, corner, along_k);
#endif
      if (!HOOKED) continue;
      fetch(ARGUMENTS, stage, corner, along_k, true, !B_IS_MAPPED);
      arrive_after_copies(full + use % STAGES);
      arrive_as_warp(full + use % STAGES); /* for what the hooks wrote without a copy */
    }
  }
  ASM("cp.async.wait_all;" ::: "memory");
}

/* Starts the products of a block, from that use of the ring on. All but the last are done when it returns. */
INLINE void multiply_block(Number *sums, int share, uint use, local uchar *stages, local ulong *full,
                           local ulong *empty SIZE_PARAMETERS) {
  NO_UNROLL
  for (int iteration = 0; iteration < ITERATIONS; iteration++, use++) {
    const local uchar *stage = stages + use % STAGES * STAGE_BYTES;
    await_phase(full + use % STAGES, PARITY(use));
    if (HOOKED) PUBLISH();
    multiply(sums, stage + share * BANDS * 64 * 128, stage + BM * 128);
    AWAIT_PRODUCTS(1);
    if (iteration) arrive_as_warp(empty + (use - 1) % STAGES);
  }
}

/* Whether this team has the block's whole sums, and so is to store them. */
INLINE bool join_parts(PARAMETERS, Number *sums, uint block, uint part, uint self) {
#if SPLIT > 1
  const int items = TEAM * 128, item = (uint)(THREAD - 128) % items;
  Vector vectors[COUNT];
  EACH(i, COUNT) vectors[i] = (Vector)(ELEMENTS(4, sums + 4 * i));
  leave_part(ARGUMENTS, vectors, block, part, item, items);
  if (!team_arrives_last(ARRIVALS + block, SPLIT, 3 + self / TEAM, items, item == 0)) return false;
  add_parts(ARGUMENTS, vectors, block, part, item, items);
  EACH(i, COUNT) UNPACK_4(sums + 4 * i, vectors[i]);
#endif
  return true;
}

INLINE void compute_blocks(PARAMETERS, uint first, uint self, local uchar *stages, local ulong *full,
                           local ulong *empty) {
  const int share = TEAM > 1 ? self : 0;
  NO_UNROLL
  for (uint n = self / TEAM; first + n * GROUPS < BLOCKS; n += TEAMS) {
    const uint block = first + n * GROUPS;
    const int3 corner = corner_of(block / SPLIT SIZE_ARGUMENTS);
    Number sums[4 * COUNT];
    EACH(i, 4 * COUNT) sums[i] = 0;
    settle(sums);

    /* Turns also keep a warpgroup from waiting a whole ring ahead, where a parity would mean an earlier phase. */
    if (TEAM == 1 && n) await_signal(1 + self);
    multiply_block(sums, share, n * ITERATIONS, stages, full, empty SIZE_ARGUMENTS);
    if (TEAM == 1 && block + GROUPS < BLOCKS) signal(2 - self);

    AWAIT_PRODUCTS(0);
    settle(sums);
    arrive_as_warp(empty + ((n + 1) * ITERATIONS - 1) % STAGES);
    if (join_parts(ARGUMENTS, sums, block / SPLIT, block % SPLIT, self)) store_block(ARGUMENTS, sums, corner, share);
  }
}

INLINE void tile(PARAMETERS, uint index, local uchar *shared) {
  local uchar *stages = ALIGNED(shared);
  local ulong *full = (local ulong *)(stages + STAGES * STAGE_BYTES), *empty = full + STAGES;
  const uint own = THREADS - 1 - THREAD; /* the first warps write the maps meanwhile */
  if (own < STAGES) {
    start_barrier(full + own, HOOKED * (LOADERS + LOADERS / 32) + B_IS_MAPPED);
    start_barrier(empty + own, 4 * TEAM);
  }
#if B_IS_MAPPED
  write_maps(ARGUMENTS, stages);
  PUBLISH();
#endif
  barrier(CLK_LOCAL_MEM_FENCE);

  const uint warpgroup = same_in_warp(THREAD / 128);
  if (warpgroup == 0) {
    GIVE_UP_REGISTERS(LOADER_REGISTERS);
    fetch_blocks(ARGUMENTS, index, stages, full, empty);
  } else {
    TAKE_REGISTERS(MULTIPLIER_REGISTERS);
    compute_blocks(ARGUMENTS, index, warpgroup - 1, stages, full, empty);
  }
}
