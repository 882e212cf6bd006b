/* Fetches whole factors of tensor_blocks.cl with sm_90's copy engine, in place of their hooks: B, and also A
 * if A_IS_MAPPED. B's rows of K_BYTES start B_OFFSET bytes into B_DATA and lie B_PITCH apart; A's likewise.
 *
 * The engine reads a factor's place and shape from a tensor map. Only the kernel knows the addresses, so each group
 * writes its own, of MAP_BYTES each, to MAPS. What lies past a factor's ends arrives as zeros. */

#define MAP_COUNT (1 + A_IS_MAPPED)
#define COPIED_BYTES ((A_IS_MAPPED ? BM + BN : BN) * 128)

#define SET_FIELD(field, value)                                                                                        \
  ASM("tensormap.replace.tile." field ".shared::cta.b1024.b32 [%0], %1;" ::"r"(map), "n"(value) : "memory")

/* A copy takes `box` of the axis's `size` elements. */
#define SET_AXIS(axis, size, box)                                                                                      \
  ASM("tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%0], " #axis ", %1;"                                   \
      "tensormap.replace.tile.box_dim.shared::cta.b1024.b32 [%0], " #axis ", %2;"                                      \
      "tensormap.replace.tile.element_stride.shared::cta.b1024.b32 [%0], " #axis ", 1;" ::"r"(map),                    \
      "r"(size), "r"(box)                                                                                              \
      : "memory")

#define SET_STRIDE_AFTER(axis, bytes)                                                                                  \
  ASM("tensormap.replace.tile.global_stride.shared::cta.b1024.b64 [%0], " #axis ", %1;" ::"r"(map),                    \
      "l"((ulong)(bytes))                                                                                              \
      : "memory")

/* The fields that stay 0 say that the elements are bytes. */
INLINE void describe_rows(uint map, const global uchar *first) {
  ASM("tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%0], %1;" ::"r"(map), "l"(first) : "memory");
  SET_FIELD("swizzle_mode", 3); /* of 128 bytes */
  SET_AXIS(0, K_BYTES, 128);
}

#if A_IS_MAPPED
INLINE void describe_a(PARAMETERS, uint map) {
  describe_rows(map, (const global uchar *)A_DATA + A_OFFSET);
  SET_FIELD("rank", 2 - 1);
  SET_STRIDE_AFTER(0, A_PITCH);
  SET_AXIS(1, M, BM);
}
#endif

/* Three axes make the permutation of column_in_block(). */
INLINE void describe_b(PARAMETERS, uint map) {
  describe_rows(map, (const global uchar *)B_DATA + B_OFFSET);
  SET_FIELD("rank", 5 - 1);
  SET_STRIDE_AFTER(0, B_PITCH);
  SET_AXIS(1, 2, 2);
  SET_STRIDE_AFTER(1, 8L * B_PITCH);
  SET_AXIS(2, 4, 4);
  SET_STRIDE_AFTER(2, 2L * B_PITCH);
  SET_AXIS(3, 4, 4);
  SET_STRIDE_AFTER(3, 32L * B_PITCH);
  SET_AXIS(4, N / 32, WIDTH / 32);
}

/* B's is the first. */
INLINE global uchar *map_of(PARAMETERS, int which) {
  return (global uchar *)MAPS + (get_group_id(0) * MAP_COUNT + which) * MAP_BYTES;
}

/* One warp for each map, which it drafts in local memory. A barrier must follow. */
INLINE void write_maps(PARAMETERS, local uchar *drafts) {
  const uint warp = same_in_warp(THREAD / 32), map = local_address(drafts + warp * MAP_BYTES);
  if (warp >= MAP_COUNT) return;
  ((local uint *)drafts)[THREAD] = 0;
  ASM("bar.warp.sync -1;" ::: "memory");
  if (THREAD == 0) describe_b(ARGUMENTS, map);
#if A_IS_MAPPED
  if (THREAD == 32) describe_a(ARGUMENTS, map);
#endif
  ASM("bar.warp.sync -1;"
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
      "fence.acq_rel.gpu;" ::"l"(map_of(ARGUMENTS, warp)),
      "r"(map)
      : "memory");
}

/* For the one work-item that starts the copies. */
INLINE void acquire_maps(PARAMETERS) {
  EACH(i, MAP_COUNT)
  ASM("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map_of(ARGUMENTS, i)) : "memory");
  ASM("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::
          : "memory"); /* else ptxas does not wait for that */
}

#define COPY_BOX(rank, coordinates, hint, policy, to, which, outermost)                                                \
  ASM("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes" hint                         \
      " [%0], [%1, {" coordinates "}], [%2]" policy ";" ::"r"(local_address(to)),                                      \
      "l"(map_of(ARGUMENTS, which)), "r"(local_address(full)), "r"(iteration * 128), "r"(outermost), "r"(0),           \
      "l"(evict_first())                                                                                               \
      : "memory")

/* Counts as one arrival at `full`, which then also waits for the bytes. */
INLINE void copy_stage(PARAMETERS, local uchar *stage, local ulong *full, int3 corner, int iteration) {
  ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(local_address(full)), "n"(COPIED_BYTES) : "memory");
  EACH(side, SIDES) {
    const local uchar *to = stage + (BM + side * WIDTH) * 128;
    const int run = (corner.z + side * COLUMNS) / 32;
    if (B_IS_READ_ONCE)
      COPY_BOX("5d", "%3, %5, %5, %5, %4", ".L2::cache_hint", ", %6", to, 0, run);
    else
      COPY_BOX("5d", "%3, %5, %5, %5, %4", "", "", to, 0, run);
  }
  if (A_IS_MAPPED) COPY_BOX("2d", "%3, %4", "", "", stage, 1, corner.y);
}
