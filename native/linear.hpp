// Loops over points as plain feature vectors. Memory bounds their speed, so one build serves.
#pragma once
#include <algorithm>

#include "pool.hpp"

namespace softhull {

template <class Visit>
void each_feature(const Rows<double>& x, Index row, const Visit& visit) {
  if (x.starts) {
    for (Index a = x.starts[row]; a < x.starts[row + 1]; a++) visit(x.columns[a], x.values[a]);
  } else {
    for (Index k = 0; k < x.width; k++) visit(k, x.values[row * x.width + k]);
  }
}

// Calls visit(i) for each i below count, in strips; each costs about `cost` scalar operations.
template <class Visit>
void each_row(Index count, double cost, int threads, const Visit& visit) {
  constexpr Index strip = 256;
  parallel_for((count + strip - 1) / strip, threads, 16 * cost * count, [&](Index number) {
    for (Index i = number * strip; i < std::min(count, (number + 1) * strip); i++) visit(i);
  });
}

// out += sum_i coef[i] x[rows[i]]
inline void combine(const Rows<double>& x, Indices rows, const double* coef, double* out) {
  for (Index i = 0; i < rows.count; i++)
    each_feature(x, rows.at[i], [&, c = coef[i]](Index k, double value) { out[k] += c * value; });
}

// out[i] = x[rows[i]] . direction
inline void project(const Rows<double>& x, Indices rows, const double* direction, int threads, double* out) {
  each_row(rows.count, double(x.stored) / std::max<Index>(x.count, 1), threads, [&](Index i) {
    double sum = 0;
    each_feature(x, rows.at[i], [&](Index k, double value) { sum += direction[k] * value; });
    out[i] = sum;
  });
}

// The upper triangle of out += sum_i weight[i] x[rows[i]] x[rows[i]]', for sparse points.
inline void add_outer_products(const Rows<double>& x, Indices rows, const double* weight, double* out) {
  for (Index i = 0; i < rows.count; i++) {
    const Index begin = x.starts[rows.at[i]], end = x.starts[rows.at[i] + 1];
    for (Index a = begin; a < end; a++) {
      double* line = out + x.columns[a] * x.width;
      const double scaled = weight[i] * x.values[a];
      for (Index b = a; b < end; b++) line[x.columns[b]] += scaled * x.values[b];
    }
  }
}

}  // namespace softhull
