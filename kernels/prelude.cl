/* Starts every program. CPU, CAPABILITY and a chain's QUEUE_ROW describe the target.
 *
 * A template's tile(PARAMETERS, index, shared) computes one tile with all THREADS work-items of its group. PARAMETERS
 * declares the step's buffers and ARGUMENTS passes them on. A hook's index counts vectors along the axis of its lanes
 * and elements along the others; hooks guard a partial last vector, and templates call them within range.
 *
 * A parameter that follows from ranged sizes is a variable, which those two macros bring along. A function that needs
 * no buffer ends its lists with SIZE_PARAMETERS and SIZE_ARGUMENTS instead. */

#pragma clang diagnostic ignored "-Weverything" /* which a driver would print in the app's terminal */

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#if CAPABILITY
#define NO_UNROLL _Pragma("nounroll") /* before version 16, clang does not pass the other form on to ptxas */
#else
#define NO_UNROLL _Pragma("unroll 1")
#endif
#define EACH(i, count)                                                                                                 \
  UNROLL                                                                                                               \
  for (int i = 0; i < (count); i++)
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))

/* For a loop whose count may be a variable. PoCL 7's compiler can crash on the remainder that unrolling leaves. */
#if defined(POCL_DEVICE_ADDRESS_BITS) && __clang_major__ >= 18
#define OPEN_UNROLL(pragma)
#else
#define OPEN_UNROLL(pragma) _Pragma(pragma)
#endif

/* For a value that outlives its place in local memory. PoCL 7 would load it again after a barrier, and not keep it. */
#ifdef POCL_DEVICE_ADDRESS_BITS
#define LOADED_ONCE volatile
#else
#define LOADED_ONCE
#endif

/* For a value that only some of a group share. Intel's CPU runtime would keep what a built-in function makes of it
 * once for the whole group, across a barrier. The extension tells that driver. */
#ifdef cl_intel_vec_len_hint
#define EACH_ITS_OWN volatile
#else
#define EACH_ITS_OWN
#endif

/* Clang knows nothing of a group's size on NVIDIA, so a remainder tells it the range. */
#if CAPABILITY
#define THREAD (THREADS > 1 ? (int)(local_id() % THREADS) : 0)
#else
#define THREAD (THREADS > 1 ? (int)get_local_id(0) : 0)
#endif

/* `value`, or the last below `count`; free when blocks of `block` divide the count. */
#if CAPABILITY
#define WITHIN(value, count, block)                                                                                    \
  (!__builtin_constant_p(count) || (count) % (block) ? LESSER(value, (count)-1) : (value))
#else
#define WITHIN(value, count, block) ((count) % (block) ? LESSER(value, (count)-1) : (value))
#endif

#if CPU
/* A CPU indexes private arrays at no cost, and an app's buffer need not be aligned for its widest vector. */
#define GPU_UNROLL
#define UNALIGNED(type, lanes) unaligned_##type##lanes
#define DECLARE_UNALIGNED(type)                                                                                        \
  typedef type##2 __attribute__((aligned(1))) UNALIGNED(type, 2);                                                      \
  typedef type##4 __attribute__((aligned(1))) UNALIGNED(type, 4);                                                      \
  typedef type##8 __attribute__((aligned(1))) UNALIGNED(type, 8);                                                      \
  typedef type##16 __attribute__((aligned(1))) UNALIGNED(type, 16)
DECLARE_UNALIGNED(float);
DECLARE_UNALIGNED(int);
DECLARE_UNALIGNED(short);
DECLARE_UNALIGNED(ushort);
DECLARE_UNALIGNED(char);
DECLARE_UNALIGNED(uchar);
#define LOAD(type, lanes, from) (*(const global UNALIGNED(type, lanes) *)(from))
#define STORE(type, lanes, to, value) (*(global UNALIGNED(type, lanes) *)(to) = (value))
#define LOAD_ALTERNATE(type, lanes, from)                                                                              \
  (type##lanes)(LOAD(type, lanes, from).even, LOAD(type, lanes, from + lanes - 1).odd)
#define SPACED_4(p, stride) (p)[0], (p)[stride], (p)[2 * stride], (p)[3 * stride]
#define SPACED_8(p, stride) SPACED_4(p, stride), SPACED_4(p + 4 * stride, stride)
#define SPACED_16(p, stride) SPACED_8(p, stride), SPACED_8(p + 8 * stride, stride)
#define SPACED(lanes, p, stride) SPACED_##lanes(p, (ptrdiff_t)(stride))
#define SPACED_LANES(lanes, p, stride) SPACED(lanes, p, stride) /* where `lanes` is a macro */
#define LOAD_STRIDED(type, lanes, from, stride) (type##lanes)(SPACED(lanes, from, stride))
#define LOAD_ALIGNED LOAD
#define STORE_ALIGNED STORE
#define CHOOSE(mask, a, b) ((mask) ? (a) : (b))
#else
#define GPU_UNROLL UNROLL
#define LOAD(type, lanes, from) vload##lanes(0, from)
#define STORE(type, lanes, to, value) vstore##lanes(value, 0, to)
#define LOAD_ALIGNED(type, lanes, from) (*(const global type##lanes *)(from))
#define STORE_ALIGNED(type, lanes, to, value) (*(global type##lanes *)(to) = (value))
#define CHOOSE(mask, a, b) select(b, a, mask) /* Oclgrind misreads what clang makes of a vector's ?: */
#endif

/* OpenCL's prefetch() does nothing on a CPU. Clang's built-in has no form in SPIR-V, and ends Mesa's process, so it is
 * for drivers that compile straight to a CPU's code, and for Intel's CPU runtime, which alone has this extension. */
#if defined(__x86_64__) || defined(__aarch64__) || defined(cl_intel_vec_len_hint)
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)
#elif CAPABILITY
#define PREFETCH(address) prefetch_line(address)
#else
#define PREFETCH(address) ((void)0)
#endif

