/* Halves, bytes and the exponential in standard OpenCL; nvidia.cl has the same names. */

/* Halves are converted in private memory, since PoCL's vload_half and vstore_half take an aligned address for granted.
 * A GPU does that a lane at a time, which Mesa keeps in registers. */
#if CPU || defined(POCL_DEVICE_ADDRESS_BITS)
#define HALVES_IN_UNION(lanes, n)                                                                                      \
  typedef union {                                                                                                      \
    ushort##n bits;                                                                                                    \
    ushort each[lanes];                                                                                                \
  } Halves##lanes;                                                                                                     \
  INLINE float##n from_halves_##lanes(ushort##n bits) {                                                                \
    const Halves##lanes halves = {bits};                                                                               \
    return vload_half##n(0, (const half *)halves.each);                                                                \
  }                                                                                                                    \
  INLINE ushort##n to_halves_##lanes(float##n x) {                                                                     \
    Halves##lanes halves;                                                                                              \
    vstore_half##n##_rte(x, 0, (half *)halves.each);                                                                   \
    return halves.bits;                                                                                                \
  }
EACH_WIDTH(HALVES_IN_UNION)
#else
INLINE float from_halves_1(ushort scalar) { return vload_half(0, (const half *)&scalar); }

INLINE ushort to_halves_1(float x) {
  ushort scalar;
  vstore_half_rte(x, 0, (half *)&scalar);
  return scalar;
}

#define HALVES_BY_LANE(n, h)                                                                                           \
  INLINE float##n from_halves_##n(ushort##n bits) {                                                                    \
    return (float##n)(from_halves_##h(bits.lo), from_halves_##h(bits.hi));                                             \
  }                                                                                                                    \
  INLINE ushort##n to_halves_##n(float##n x) { return (ushort##n)(to_halves_##h(x.lo), to_halves_##h(x.hi)); }
HALVES_BY_LANE(2, 1)
HALVES_BY_LANE(4, 2)
HALVES_BY_LANE(8, 4)
HALVES_BY_LANE(16, 8)
#endif

#define ROUND_HALF(lanes, n)                                                                                           \
  INLINE float##n round_half_##lanes(float##n x) { return from_halves_##lanes(to_halves_##lanes(x)); }
EACH_WIDTH(ROUND_HALF)

INLINE float load_half_1(const global ushort *from) { return from_halves_1(*from); }
INLINE void store_half_1(global ushort *to, float x) { *to = to_halves_1(x); }

#define HALF_VECTORS(n, prefix, read, write)                                                                           \
  INLINE float##n prefix##load_half_##n(const global ushort *from) { return from_halves_##n(read(ushort, n, from)); }  \
  INLINE void prefix##store_half_##n(global ushort *to, float##n x) { write(ushort, n, to, to_halves_##n(x)); }
#define HALF_ACCESSES(n) HALF_VECTORS(n, , LOAD, STORE) HALF_VECTORS(n, aligned_, LOAD_ALIGNED, STORE_ALIGNED)
HALF_ACCESSES(2)
HALF_ACCESSES(4)
HALF_ACCESSES(8)
HALF_ACCESSES(16)

/* A Watch notes whether any finite float has been seen that rounds to an infinite half. */
#if CPU
/* Lanes are kept apart until the end of a tile, and a compiler drops the widths that it does not use. */
#define SEEN(lanes, n) int##n in_##lanes;
typedef struct {
  EACH_WIDTH(SEEN)
} Watch;
#define NOTE(lanes, watch, overflows) watch->in_##lanes |= overflows

INLINE bool overflowed(const Watch *watch) {
  const int8 in_8 = watch->in_16.lo | watch->in_16.hi | watch->in_8;
  const int4 in_4 = in_8.lo | in_8.hi | watch->in_4;
  const int2 in_2 = in_4.lo | in_4.hi | watch->in_2;
  return in_2.x | in_2.y | watch->in_1;
}
#else
typedef int Watch; /* Mesa would keep a structure in scratch memory */
#define NOTE(lanes, watch, overflows)                                                                                  \
  *watch |= lanes > 1 ? any(overflows) : any(-(overflows)) /* a scalar's truth is 1 */

