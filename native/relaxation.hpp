// A start for the pair steps, by successive over-relaxation, where rows are nearly orthogonal.
//
// With many more features than rows most variables end up free, and each barely affects the others.
// A sweep that moves one variable at a time then gains as much as pair steps do at a tenth of the
// cost, since it searches for nothing. The variables must sum to zero, which an augmented
// Lagrangian brings about: the matrix is K_ij - m_i - m_j + mu + rho, for the rows' means m, their
// mean mu and a penalty rho. Where the sum is zero, that gives the same objective as K.
#pragma once
#include "pool.hpp"
#include "simd.hpp"

namespace softhull {
namespace {

// These are tuned.
constexpr double sweep_relaxation = 1.25;
// rho, as a share of the rows' mean squared distance from their centre, and the most for n rho.
// With far more, the multiplier oscillates.
constexpr double penalty = 0.01;
constexpr double most_total_penalty = 2;
constexpr int most_sweeps = 40;
constexpr double least_decline = 0.8;  // of the worst violation, over three sweeps

// A step that visits every one of so many places, and has no two neighbours follow each other.
INLINE Index scattering_step(Index count) {
  for (Index step = Index(0.382 * count);; step++) {
    Index a = step;
    for (Index b = count; b;) {
      const Index rest = a % b;
      a = b;
      b = rest;
    }
    if (a == 1) {
      return step;
    }
  }
}

// Begins at variables of zero, with all rows in place. Returns the number of moves.
template <class T>
Index relax(const GramRows<T>& gram, const Variables& x, double goal) {
  const Index n = x.count;
  const Index padded = pieces(n, lanes<T>) * lanes<T>;
  const auto row = [&](Index i) {
    return gram.base + (gram.slots ? gram.slots[i] : i) * gram.stride;
  };
  T* const residual = static_cast<T*>(scratch(Scratch::sums, 3 * padded * sizeof(T)));
  T* const mean = residual + padded;
  T* const inverse = mean + padded;
  const auto add = [&](T* to, T factor, const T* from) INLINED {
    for (Index k = 0; k < padded; k += lanes<T>) {
      store(to + k, load(to + k) + factor * load(from + k));
    }
  };
  for (Index i = 0; i < padded; i++) {
    residual[i] = i < n ? x.residual[i] : 0;
    mean[i] = 0;
  }
  for (Index i = 0; i < n; i++) {
    add(mean, T(1. / n), row(i));
  }
  double mu = 0;
  double trace = 0;
  for (Index i = 0; i < n; i++) {
    mu += mean[i] / n;
    trace += row(i)[i] / n;
  }
  const double rho = smaller(penalty, most_total_penalty / n) * (trace - mu);
  if (!(rho > 0)) {
    return 0;
  }
  for (Index i = 0; i < n; i++) {
    inverse[i] = sweep_relaxation / larger(row(i)[i] - 2. * mean[i] + mu + rho, rho);
  }

  const Index step = scattering_step(n);
  double sum = 0;
  double common = 0;  // what the centring, the penalty and the multiplier add to every residual
  double earlier[3] = {};
  Index moves = 0;
  for (int sweep = 0; sweep < most_sweeps; sweep++) {
    double worst = 0;
    for (Index visit = 0, i = 0; visit < n; visit++, i += i + step < n ? step : step - n) {
      const double wanted = x.beta[i] + (residual[i] + sum * mean[i] + common) * inverse[i];
      const double reached = smaller(larger(wanted, x.lower[i]), x.upper[i]);
      const double change = reached - x.beta[i];
      if (change == 0) {
        continue;
      }
      x.beta[i] = reached;
      add(residual, T(-change), row(i));
      sum += change;
      common += change * (mean[i] - mu - rho);
      worst = larger(absolute(change) / inverse[i], worst);
      moves++;
    }
    common -= rho * sum;
    if (!(worst > goal) || (sweep >= 4 && worst > least_decline * earlier[sweep % 3])) {
      break;
    }
    earlier[sweep % 3] = worst;
  }
  return moves;
}

}  // namespace
}  // namespace softhull
