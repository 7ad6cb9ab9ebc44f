// Weighted sums of the slopes of a kernel's terms, from which its gradients follow.
#pragma once
#include "formulas.hpp"
#include "pool.hpp"

namespace softhull {
namespace {

// out[i, k] = sum_j weight[i, j] slope(x[i, k], z[k, j]). The vectors z are the columns of their
// view.
void slopes(const char* accumulation, View x, View z, View weight, int threads, double* out) {
  using V = Vector<double>;
  const Index whole = z.width / lanes<double> * lanes<double>;
  with_accumulation(accumulation, [&](auto terms) {
    parallel_for(x.count, threads, 4. * x.count * x.width * z.width, [&](Index i) {
      const double* weights = weight.at + i * weight.stride;
      for (Index k = 0; k < x.width; k++) {
        const double own = x.at[i * x.stride + k];
        const double* others = z.at + k * z.stride;
        V sums{};
        for (Index j = 0; j < whole; j += lanes<double>) {
          sums += terms.weighted_slope(splat(own), load(others + j), load(weights + j));
        }
        double sum = lane_sum(sums);
        for (Index j = whole; j < z.width; j++) {
          sum += terms.weighted_slope(own, others[j], weights[j]);
        }
        out[i * x.width + k] = sum;
      }
    });
  });
}

}  // namespace
}  // namespace softhull
