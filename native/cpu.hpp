// What this x86 processor can run. __builtin_cpu_supports would need a runtime library that Clang
// does not link on Windows.
#pragma once
#if defined(SOFTHULL_X86)
#include <cpuid.h>
#if defined(__APPLE__)
#include <sys/sysctl.h>

#include <cstdio>
#endif

namespace softhull {

inline bool has_all(unsigned bits, unsigned wanted) {
  return (bits & wanted) == wanted;
}

// `registers` are the bits of XCR0 that say that the system saves them when it switches threads.
inline bool has_vectors(unsigned extensions, unsigned registers) {
  unsigned a;
  unsigned b;
  unsigned c;
  unsigned d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA)) {
    return false;
  }
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, extensions)) {
    return false;
  }
  __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  return has_all(a, registers);
}

inline bool has_avx2() {
  return has_vectors(bit_AVX2, 0x06);
}

#if defined(__APPLE__)
// Darwin masks AVX-512 in XCR0 until a thread first uses it, and tells of it by sysctl. Before
// Darwin 21.3, which is macOS 12.2, it could lose the mask registers, so those releases get AVX2.
inline bool darwin_saves_avx512() {
  int enabled = 0;
  int major = 0;
  int minor = 0;
  char release[64] = {};
  size_t size = sizeof enabled;
  if (sysctlbyname("hw.optional.avx512f", &enabled, &size, nullptr, 0) || !enabled) {
    return false;
  }
  size = sizeof release - 1;
  if (sysctlbyname("kern.osrelease", release, &size, nullptr, 0)) {
    return false;
  }
  if (std::sscanf(release, "%d.%d", &major, &minor) != 2) {
    return false;
  }
  return major > 21 || (major == 21 && minor >= 3);
}
#endif

inline bool has_avx512() {
  const unsigned extensions = bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW;
#if defined(__APPLE__)
  return has_vectors(extensions, 0x06) && darwin_saves_avx512();
#else
  return has_vectors(extensions, 0xe6);
#endif
}

}  // namespace softhull
#endif
