#include "cpu.h"

#include <gpufuse/gpufuse.h>

#if defined(__x86_64__) && defined(__GNUC__)
#include <cpuid.h>

/* An instruction also needs the system to save the registers that it uses, which XCR0 tells. */
uint64_t gfbi_cpu_features(void) {
  enum { EXTENDED_LEAF = 7, AVX_VNNI_BIT = 1 << 4, AVX_REGISTERS = 0x06, AVX512_REGISTERS = 0xe6 };
  unsigned a, b, c, d, saved;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE)) return 0;
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(EXTENDED_LEAF, 0, &a, &b, &c, &d)) return 0;

  uint64_t features = 0;
  if ((saved & AVX512_REGISTERS) == AVX512_REGISTERS && b & bit_AVX512VL && c & bit_AVX512VNNI)
    features |= GFB_FEATURE_AVX512_VNNI;
  if (a < 1) return features; /* the last sub-leaf */
  __cpuid_count(EXTENDED_LEAF, 1, a, b, c, d);
  if ((saved & AVX_REGISTERS) == AVX_REGISTERS && a & AVX_VNNI_BIT) features |= GFB_FEATURE_AVX_VNNI;
  return features;
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

uint64_t gfbi_cpu_features(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? GFB_FEATURE_NEON_DOT : 0; }

#else
uint64_t gfbi_cpu_features(void) { return 0; }
#endif