#define AHEAD_BYTES 4096 /* of a stream from memory, that are on their way */

/* Intel's CPU runtime takes a negated float to be the same in all work-items, and keeps one copy of it across a
 * barrier. So it gets none: not from a minus sign, and not from a difference that is fused with a product. */
#if !CPU && defined(cl_intel_vec_len_hint)
#pragma OPENCL FP_CONTRACT OFF
#define NEGATE(x) ((x)*as_float(as_uint(-1.0f) | (uint)get_group_id(1))) /* a -1 that the compiler cannot see */
#else
#define NEGATE(x) (-(x))
#endif

#define NARROW(type, lanes, value) convert_##type##lanes(value)
#define EACH_LANE(lanes) GPU_UNROLL for (int lane = 0; lane < (lanes); lane++)
#define LANES_2 (int2)(0, 1)
#define LANES_4 (int4)(0, 1, 2, 3)
#define LANES_8 (int8)(0, 1, 2, 3, 4, 5, 6, 7)
#define LANES_16 (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)

/* Declares an array that should end in registers, though it is passed to functions or has constant indices. Clang takes
 * the address of element 0 for that of the array, which Mesa sees as a cast and keeps in memory; so 0 is left out. */
#if CPU || CAPABILITY
#define IN_REGISTERS(type, name, count) type name[count]
#else
#define IN_REGISTERS(type, name, count) type name##_from_1[(count) + 1], *const name = &name##_from_1[1]
#endif

/* An array's first elements as a list, and a vector's lanes assigned to them. */
#define ELEMENTS_1(array) (array)[0]
#define ELEMENTS_2(array) (array)[0], (array)[1]
#define ELEMENTS_4(array) ELEMENTS_2(array), ELEMENTS_2(array + 2)
#define ELEMENTS_8(array) ELEMENTS_4(array), ELEMENTS_4(array + 4)
#define ELEMENTS_16(array) ELEMENTS_8(array), ELEMENTS_8(array + 8)
#define UNPACK_1(array, vector) (array)[0] = vector
#define UNPACK_2(array, vector) (array)[0] = vector.s0, (array)[1] = vector.s1
#define UNPACK_4(array, vector) UNPACK_2(array, vector.lo), UNPACK_2(array + 2, vector.hi)
#define UNPACK_8(array, vector) UNPACK_4(array, vector.lo), UNPACK_4(array + 4, vector.hi)
#define UNPACK_16(array, vector) UNPACK_8(array, vector.lo), UNPACK_8(array + 8, vector.hi)
#define FOR_WIDTH(macro, lanes) macro##_##lanes
#define ELEMENTS(lanes, array) FOR_WIDTH(ELEMENTS, lanes)(array)

/* No private vector is reached through a cast pointer: Mesa would keep it in scratch memory, and some of Qualcomm's
 * compilers get that wrong. LANES_OF declares an array with a vector's lanes, and NEW_LANES one to make a VECTOR_OF. On
 * a GPU, unrolling leaves these in registers. A CPU may keep the loop, and moves a union's vector at once. */
#if CPU
#define NEW_LANES(type, lanes, array)                                                                                  \
  union {                                                                                                              \
    type##lanes whole;                                                                                                 \
    type each[lanes];                                                                                                  \
  } array##_union;                                                                                                     \
  type *const array = array##_union.each
#define VECTOR_OF(type, lanes, array) array##_union.whole
#define LANES_OF(type, lanes, array, vector)                                                                           \
  NEW_LANES(type, lanes, array);                                                                                       \
  array##_union.whole = vector
#else
#define NEW_LANES(type, lanes, array) IN_REGISTERS(type, array, lanes)
#define VECTOR_OF(type, lanes, array) (type##lanes)(ELEMENTS(lanes, array))
#define LANES_OF(type, lanes, array, vector)                                                                           \
  NEW_LANES(type, lanes, array);                                                                                       \
  FOR_WIDTH(UNPACK, lanes)(array, vector)
#endif

/* X(lanes, the suffix of OpenCL's names) */
#define EACH_WIDTH(X) X(1, ) X(2, 2) X(4, 4) X(8, 8) X(16, 16)
