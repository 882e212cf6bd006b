/* The instructions of sm_90a with which the warps of a group take different jobs. */

/* A barrier in local memory completes a phase each time that `count` work-items have arrived. */
INLINE void start_barrier(local ulong *barrier, uint count) {
  ASM("mbarrier.init.shared.b64 [%0], %1;" ::"r"(local_address(barrier)), "r"(count) : "memory");
}

/* Returns once the phase with that parity is over. Before the first phase, so is the one with parity 1. */
INLINE void await_phase(local ulong *barrier, uint parity) {
  ASM("{.reg .pred over; again: mbarrier.try_wait.parity.shared.b64 over, [%0], %1; @!over bra again;}" ::"r"(
          local_address(barrier)),
      "r"(parity)
      : "memory");
}

/* A warp arrives as one, after all that its work-items have read and written. */
INLINE void arrive_as_warp(local ulong *barrier) {
  ASM("{.reg .pred first; bar.warp.sync -1; setp.eq.u32 first, %1, 0; @first mbarrier.arrive.shared.b64 _, [%0];}" ::
          "r"(local_address(barrier)),
      "r"(THREAD % 32)
      : "memory");
}

/* This work-item arrives by itself once its copies so far have landed. */
INLINE void arrive_after_copies(local ulong *barrier) {
  ASM("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(local_address(barrier)) : "memory");
}

/* Two warpgroups meet at a numbered barrier: one waits there, and the other only signals. */
INLINE void await_signal(uint number) { ASM("bar.sync %0, 256;" ::"r"(number) : "memory"); }
INLINE void signal(uint number) { ASM("bar.arrive %0, 256;" ::"r"(number) : "memory"); }

/* arrives_last() for only the `items` work-items that meet at a numbered barrier, of which one `leads`. */
INLINE bool team_arrives_last(global uint *count, uint parts, uint number, uint items, bool leads) {
  uint before = 0, last;
  ASM("bar.sync %0, %1;" ::"r"(number), "r"(items) : "memory");
  if (leads)
    ASM("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(count), "r"(parts - 1) : "memory");
  ASM("{.reg .pred p; setp.eq.u32 p, %1, %2; bar.red.popc.u32 %0, %3, %4, p;}"
      : "=r"(last)
      : "r"(before), "r"(parts - 1), "r"(number), "r"(items)
      : "memory");
  return last;
}

/* The same value, which the compiler then knows to be one for the whole warp. */
INLINE uint same_in_warp(uint x) {
  ASM("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(x));
  return x;
}

/* True for one work-item of a warp, and always the same. Only so does ptxas know that it is alone, and start its tensor
 * copies without a loop over the warp. */
INLINE bool is_elected(void) {
  uint elected;
  ASM("{.reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

#define GIVE_UP_REGISTERS(keep) ASM("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(keep))
#define TAKE_REGISTERS(count) ASM("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count))
