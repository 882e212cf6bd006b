/* The arithmetic of register_tiles.cl on words that hold TERMS of K each: four bytes, or two that were widened to
 * shorts. A macro with the instruction's name picks it. The sums are exact, and wrap. BYTE_PAIRS keeps each as
 * two shorts, and so is only for a few products with small unsigned terms of B.
 *
 * A driver may not know the CPU's newer instructions, so they are assembly, which PoCL takes. Other drivers, and a PoCL
 * that compiles for narrower vectors, get the same sums in OpenCL C. Beware: PoCL drops, without a word, a line that
 * its LLVM cannot assemble. */

#if defined(POCL_DEVICE_ADDRESS_BITS) && defined(__x86_64__)
#if defined(__AVX512BW__) || (defined(__AVX2__) && LANES <= 8)
#define X86_ASSEMBLY
#endif
#endif

#if defined(POCL_DEVICE_ADDRESS_BITS) && defined(__aarch64__)
#define ARM_ASSEMBLY
#endif

#if LANES == 16
#define BY_LANES(name) name##16
#elif LANES == 8
#define BY_LANES(name) name##8
#else
#define BY_LANES(name) name##4
#endif

/* The term in one place of each word. */
INLINE Vector term_of(Vector words, int place, bool is_signed) {
  const int shift = place * 32 / TERMS;
  return is_signed ? words << (24 - shift) >> 24 : words >> shift & 255;
}

INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
#if defined(AVX512_VNNI) && defined(X86_ASSEMBLY)
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(A_SIGNED ? b : a), "v"(A_SIGNED ? a : b));
#elif defined(AVX_VNNI) && defined(X86_ASSEMBLY) && __clang_major__ >= 12
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(A_SIGNED ? b : a), "x"(A_SIGNED ? a : b));
#elif defined(SHORTS) && defined(X86_ASSEMBLY)
  Vector products;
  __asm__("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
#elif defined(BYTE_PAIRS) && defined(X86_ASSEMBLY)
  Vector products;
  __asm__("vpmaddubsw %2, %3, %1\n vpaddw %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
#elif defined(BYTE_PAIRS)
  typedef short Shorts __attribute__((ext_vector_type(2 * LANES)));
  const Shorts x = __builtin_astype(a, Shorts), y = __builtin_astype(b, Shorts);
  const Shorts pairs = (x << 8 >> 8) * (y & (short)255) + (x >> 8) * (y >> 8);
  sum = __builtin_astype(__builtin_astype(sum, Shorts) + pairs, Vector);
#elif defined(NEON_DOT) && defined(ARM_ASSEMBLY)
  /* sdot or udot, as its bits: LLVM takes the name only for a CPU that it knows to have them. */
  __asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
          ".set .Lnumber_of_v\\n, \\n\n"
          ".endr\n"
          ".inst %c3 + .Lnumber_of_%0 + (.Lnumber_of_%1 << 5) + (.Lnumber_of_%2 << 16)"
          : "+w"(sum)
          : "w"(a), "w"(b), "i"(A_SIGNED ? 0x4e809400 : 0x6e809400));
#else
  EACH(i, TERMS) {
    const Vector products = term_of(a, i, A_SIGNED) * term_of(b, i, B_SIGNED);
    sum = BY_LANES(as_int)(BY_LANES(as_uint)(sum) + BY_LANES(as_uint)(products));
  }
#endif
  return sum;
}

/* What multiply_add() has summed, as integers. */
INLINE Vector total_of(Vector sum) {
#if defined(BYTE_PAIRS) && defined(X86_ASSEMBLY)
  __asm__("vpmaddwd %2, %1, %0" : "=v"(sum) : "v"(sum), "v"((Vector)0x10001));
#elif defined(BYTE_PAIRS)
  sum = (sum << 16 >> 16) + (sum >> 16);
#endif
  return sum;
}

/* A weight stays bytes in its panel. */
INLINE Vector read_panel(const global uchar *panel, ptrdiff_t place) {
#if TERMS == 4
  return ((const global Vector *)panel)[place];
#else
#if B_SIGNED
  typedef char Bytes __attribute__((ext_vector_type(2 * LANES)));
#else
  typedef uchar Bytes __attribute__((ext_vector_type(2 * LANES)));
#endif
  typedef short Shorts __attribute__((ext_vector_type(2 * LANES)));
  return __builtin_astype(__builtin_convertvector(((const global Bytes *)panel)[place], Shorts), Vector);
#endif
}
