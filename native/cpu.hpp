// What this x86 processor can run. __builtin_cpu_supports would need a runtime library that Clang
// does not link on Windows.
#pragma once
#if defined(SOFTHULL_X86)
#include <cpuid.h>

namespace softhull {

inline bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// `registers` are the bits of XCR0 that say that the system saves them when it switches threads.
inline bool has_vectors(unsigned extensions, unsigned registers) {
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return false;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, extensions)) return false;
  __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  return has_all(a, registers);
}

inline bool has_avx2() { return has_vectors(bit_AVX2, 0x06); }

inline bool has_avx512() {
  return has_vectors(bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW, 0xe6);
}

}  // namespace softhull
#endif
