/* NVIDIA's instructions, all as inline PTX: the names of standard.cl, and from sm_80 the tensor cores and what feeds
 * them. */

#define ASM __asm__ volatile

/* Clang 14 takes the built-in to leave a local variable alone if no pointer to it escapes, and loads it too early. */
INLINE void group_barrier(void) { ASM("bar.sync 0;" ::: "memory"); }
#define barrier(fence) group_barrier()

/* Clang hoists what follows from local_id() out of a chain's loop, unless a step renames it to fresh_local_id(). */
INLINE uint local_id(void) { return get_local_id(0); }

INLINE uint fresh_local_id(void) {
  uint id;
  ASM("mov.u32 %0, %%tid.x;" : "=r"(id));
  return id;
}

INLINE uint pack_halves(float low, float high) {
  uint bits;
#if CAPABILITY >= 80
  __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
#else
  __asm__("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
          : "=r"(bits)
          : "f"(low), "f"(high));
#endif
  return bits;
}

INLINE float2 unpack_halves(uint bits) {
  float low, high;
  __asm__("{.reg .f16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
          : "=f"(low), "=f"(high)
          : "r"(bits));
  return (float2)(low, high);
}

INLINE uint2 pack_4(float4 x) { return (uint2)(pack_halves(x.s0, x.s1), pack_halves(x.s2, x.s3)); }
INLINE uint4 pack_8(float8 x) { return (uint4)(pack_4(x.lo), pack_4(x.hi)); }
INLINE float4 unpack_4(uint2 bits) { return (float4)(unpack_halves(bits.x), unpack_halves(bits.y)); }
INLINE float8 unpack_8(uint4 bits) { return (float8)(unpack_4(bits.lo), unpack_4(bits.hi)); }

INLINE float load_half_1(const global ushort *from) { return unpack_halves(*from).x; }
INLINE float2 load_half_2(const global ushort *from) { return unpack_halves(*(const global uint *)from); }
INLINE float4 load_half_4(const global ushort *from) { return unpack_4(*(const global uint2 *)from); }
INLINE float8 load_half_8(const global ushort *from) { return unpack_8(*(const global uint4 *)from); }
INLINE float16 load_half_16(const global ushort *from) { return (float16)(load_half_8(from), load_half_8(from + 8)); }
INLINE void store_half_1(global ushort *to, float x) { *to = (ushort)pack_halves(x, x); }
INLINE void store_half_2(global ushort *to, float2 x) { *(global uint *)to = pack_halves(x.x, x.y); }
INLINE void store_half_4(global ushort *to, float4 x) { *(global uint2 *)to = pack_4(x); }
INLINE void store_half_8(global ushort *to, float8 x) { *(global uint4 *)to = pack_8(x); }

/* Notes whether any finite float has been seen that rounds to an infinite half. It takes no branch and no store, either
 * of which would keep the loads of an epilogue apart. A maximum ignores NaN, so an infinite float is turned into one.
 */
typedef uint Watch;

#if CAPABILITY >= 80
/* Rounded toward 0, an overflow stays finite and an infinity does not. So the difference between the two roundings is
 * infinite for the first, NaN for the second, and otherwise at most 32. */
INLINE uint watch_2(Watch *watch, float2 x) {
  const uint bits = pack_halves(x.x, x.y);
  __asm__("{.reg .b32 d; cvt.rz.f16x2.f32 d, %2, %1; sub.f16x2 d, %3, d; abs.f16x2 d, d; max.f16x2 %0, %0, d;}"
          : "+r"(*watch)
          : "f"(x.x), "f"(x.y), "r"(bits));
  return bits;
}

INLINE bool overflowed(const Watch *watch) { return *watch & *watch << 1 & 0x40004000; } /* a half of 512 or more */
#else
INLINE uint watch_2(Watch *watch, float2 x) {
  EACH(i, 2) {
    __asm__("{.reg .f32 y; fma.rn.f32 y, %1, 0f00000000, %1; abs.f32 y, y; max.f32 %0, %0, y;}"
            : "+r"(*watch)
            : "f"(i ? x.y : x.x));
  }
  return pack_halves(x.x, x.y);
}

