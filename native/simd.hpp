// Compiler vector types for the instruction set being built, and elementary functions on them.
#pragma once
#include <type_traits>

#include "api.hpp"

#define INLINE inline __attribute__((always_inline))
#define INLINED __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

namespace softhull {
namespace {

// A dense tile keeps tile_vectors x tile_sources sums in registers.
#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
constexpr int tile_vectors = 4;
constexpr int tile_sources = 6;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
constexpr int tile_vectors = 2;
constexpr int tile_sources = 6;
#elif defined(__aarch64__)
constexpr int vector_bytes = 16;
constexpr int tile_vectors = 4;
constexpr int tile_sources = 4;
#else
constexpr int vector_bytes = 16;
constexpr int tile_vectors = 2;
constexpr int tile_sources = 4;
#endif

template <class T>
constexpr bool is_single = std::is_same_v<T, float>;

template <class T>
struct Simd {
  using Whole = std::conditional_t<is_single<T>, std::int32_t, std::int64_t>;
  typedef T Vector __attribute__((vector_size(vector_bytes)));
  typedef Whole Wholes __attribute__((vector_size(vector_bytes)));
  typedef std::make_unsigned_t<Whole> Bits __attribute__((vector_size(vector_bytes)));
};

template <class T>
using Vector = typename Simd<T>::Vector;
template <class T>
constexpr int lanes = vector_bytes / sizeof(T);
template <class T>
constexpr T epsilon = is_single<T> ? T(0x1p-23) : T(0x1p-52);

template <class T>
INLINE Vector<T> load(const T* from) {
  Vector<T> v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class T>
INLINE void store(T* to, Vector<T> v) {
  __builtin_memcpy(to, &v, sizeof v);
}

template <class T>
INLINE Vector<T> splat(T x) {
  return x - Vector<T>{};
}

template <class A>
INLINE A larger(A a, A b) {
  return a > b ? a : b;
}

template <class A>
INLINE A smaller(A a, A b) {
  return a < b ? a : b;
}

template <class V>
INLINE V absolute(V x) {
  if constexpr (std::is_arithmetic_v<V>) {
    return x < 0 ? -x : x;
  } else {
    return V(decltype(x < x)(x) & ~decltype(x < x)(-V{}));  // clears the sign bits
  }
}

INLINE double lane_sum(Vector<double> x) {
  double sum = 0;
  UNROLL for (int l = 0; l < lanes<double>; l++) {
    sum += x[l];
  }
  return sum;
}

INLINE double lane_max(Vector<double> x) {
  double most = x[0];
  UNROLL for (int l = 1; l < lanes<double>; l++) {
    most = larger(x[l], most);
  }
  return most;
}

INLINE Index pieces(Index count, Index each) {
  return (count + each - 1) / each;
}

// 2^x for x <= 0, as 2^n 2^f with n whole and |f| <= 1/2. The polynomials are Chebyshev fits of
// (2^f - 1)/f, good to the last place. Tiny results are cut off, since subnormals are slow.
template <class T>
INLINE Vector<T> exp2(Vector<T> x) {
  using Bits = typename Simd<T>::Bits;
  constexpr int mantissa = is_single<T> ? 23 : 52;
  constexpr T rounder = T(3ull << (mantissa - 1));  // adding it leaves n in the lowest bits
  // The bits of negative numbers rise with their size, so this is max(x, -64) in one instruction.
  if constexpr (is_single<T>) {
    x = Vector<T>(smaller(Bits(x), Bits(splat(-64.f))));
  }
  const Vector<T> shifted = x + rounder;
  const Vector<T> f = x - (shifted - rounder);
  Vector<T> p;
  if constexpr (is_single<T>) {
    constexpr float terms[] = {1.33908634e-3f, 9.61808256e-3f, 5.55035711e-2f,
                               2.40226508e-1f, 6.93147188e-1f, 1.f};
    p = splat(1.54531629e-4f);
    UNROLL for (float term : terms) {
      p = p * f + term;
    }
  } else {
    constexpr double terms[] = {7.072585949269223e-9,
                                1.0178062445845774e-7,
                                1.3215442587921689e-6,
                                1.5252733829836119e-5,
                                1.5403530441736050e-4,
                                1.3333558146416935e-3,
                                9.6181291076068885e-3,
                                5.5504108664821594e-2,
                                2.4022650695910098e-1,
                                6.9314718055994531e-1,
                                1.0};
    p = splat(4.4549605981865188e-10);
    UNROLL for (double term : terms) {
      p = p * f + term;
    }
  }
  const Vector<T> result = Vector<T>(Bits(p) + (Bits(shifted) << mantissa));
  if constexpr (is_single<T>) {
    return result;
  }
  return x > T(-960) ? result : Vector<T>{};
}

template <class T>
INLINE Vector<T> tanh(Vector<T> x) {
  const Vector<T> size = larger(x, -x);
  const Vector<T> s = x * x;
  const Vector<T> decay = exp2<T>(size * T(-2.8853900817779268));  // exp(-2 |x|)
  const Vector<T> far = (1 - decay) / (1 + decay);
  // 1 - decay cancels near zero, where the series takes over.
  const Vector<T> near = x * (1 + s * (T(-1. / 3) + s * (T(2. / 15) + s * T(-17. / 315))));
  return size < T(0.015) ? near : x < 0 ? -far : far;
}

}  // namespace
}  // namespace softhull
