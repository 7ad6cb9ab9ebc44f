// Counting the votes of the pairs of classes.
#pragma once
#include <cmath>

#include "api.hpp"

namespace softhull {

// `sums` has a row for each pair (0, 1), (0, 2), ..., and the outputs have one for each class.
// A vote is open if its decision value is within pair_error * row_error of zero.
inline void tally(const double* sums, const double* intercept, const double* pair_error,
                  const double* row_error, Index classes, Index rows, double* __restrict wins,
                  double* __restrict open) {
  for (Index a = 0, pair = 0; a < classes; a++) {
    for (Index b = a + 1; b < classes; b++, pair++) {
      const double* sum = sums + pair * rows;
      const double shift = intercept[pair];
      const double error = pair_error[pair];
      for (Index i = 0; i < rows; i++) {
        const double won = sum[i] + shift > 0 ? 1. : 0.;
        const double close = std::abs(sum[i] + shift) <= error * row_error[i] ? 1. : 0.;
        wins[a * rows + i] += won;
        wins[b * rows + i] += 1 - won;
        open[a * rows + i] += close;
        open[b * rows + i] += close;
      }
    }
  }
}

}  // namespace softhull