INLINE bool overflowed(const Watch *watch) { return as_float(*watch) >= 65520.0f; }
#endif

INLINE uint2 watch_4(Watch *watch, float4 x) { return (uint2)(watch_2(watch, x.lo), watch_2(watch, x.hi)); }
INLINE uint4 watch_8(Watch *watch, float8 x) { return (uint4)(watch_4(watch, x.lo), watch_4(watch, x.hi)); }

/* A watch is never negative, so this changes no bit; but a store of it has to wait for the watch. ptxas would otherwise
 * put off all the watching until a tile's last store, and keep every float in a register for that. */
INLINE uint after_watching(const Watch *watch, uint bits) { return bits | (*watch & 0x80000000); }

#define WATCHED(lanes, Words, first)                                                                                   \
  INLINE Words pack_watched_##lanes(Watch *watch, float##lanes x) {                                                    \
    Words bits = watch_##lanes(watch, x);                                                                              \
    first = after_watching(watch, first);                                                                              \
    return bits;                                                                                                       \
  }                                                                                                                    \
  INLINE void store_watched_##lanes(Watch *watch, global ushort *to, float##lanes x) {                                 \
    *(global Words *)to = pack_watched_##lanes(watch, x);                                                              \
  }
WATCHED(2, uint, bits)
WATCHED(4, uint2, bits.x)
WATCHED(8, uint4, bits.x)
INLINE void store_watched_1(Watch *watch, global ushort *to, float x) { *to = (ushort)watch_2(watch, (float2)x); }

INLINE float round_half_1(float x) { return unpack_halves(pack_halves(x, x)).x; }

