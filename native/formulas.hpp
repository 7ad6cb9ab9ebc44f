// The formulas of the built-in kernels. With b = bias(x) + bias(z), each kernel value is
//
//     K(x, z) = shape(b + sum_k term(x_k, z_k)).
//
// An accumulation supplies the term, and the tiles are compiled once for each. The classes in
// src/softhull/kernels/builtin.py choose an accumulation and a shape by name.
#pragma once
#include "simd.hpp"

namespace softhull {
namespace {

// In each accumulation, `term` is zero wherever x or z is, so that sparse rows can skip those
// features. Under the shape exp2 the biases then cancel most of the sum for neighbours far from
// the origin. `exponent` is one feature's share of the same total, free of that cancellation.
struct InnerProduct {
  static constexpr bool is_distance = false;

  template <class V, class T>
  static INLINE V term(V x, T z) { return x * z; }

  template <class V, class T>
  static INLINE V exponent(V x, T z) { return (x - z) * (x - z) / -2; }
};

// Calls visit(accumulation) for the one of this name.
template <class Visit>
void with_accumulation(const char* name, const Visit& visit) {
  const auto is = [&](const char* own) { return __builtin_strcmp(name, own) == 0; };
  if (is("inner_product")) visit(InnerProduct{});
  else refuse("there is no such accumulation");
}

enum class Shape { exp2, power, tanh };

inline Shape shape_named(const char* name) {
  constexpr const char* names[] = {"exp2", "power", "tanh"};
  int number = 0;
  for (; __builtin_strcmp(name, names[number]) != 0; number++)
    if (number + 1 == sizeof names / sizeof *names) refuse("there is no such shape");
  return Shape(number);
}

// Turns the totals of one source with U vectors of targets into kernel values.
template <class T, int U>
INLINE void apply_shape(Shape shape, int degree, Vector<T> (&value)[U]) {
  using V = Vector<T>;
  if (shape == Shape::exp2) {
    UNROLL for (int u = 0; u < U; u++) value[u] = exp2<T>(value[u]);
  } else if (shape == Shape::tanh) {
    for (int u = 0; u < U; u++) value[u] = tanh<T>(value[u]);
  } else {
    V base[U], power[U];  // by repeated squaring
    UNROLL for (int u = 0; u < U; u++) base[u] = value[u], power[u] = splat(T(1));
    for (int left = degree; left; left >>= 1) {
      if (left & 1) UNROLL for (int u = 0; u < U; u++) power[u] *= base[u];
      UNROLL for (int u = 0; u < U; u++) base[u] *= base[u];
    }
    UNROLL for (int u = 0; u < U; u++) value[u] = power[u];
  }
}

}  // namespace
}  // namespace softhull
