// Sums and extremes over all variables, from which Python judges a point.
#pragma once
#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "api.hpp"

namespace softhull {

constexpr double endless = std::numeric_limits<double>::infinity();

// The greatest residual that can rise and the least that can fall, in [begin, end).
inline std::pair<double, double> extremes(const Variables& x, Index begin, Index end) {
  constexpr double barred[] = {endless, 0};  // a look-up, as a branch would be unpredictable
  double top = -endless;
  double bottom = endless;
  for (Index v = begin; v < end; v++) {
    top = std::max(top, x.residual[v] - barred[x.beta[v] < x.upper[v]]);
    bottom = std::min(bottom, x.residual[v] + barred[x.beta[v] > x.lower[v]]);
  }
  return {top, bottom};
}

// How far each residual in [begin, end) is from any that bears on the violation or the multiplier.
inline void kkt_margin(const Variables& x, Index begin, Index end, double* out) {
  constexpr double barred[] = {endless, 0};
  auto [top, bottom] = extremes(x, begin, end);
  if (std::isinf(top)) {
    top = std::isinf(bottom) ? 0 : bottom;
  }
  if (std::isinf(bottom)) {
    bottom = top;
  }
  const double low = std::min(top, bottom);
  const double high = std::max(top, bottom);
  for (Index v = begin; v < end; v++) {
    out[v] = std::min(low - x.residual[v] + barred[x.beta[v] < x.upper[v]],
                      x.residual[v] - high + barred[x.beta[v] > x.lower[v]]);
  }
}

// The mean residual of the variables in [begin, end) that are clear of their bounds, or NaN.
inline double free_multiplier(const Variables& x, Index begin, Index end, double clearance) {
  double largest = 0;
  double sum = 0;
  double count = 0;
  for (Index v = begin; v < end; v++) {
    largest = std::max(largest, std::abs(x.beta[v]));
  }
  for (Index v = begin; v < end; v++) {
    const double room = std::min(x.upper[v] - x.beta[v], x.beta[v] - x.lower[v]);
    const bool free = room > clearance * std::min(x.upper[v] - x.lower[v], largest);
    sum += free * x.residual[v];
    count += free;
  }
  return count ? sum / count : std::nan("");
}

// With f = target - residual: the duality gap, b.f, b.target, and the least and greatest f.
inline std::tuple<double, double, double, double, double> totals(const Variables& x,
                                                                 const double* target,
                                                                 const double* multipliers,
                                                                 bool hard) {
  double gap = 0;
  double quadratic = 0;
  double linear = 0;
  double least = endless;
  double greatest = -endless;
  for (Index v = 0; v < x.count; v++) {
    const double b = x.beta[v];
    const double f = target[v] - x.residual[v];
    const double excess = x.residual[v] - multipliers[v >= x.split];
    const double most = hard ? std::abs(b) : endless;
    // No term is negative, so nothing cancels.
    gap +=
        std::max(excess * std::min(x.upper[v] - b, most), -excess * std::min(b - x.lower[v], most));
    quadratic += b * f;
    linear += b * target[v];
    least = std::min(least, f);
    greatest = std::max(greatest, f);
  }
  return {gap, quadratic, linear, least, greatest};
}

// |t| + |sum t| for t = magnitude[columns] * coef: the random and the coherent part of an error.
inline double rounding(const double* magnitude, Indices columns, const double* coef) {
  double largest = std::numeric_limits<double>::min();
  double sum = 0;
  double squares = 0;
  for (Index j = 0; j < columns.count; j++) {
    largest = std::max(largest, std::abs(magnitude[columns.at[j]] * coef[j]));
  }
  for (Index j = 0; j < columns.count; j++) {
    const double term = magnitude[columns.at[j]] * coef[j] * (1 / largest);
    sum += term;
    squares += term * term;
  }
  return largest * (std::sqrt(squares) + std::abs(sum));
}

}  // namespace softhull
