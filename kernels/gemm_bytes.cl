/* The arithmetic of register_tiles.cl on words that hold TERMS of K each: four bytes, or two that were widened to
 * shorts. A macro with the instruction's name picks it. The sums are exact, and wrap.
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
#elif defined(NEON_DOT) && defined(ARM_ASSEMBLY) && A_SIGNED
  __asm__(".arch armv8.4-a\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#elif defined(NEON_DOT) && defined(ARM_ASSEMBLY)
  __asm__(".arch armv8.4-a\n udot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#else
  EACH(i, TERMS) {
    const Vector products = term_of(a, i, A_SIGNED) * term_of(b, i, B_SIGNED);
    sum = BY_LANES(as_int)(BY_LANES(as_uint)(sum) + BY_LANES(as_uint)(products));
  }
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
