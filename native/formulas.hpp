// The formulas of the built-in kernels. With b = bias(x) + bias(z), each kernel value is
//
//     K(x, z) = shape(b + sum_k term(x_k, z_k), b).
//
// An accumulation supplies the term, and the tiles are compiled once for each. The classes in
// src/softhull/engine/kernels/builtin.py choose an accumulation and a shape by name.
#pragma once
#include "simd.hpp"

namespace softhull {
namespace {

// In each accumulation, `term` is zero wherever x or z is, so that sparse rows can skip those
// features. Under the shape exp2 the biases then cancel most of the sum for neighbours far from
// the origin. `exponent` is one feature's share of the same total, free of that cancellation.
// `weighted_slope` is a weight times the derivative in x of the textbook's term: (x - z)^2, |x -
// z|, min(x, z) or (x - z)^2 / (x + z). At a kink it takes the mean of both sides.
struct InnerProduct {
  static constexpr bool is_distance = false;

  template <class V, class T>
  static INLINE V term(V x, T z) {
    return x * z;
  }

  template <class V, class T>
  static INLINE V exponent(V x, T z) {
    return (x - z) * T(-0.5) * (x - z);
  }

  template <class V>
  static INLINE V weighted_slope(V x, V z, V weight) {
    return 2 * (x - z) * weight;
  }
};

// The exponent is -|x - z| / 2, and the biases are -|x| / 2 and -|z| / 2. What remains for the term
// is the lesser of the two sizes if the signs agree, and otherwise zero.
struct Manhattan {
  static constexpr bool is_distance = true;

  template <class V, class T>
  static INLINE V term(V x, T z) {
    return smaller(larger(x * (z < 0 ? T(-1) : T(1)), V{}), absolute(z) - V{});
  }

  template <class V, class T>
  static INLINE V exponent(V x, T z) {
    return absolute(x - z) * T(-0.5);
  }

  template <class V>
  static INLINE V weighted_slope(V x, V z, V weight) {
    return (x > z ? weight : V{}) - (x < z ? weight : V{});
  }
};

// Where x, z >= 0, Manhattan's term is simply the lesser of the two.
struct Minimum : Manhattan {
  static constexpr bool is_distance = false;

  template <class V, class T>
  static INLINE V term(V x, T z) {
    return smaller(x, z - V{});
  }

  template <class V>
  static INLINE V weighted_slope(V x, V z, V weight) {
    return (weight - Manhattan::weighted_slope(x, z, weight)) / 2;
  }
};

// For x, z >= 0, (x - z)^2 / (x + z) = x + z - 4 x z / (x + z). The least normal number in each
// denominator makes 0 / 0 zero, and dividing before multiplying cannot overflow.
struct ChiSquared {
  static constexpr bool is_distance = true;

  template <class T>
  static constexpr T tiny = T(is_single<T> ? 0x1p-126 : 0x1p-1022);

  template <class V, class T>
  static INLINE V term(V x, T z) {
    return x / (x + (z + tiny<T>)) * (2 * z);
  }

  template <class V, class T>
  static INLINE V exponent(V x, T z) {
    return (x - z) / (x * T(-2) - (2 * z + tiny<T>)) * (x - z);
  }

  template <class V>
  static INLINE V weighted_slope(V x, V z, V weight) {
    const V share = (x - z) / (x + z + tiny<double>);
    return share * (2 - share) * weight;
  }
};

// Calls visit(accumulation) for the one of this name.
template <class Visit>
void with_accumulation(const char* name, const Visit& visit) {
  const auto is = [&](const char* own) { return __builtin_strcmp(name, own) == 0; };
  if (is("inner_product")) {
    visit(InnerProduct{});
  } else if (is("manhattan")) {
    visit(Manhattan{});
  } else if (is("minimum")) {
    visit(Minimum{});
  } else if (is("chi_squared")) {
    visit(ChiSquared{});
  } else {
    refuse("there is no such accumulation");
  }
}

enum class Shape { exp2, power, tanh, ratio };

inline Shape shape_named(const char* name) {
  constexpr const char* names[] = {"exp2", "power", "tanh", "ratio"};
  int number = 0;
  for (; __builtin_strcmp(name, names[number]) != 0; number++) {
    if (number + 1 == sizeof names / sizeof *names) {
      refuse("there is no such shape");
    }
  }
  return Shape(number);
}

// Turns the totals of one source with U vectors of targets into kernel values.
template <class T, int U>
INLINE void apply_shape(Shape shape, int degree, const T* target_bias, T source_bias,
                        Vector<T> (&value)[U]) {
  using V = Vector<T>;
  if (shape == Shape::exp2) {
    UNROLL for (int u = 0; u < U; u++) {
      value[u] = exp2<T>(value[u]);
    }
  } else if (shape == Shape::tanh) {
    for (int u = 0; u < U; u++) {
      value[u] = tanh<T>(value[u]);
    }
  } else if (shape == Shape::ratio) {  // the sum of the terms over minus the total, and 1 for 0 / 0
    UNROLL for (int u = 0; u < U; u++) {
      const V bias = load(target_bias + u * lanes<T>) + source_bias;
      value[u] = value[u] < 0 ? (bias - value[u]) / value[u] : splat(T(1));
    }
  } else {
    // by repeated squaring
    V base[U];
    V power[U];
    UNROLL for (int u = 0; u < U; u++) {
      base[u] = value[u];
      power[u] = splat(T(1));
    }
    for (int left = degree; left; left >>= 1) {
      if (left & 1) {
        UNROLL for (int u = 0; u < U; u++) {
          power[u] *= base[u];
        }
      }
      UNROLL for (int u = 0; u < U; u++) {
        base[u] *= base[u];
      }
    }
    UNROLL for (int u = 0; u < U; u++) {
      value[u] = power[u];
    }
  }
}

}  // namespace
}  // namespace softhull