INLINE bool overflowed(const Watch *watch) { return *watch; }
#endif

/* Floats go by their bits, less the sign, since some drivers take it that none is infinite. */
#define LEAST_OVERFLOW (0x477ff000u << 1) /* 65520 */
#define LEAST_INFINITE (0x7f800000u << 1)
#define WATCHED(lanes, n, prefix)                                                                                      \
  INLINE void prefix##store_watched_##lanes(Watch *watch, global ushort *to, float##n x) {                             \
    NOTE(lanes, watch, (as_uint##n(x) << 1) - LEAST_OVERFLOW < LEAST_INFINITE - LEAST_OVERFLOW);                       \
    prefix##store_half_##lanes(to, x);                                                                                 \
  }
#define WATCHED_VECTORS(n) WATCHED(n, n, ) WATCHED(n, n, aligned_)
WATCHED(1, , )
WATCHED_VECTORS(2)
WATCHED_VECTORS(4)
WATCHED_VECTORS(8)
WATCHED_VECTORS(16)

INLINE uint pack_bytes(int4 x) { return as_uint(convert_uchar4(x)); }

/* c plus the four products of the bytes in a and b, each of which is unsigned or signed. The sum wraps. The loader
 * defines MAKERS_DOT where the device really has Arm's or Qualcomm's extension.
 *
 * Arm's instruction takes bytes of like signs, and Qualcomm's signed ones and then unsigned. With its top bit flipped,
 * a byte of the other kind is 128 off, and a further product makes up for that; rows or columns of a tile share it. */
#define TOP_BITS 0x80808080u /* as signed bytes -128, and as unsigned ones 128 */
#if defined(INTEGER_DOT) && defined(cl_khr_integer_dot_product) &&                                                     \
    defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
INLINE int dot_uu(uint a, uint b, uint c) { return c + dot_4x8packed_uu_uint(a, b); }
INLINE int dot_us(uint a, uint b, uint c) { return c + dot_4x8packed_us_int(a, b); }
INLINE int dot_ss(uint a, uint b, uint c) { return c + dot_4x8packed_ss_int(a, b); }
#elif defined(MAKERS_DOT) &&                                                                                           \
    (defined(cl_arm_integer_dot_product_accumulate_int8) || defined(cl_arm_integer_dot_product_int8))
#ifdef cl_arm_integer_dot_product_accumulate_int8
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
#define ARM_DOT(a, b, c) arm_dot_acc(a, b, c)
#else
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define ARM_DOT(a, b, c) (as_uint(c) + arm_dot(a, b))
#endif
INLINE int dot_uu(uint a, uint b, uint c) { return ARM_DOT(as_uchar4(a), as_uchar4(b), c); }
INLINE int dot_ss(uint a, uint b, uint c) { return ARM_DOT(as_char4(a), as_char4(b), as_int(c)); }
INLINE int dot_us(uint a, uint b, uint c) { return dot_ss(a ^ TOP_BITS, b, c - dot_ss(TOP_BITS, b, 0)); }
#elif defined(MAKERS_DOT) && defined(cl_qcom_dot_product8)
#pragma OPENCL EXTENSION cl_qcom_dot_product8 : enable
INLINE int dot_us(uint a, uint b, uint c) { return qcom_dot8_acc(b, a, as_int(c)); }
INLINE int dot_uu(uint a, uint b, uint c) { return dot_us(a, b ^ TOP_BITS, c - dot_us(a, TOP_BITS, 0)); }
INLINE int dot_ss(uint a, uint b, uint c) { return dot_us(a ^ TOP_BITS, b, c - dot_us(TOP_BITS, b, 0)); }
#else
#define PLAIN_DOT(signs, left, right)                                                                                  \
  INLINE int dot_##signs(uint a, uint b, uint c) {                                                                     \
    const int4 products = convert_int4(as_##left##4(a)) * convert_int4(as_##right##4(b));                              \
    return c + products.x + products.y + products.z + products.w;                                                      \
  }
PLAIN_DOT(uu, uchar, uchar)
PLAIN_DOT(us, uchar, char)
PLAIN_DOT(ss, char, char)
#endif
INLINE int dot_su(uint a, uint b, uint c) { return dot_us(b, a, c); }

/* Within 2 ulp. Results below 2^-125 are 0, since subnormal numbers stall a CPU. Adding 1.5 * 2^23 rounds to an
 * integer and leaves it in the low bits; half of that power of two is built, so that 2^128 needs no special case. */
#define EXPONENTIAL(lanes, n)                                                                                          \
  INLINE float##n exp_##lanes(float##n x) {                                                                            \
    const float##n bounded = CHOOSE(x > 89.0f, (float##n)89, x);                                                       \
    const float##n shifted = bounded * 1.44269504f + 12582912.0f, power = shifted - 12582912.0f;                       \
    const float##n r = (bounded - power * 0.693359375f) + power * 2.12194440e-4f;                                      \
    const float##n series =                                                                                            \
        (((0.00278929252f * r + 0.0167383252f) * r + 0.0833325258f) * r + 0.333330318f) * r + 1.00000002f;             \
    const float##n scale = as_float##n((as_int##n(shifted) + 126) << 23);                                              \
    return CHOOSE(x < -86.5f, (float##n)0, ((series * r + 2.0f) * r + 2.0f) * scale);                                  \
  }
EACH_WIDTH(EXPONENTIAL)

#define QUOTIENT(lanes, n)                                                                                             \
  INLINE float##n divide_##lanes(float##n a, float##n b) { return a / b; }
EACH_WIDTH(QUOTIENT)

/* OpenCL lets a quotient be 2.5 ulp off, and a root 3. A fused multiply-add gives the remainder of such a guess
 * exactly: one step of Newton's method comes within 1 ulp, and then the remainders tell which neighbour is nearer. */
INLINE float neighbour(float x, bool further_from_0) { return as_float(as_int(x) + (further_from_0 ? 1 : -1)); }

INLINE float corrected_quotient(float a, float b, float guess) {
  const float near = guess + fma(-guess, b, a) / b, rest = fma(-near, b, a);
  const float other = neighbour(near, (rest > 0) == (a > 0));
  const float best = fabs(fma(-other, b, a)) < fabs(rest) ? other : near;
  return guess != 0 && isfinite(best) ? best : guess;
}

INLINE float corrected_root(float x, float guess) {
  const float near = guess + fma(-guess, guess, x) / (2 * guess);
  const float above = neighbour(near, true), below = neighbour(near, false);
  const float best = fma(-above, near, x) > 0 ? above : fma(-below, near, x) <= 0 ? below : near;
  return x >= 0x1p-100f && isfinite(best) ? best : guess; /* below that, the remainders would underflow */
}

#if defined(__x86_64__) || defined(__aarch64__) /* whose instructions round correctly */
#define EXACT(lanes, n)                                                                                                \
  INLINE float##n exact_div_##lanes(float##n a, float##n b) { return a / b; }                                          \
  INLINE float##n exact_sqrt_##lanes(float##n x) { return sqrt(x); }
EACH_WIDTH(EXACT)
#else
INLINE float exact_div_1(float a, float b) { return corrected_quotient(a, b, a / b); }
INLINE float exact_sqrt_1(float x) { return corrected_root(x, sqrt(x)); }

#define EXACT(n, h)                                                                                                    \
  INLINE float##n exact_div_##n(float##n a, float##n b) {                                                              \
    return (float##n)(exact_div_##h(a.lo, b.lo), exact_div_##h(a.hi, b.hi));                                           \
  }                                                                                                                    \
  INLINE float##n exact_sqrt_##n(float##n x) { return (float##n)(exact_sqrt_##h(x.lo), exact_sqrt_##h(x.hi)); }
EXACT(2, 1)
EXACT(4, 2)
EXACT(8, 4)
EXACT(16, 8)
#endif