INLINE float power_of_2(float x) {
  float y;
  __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

/* Within (2 + 1.2 |x|) ulp; results below 2^-126 are 0. */
INLINE float exp_1(float x) { return power_of_2(x * 1.44269504f); }

/* Within 2 ulp, for a divisor below 2^126; above, 0. */
INLINE float divide_1(float a, float b) {
  float y;
  __asm__("div.approx.ftz.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
  return y;
}

/* These two are within 1e-6, absolutely, in half the instructions of those in math.cl. The polynomial is fitted to
 * log2(erfc(a)), and goes on falling past the fitted range. */
INLINE float fast_erf_1(float x) {
  const float a = __builtin_fabsf(x);
  const float p = ((((-0.00294415723f * a + 0.0295900404f) * a - 0.148665622f) * a - 0.918509364f) * a - 1.62788904f);
  return __builtin_copysignf(1 - power_of_2(p * a), x);
}

INLINE float fast_tanh_1(float x) { return 1 - divide_1(2, power_of_2(x * 2.88539008f) + 1); }

/* The same angle within half a turn of 0. Two floats hold 1 / 2 pi closely enough for angles up to 1e8. */
INLINE float reduced_angle(float x) {
  const float high = 0x1.45f306p-3f, low = 0x1.b9391p-28f;
  const float turns = __builtin_fmaf(x, low, __builtin_fmaf(x, high, -rint(x * high)));
  return (turns - rint(turns)) * 6.28318531f;
}

/* The library's functions branch to a long reduction, which would serialize the tensor cores. The instruction's error
 * is absolute, so a small sine, as in sin(x) / x, comes from its series. */
INLINE float fast_sin_1(float x) {
  float y;
  __asm__("sin.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(reduced_angle(x)));
  return __builtin_fabsf(x) < 0.0625f ? x * (1 - x * x * (1.0f / 6)) : y;
}

INLINE float fast_cos_1(float x) {
  float y;
  __asm__("cos.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(reduced_angle(x)));
  return y;
}

/* Correctly rounded, which the driver's own compiler does not make of a / b or sqrt(x). */
INLINE float exact_div_1(float a, float b) {
  float y;
  __asm__("div.rn.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
  return y;
}

INLINE float exact_sqrt_1(float x) {
  float y;
  __asm__("sqrt.rn.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

/* NaN if either is. */
#if CAPABILITY >= 80
#define EXTREME(name, beats)                                                                                           \
  INLINE float name##_1(float a, float b) {                                                                            \
    float y;                                                                                                           \
    __asm__(#name ".NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));                                                  \
    return y;                                                                                                          \
  }
#else
#define EXTREME(name, beats)                                                                                           \
  INLINE float name##_1(float a, float b) { return b beats a || b != b ? b : a; }
#endif
EXTREME(min, <)
EXTREME(max, >)

#define BY_HALVES(n, h)                                                                                                \
  INLINE float##n min_##n(float##n a, float##n b) { return (float##n)(min_##h(a.lo, b.lo), min_##h(a.hi, b.hi)); }     \
  INLINE float##n max_##n(float##n a, float##n b) { return (float##n)(max_##h(a.lo, b.lo), max_##h(a.hi, b.hi)); }     \
  INLINE float##n round_half_##n(float##n x) { return (float##n)(round_half_##h(x.lo), round_half_##h(x.hi)); }        \
  INLINE float##n exp_##n(float##n x) { return (float##n)(exp_##h(x.lo), exp_##h(x.hi)); }                             \
  INLINE float##n fast_erf_##n(float##n x) { return (float##n)(fast_erf_##h(x.lo), fast_erf_##h(x.hi)); }              \
  INLINE float##n fast_tanh_##n(float##n x) { return (float##n)(fast_tanh_##h(x.lo), fast_tanh_##h(x.hi)); }           \
  INLINE float##n fast_sin_##n(float##n x) { return (float##n)(fast_sin_##h(x.lo), fast_sin_##h(x.hi)); }              \
  INLINE float##n fast_cos_##n(float##n x) { return (float##n)(fast_cos_##h(x.lo), fast_cos_##h(x.hi)); }              \
  INLINE float##n exact_sqrt_##n(float##n x) { return (float##n)(exact_sqrt_##h(x.lo), exact_sqrt_##h(x.hi)); }        \
  INLINE float##n exact_div_##n(float##n a, float##n b) {                                                              \
    return (float##n)(exact_div_##h(a.lo, b.lo), exact_div_##h(a.hi, b.hi));                                           \
  }                                                                                                                    \
  INLINE float##n divide_##n(float##n a, float##n b) {                                                                 \
    return (float##n)(divide_##h(a.lo, b.lo), divide_##h(a.hi, b.hi));                                                 \
  }
BY_HALVES(2, 1)
BY_HALVES(4, 2)
BY_HALVES(8, 4)
BY_HALVES(16, 8)

INLINE uint pack_bytes(int4 x) {
  uint bits;
  __asm__("{.reg .b32 l, h; prmt.b32 l, %1, %2, 0x40; prmt.b32 h, %3, %4, 0x40; prmt.b32 %0, l, h, 0x5410;}"
          : "=r"(bits)
          : "r"(x.s0), "r"(x.s1), "r"(x.s2), "r"(x.s3));
  return bits;
}

/* One instruction, which clang cannot copy into each use of the result as it would a shift. */
INLINE uint top_byte(uint word) {
  __asm__("prmt.b32 %0, %0, 0, 0x4443;" : "+r"(word));
  return word;
}

#define DOT_OF(signs, types)                                                                                           \
  INLINE int dot_##signs(uint a, uint b, uint c) {                                                                     \
    __asm__("dp4a." types " %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));                                              \
    return c;                                                                                                          \
  }
DOT_OF(uu, "u32.u32")
DOT_OF(us, "u32.s32")
DOT_OF(su, "s32.u32")
DOT_OF(ss, "s32.s32")

/* Bytes move as whole words, since clang would move them one by one. */
#define BYTES(type)                                                                                                    \
  INLINE int4 unpack_##type(uint w) { return (int4)((type)w, (type)(w >> 8), (type)(w >> 16), (type)(w >> 24)); }      \
  INLINE int4 load_##type##_4(const global type *from) { return unpack_##type(*(const global uint *)from); }           \
  INLINE int8 load_##type##_8(const global type *from) {                                                               \
    const uint2 w = *(const global uint2 *)from;                                                                       \
    return (int8)(unpack_##type(w.x), unpack_##type(w.y));                                                             \
  }                                                                                                                    \
  INLINE void store_##type##_4(global type *to, int4 x) { *(global uint *)to = pack_bytes(x); }                        \
  INLINE void store_##type##_8(global type *to, int8 x) {                                                              \
    *(global uint2 *)to = (uint2)(pack_bytes(x.lo), pack_bytes(x.hi));                                                 \
  }
BYTES(char)
BYTES(uchar)

/* The word of the work-item whose place in the warp differs by `mask`. */
INLINE uint exchange(uint word, int mask) {
  ASM("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(word) : "r"(mask));
  return word;
}

/* Whether this group is the last of `parts` to arrive; if so it sees what the others wrote, and the count is 0 again.
 */
INLINE bool arrives_last(global uint *count, uint parts) {
  uint before = 0, last;
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (get_local_id(0) == 0)
    ASM("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(count), "r"(parts - 1) : "memory");
  ASM("{.reg .pred p; setp.eq.u32 p, %1, %2; bar.red.popc.u32 %0, 0, p;}"
      : "=r"(last)
      : "r"(before), "r"(parts - 1)
      : "memory");
  return last;
}

/* A chain's queue counts the tiles that were drawn and, in another cache line, those that are done. A group waits only
 * for tiles that running groups have drawn, so no order of scheduling can block it. Both counts wrap to 0 at the end.
 */
INLINE uint draw_tile(global uint *queue, uint draws, local uint *drawn) {
  if (get_local_id(0) == 32) {
    uint tile;
    ASM("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(tile) : "l"(queue), "r"(draws - 1) : "memory");
    *drawn = tile;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return *drawn;
}

INLINE void await_tiles(global uint *queue, uint count) {
  for (uint done = 0; get_local_id(0) == 0 && done < count;)
    ASM("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(done) : "l"(queue + QUEUE_ROW) : "memory");
  group_barrier();
}

/* What a step's begin() may ask while it prepares: whether the tiles that it will wait for are done. That orders no
 * memory. All of a group ask together. */
typedef struct {
  const global uint *queue;
  uint count;
} Gate;

#define OPEN_GATE                                                                                                      \
  (Gate) { 0, 0 }

INLINE bool is_open(Gate gate) {
  if (!gate.count) return true;
  uint done = 0, open;
  if (get_local_id(0) == 0) ASM("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(done) : "l"(gate.queue + QUEUE_ROW));
  ASM("{.reg .pred p; setp.ge.u32 p, %1, %2; bar.red.popc.u32 %0, 0, p;}" : "=r"(open) : "r"(done), "r"(gate.count));
  return open;
}

INLINE void finish_tile(global uint *queue, uint tiles) {
  group_barrier();
  if (get_local_id(0) == 0)
    ASM("red.release.gpu.global.inc.u32 [%0], %1;" ::"l"(queue + QUEUE_ROW), "r"(tiles - 1) : "memory");
}

/* A long chain's table has a row for each step: this, and then each buffer's pointer and offset. */
#define STEP(kind, starts_phase, buffers)                                                                              \
  { kind, (starts_phase) << 16 | (buffers) }

/* How far a group has come in that table. The last four count tiles. */
typedef struct {
  constant uint2 *row;
  uint step;
  uint first;   /* of that step */
  uint awaited; /* those of the earlier phases */
  uint near;    /* and of all but the last of them */
  uint seen;    /* the most that the group has waited for */
} Place;

/* Goes on to the tile's step, and returns its kind. */
INLINE uint find_step(Place *place, uint tile, const local uint *tiles_of_kind) {
  NO_UNROLL
  while (tile - place->first >= tiles_of_kind[place->row->x]) {
    place->first += tiles_of_kind[place->row->x];
    place->row += 1 + (place->row->y & 0xffff);
    place->step++;
    if (place->row->y >> 16) place->near = place->awaited, place->awaited = place->first;
  }
  return place->row->x;
}

/* A group that is far ahead sleeps between its looks, and so leaves the count's cache line to those whose turn is next.
 */
INLINE void await_earlier_phases(global uint *queue, Place *place) {
  if (place->seen == place->awaited) return;
  place->seen = place->awaited;
  while (get_local_id(0) == 0) {
    uint done;
    ASM("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(done) : "l"(queue + QUEUE_ROW) : "memory");
    if (done >= place->awaited) break;
    if (done < place->near) ASM("nanosleep.u32 256;");
  }
  group_barrier();
}

/* Past this multiprocessor's own cache. */
INLINE uint4 load_fresh(const global void *from) {
  uint x, y, z, w;
  ASM("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"(from));
  return (uint4)(x, y, z, w);
}

/* clang must compute x before this point, and move no use of it above. It costs no instruction. */
#define KEEP(R, x) ASM("" : R(x))

INLINE uint4 computed_here(uint4 words) {
  uint each[4] = {words.x, words.y, words.z, words.w};
  EACH(i, 4) KEEP("+r", each[i]);
  return (uint4)(each[0], each[1], each[2], each[3]);
}

INLINE void prefetch_line(const global void *from) { ASM("prefetch.global.L2 [%0];" ::"l"(from)); }

#if CAPABILITY >= 80

INLINE uint local_address(const local void *pointer) { return (uint)(size_t)pointer; }

/* Staging puts 16 bytes in local memory. A copy is asynchronous, and gives zeros after its first `bytes`. */
INLINE void stage_copy(local uchar *to, const global void *from, int bytes) {
  ASM("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(local_address(to)), "l"(from), "r"(bytes));
}

/* The same through this multiprocessor's own cache. */
INLINE void stage_cached(local uchar *to, const global void *from, int bytes) {
  ASM("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(local_address(to)), "l"(from), "r"(bytes));
}

/* The same in several copies, for a piece that is only aligned to `size` bytes. */
#define STAGE_BY(size)                                                                                                 \
  INLINE void stage_by_##size(local uchar *to, const global void *from, int bytes) {                                   \
    EACH(i, 16 / size) {                                                                                               \
      const int own = LESSER(bytes > i * size ? bytes - i * size : 0, size);                                           \
      ASM("cp.async.ca.shared.global [%0], [%1], " #size ", %2;" ::"r"(local_address(to + i * size)),                  \
          "l"((const global uchar *)from + i * size), "r"(own));                                                       \
    }                                                                                                                  \
  }
STAGE_BY(4)
STAGE_BY(8)

#if CAPABILITY == 90
INLINE void prefetch_bytes(const global void *from, uint bytes) {
  ASM("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

/* The policy for what is read once: it is the first to leave the second cache. */
INLINE ulong evict_first(void) {
  ulong policy;
  __asm__("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return policy;
}

/* With a policy, ptxas 13.0 makes an illegal instruction of a copy to an address that has a uniform addend. It finds
 * none behind an xor with the group's second coordinate, which it does not know to be 0. */
INLINE void stage_once(local uchar *to, const global void *from, int bytes) {
  ASM("{.reg .b32 to; mov.u32 to, %%ctaid.y; xor.b32 to, to, %0;"
      "cp.async.cg.shared.global.L2::cache_hint [to], [%1], 16, %2, %3;}" ::"r"(local_address(to)),
      "l"(from), "r"(bytes), "l"(evict_first()));
}
#else
#define stage_once stage_copy
#endif

INLINE void stage_halves(local uchar *to, float8 x) { *(local uint4 *)to = pack_8(x); }
INLINE void stage_watched(Watch *watch, local uchar *to, float8 x) { *(local uint4 *)to = pack_watched_8(watch, x); }

INLINE void stage_bytes(local uchar *to, int16 x) {
  *(local uint4 *)to = (uint4)(pack_bytes(x.s0123), pack_bytes(x.s4567), pack_bytes(x.s89ab), pack_bytes(x.scdef));
}

#define END_COPIES() ASM("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(pending) ASM("cp.async.wait_group %0;" ::"n"(pending) : "memory")

/* Four 8 x 8 matrices of halves; each work-item names one row. `how` is "" or ".trans". */
#define LOAD_MATRICES(how, r, from)                                                                                    \
  ASM("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"                                        \
      : "=r"((r)[0]), "=r"((r)[1]), "=r"((r)[2]), "=r"((r)[3])                                                         \
      : "r"(local_address(from))                                                                                       \
      : "memory")

/* A warp's c[16 x 8] += a[16 x 32 bytes] * b[32 bytes x 8]. */
#define MMA(form, R, c, a, b)                                                                                          \
  __asm__("mma.sync.aligned.m16n8" form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"             \
          : R((c)[0]), R((c)[1]), R((c)[2]), R((c)[3])                                                                 \
          : "r"((a)[0]), "r"((a)[1]), "r"((a)[2]), "r"((a)[3]), "r"((b)[0]), "r"((b)[1]))
#define MMA_HALVES(c, a, b) MMA("k16.row.col.f32.f16.f16.f32", "+f", c, a, b)
#define MMA_BYTES(types, c, a, b) MMA("k32.row.col.s32." types ".s32", "+r", c, a, b)

/* Four warps' c[64 x n] += a[64 x 32 bytes] * b[32 bytes x n], from rows of 128 swizzled bytes in local memory. */
#define WGMMA_N(n, form, rest, R, c, a, b)                                                                             \
  ASM("wgmma.mma_async.sync.aligned.m64n" #n form " {" SUMS_##n "}, %0, %1, " rest ";"                                 \
      : "+l"(a), "+l"(b), OPERANDS_##n(R, c))
#define WGMMA_HALVES(n, c, a, b) WGMMA_N(n, "k16.f32.f16.f16", "1, 1, 1, 0, 0", "+f", c, a, b)
#define WGMMA_HALVES_ALONG_N(n, c, a, b) WGMMA_N(n, "k16.f32.f16.f16", "1, 1, 1, 0, 1", "+f", c, a, b)
#define WGMMA_BYTES(n, types, c, a, b) WGMMA_N(n, "k32.s32." types, "1", "+r", c, a, b)
#define WGMMA_PUBLISH() ASM("fence.proxy.async.shared::cta;" ::: "memory")
#define WGMMA_BEGIN() ASM("wgmma.fence.sync.aligned;" ::: "memory")
#define WGMMA_END() ASM("wgmma.commit_group.sync.aligned;" ::: "memory")
#define WGMMA_AWAIT(pending) ASM("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory")

INLINE ulong wgmma_descriptor(const local uchar *rows) {
  return (local_address(rows) & 0x3ffff) >> 4 | 1UL << 16 | 64UL << 32 | 1UL << 62;
}

#define SUMS_32 "%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17"
#define SUMS_64 SUMS_32 ",%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33"
#define SUMS_96 SUMS_64 ",%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49"
#define SUMS_128 SUMS_96 ",%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65"
#define SUMS_160 SUMS_128 ",%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81"
#define SUMS_192 SUMS_160 ",%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97"
#define SUMS_224 SUMS_192 ",%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113"
#define SUMS_256 SUMS_224 ",%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129"
#define OPERANDS_8(R, c) R((c)[0]), R((c)[1]), R((c)[2]), R((c)[3])
#define OPERANDS_32(R, c) OPERANDS_8(R, c), OPERANDS_8(R, c + 4), OPERANDS_8(R, c + 8), OPERANDS_8(R, c + 12)
#define OPERANDS_64(R, c) OPERANDS_32(R, c), OPERANDS_32(R, c + 16)
#define OPERANDS_96(R, c) OPERANDS_64(R, c), OPERANDS_32(R, c + 32)
#define OPERANDS_128(R, c) OPERANDS_64(R, c), OPERANDS_64(R, c + 32)
#define OPERANDS_192(R, c) OPERANDS_128(R, c), OPERANDS_64(R, c + 64)
#define OPERANDS_256(R, c) OPERANDS_128(R, c), OPERANDS_128(R, c + 64)

#endif
