// A small linear classifier, from its start to the figures of its certificate. It solves
//
//     minimise over w    |w|^2 / 2 + sum_i cost_i max(0, 1 - y_i f_i)^2,    f = [X, bias] w.
//
// That is one quadratic for as long as the same rows have a loss. So Newton's method, with an exact
// line search, ends at the optimum in a few steps (Keerthi and DeCoste, 2005).
// src/softhull/engine/solvers/primal/batch.py judges the figures.
#pragma once
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "api.hpp"

namespace softhull {

struct SquaredHinge {
  const double* label;  // 1 or -1
  const double* cost;
};

struct LinearPoint {
  double* w;
  double* f;
  double* beta;
};

// In the order of FIGURES in batch.py.
struct LinearFigures {
  double primal;
  double dual;
  double steps;
};

class FiniteNewton {
 public:
  FiniteNewton(const Design& x, double bias, SquaredHinge loss, LinearPoint point, const Isa& isa)
      : x_(x),
        bias_(bias),
        loss_(loss),
        p_(point),
        isa_(isa),
        size_(x.width + 1),
        every_(x.count),
        combined_(size_),
        direction_(size_),
        change_(x.count) {
    std::iota(every_.begin(), every_.end(), 0);
  }

  LinearFigures solve(Index most_steps) {
    LinearFigures figures = evaluate();
    Index steps = 0;
    while (steps < most_steps && !is_solved(figures) && find_direction()) {
      const double length = line_search();
      for (Index j = 0; j < size_; j++) {
        p_.w[j] += length * direction_[j];
      }
      steps++;
      const std::vector<Index> former = with_loss_;
      figures = evaluate();
      if (with_loss_ == former) {
        break;
      }
    }
    figures.steps = steps;
    return figures;
  }

 private:
  static constexpr int most_tries = 40;  // of a line search

  static bool is_solved(const LinearFigures& figures) {
    return figures.primal - figures.dual <= 1e-15 * figures.primal;
  }

  void values(const double* w, double* out) const {
    isa_.linear.project(x_, {every_.data(), x_.count}, w, 1, 1, out);
    for (Index i = 0; i < x_.count; i++) {
      out[i] += bias_ * w[x_.width];
    }
  }

  Indices rows_with_loss() const { return {with_loss_.data(), Index(with_loss_.size())}; }

  // Renews f, and the dual variables beta = 2 cost y max(0, 1 - y f) that go with it. Their dual
  // objective is sum (y beta - beta^2 / (4 cost)) - |X' beta|^2 / 2.
  LinearFigures evaluate() {
    values(p_.w, p_.f);
    with_loss_.clear();
    terms_.clear();
    LinearFigures figures{};
    for (Index i = 0; i < x_.count; i++) {
      const double shortfall = 1 - loss_.label[i] * p_.f[i];
      p_.beta[i] = 0;
      if (shortfall > 0 && loss_.cost[i] > 0) {
        p_.beta[i] = 2 * loss_.cost[i] * loss_.label[i] * shortfall;
        with_loss_.push_back(i);
        terms_.push_back(p_.beta[i]);
        figures.primal += loss_.cost[i] * shortfall * shortfall;
        figures.dual += loss_.cost[i] * shortfall * (2 - shortfall);
      }
    }
    std::fill(combined_.begin(), combined_.end(), 0.);
    isa_.linear.combine(x_, rows_with_loss(), terms_.data(), false, combined_.data());
    combined_[x_.width] = bias_ * std::accumulate(terms_.begin(), terms_.end(), 0.);
    figures.primal += dot(p_.w, p_.w) / 2;
    figures.dual -= dot(combined_.data(), combined_.data()) / 2;
    return figures;
  }

  // Solves (I + 2 X' diag(cost) X) d = X' beta - w over the rows with a loss.
  bool find_direction() {
    for (std::size_t k = 0; k < with_loss_.size(); k++) {
      terms_[k] = std::sqrt(2 * loss_.cost[with_loss_[k]]);
    }
    hessian_.assign(size_ * size_, 0);
    isa_.linear.add_outer_rows(x_, bias_, rows_with_loss(), terms_.data(), hessian_.data());
    for (Index j = 0; j < size_; j++) {
      hessian_[j * (size_ + 1)] += 1;
      direction_[j] = combined_[j] - p_.w[j];
    }
    if (!isa_.cholesky(hessian_.data(), size_, size_, 0, size_, 1)) {
      return false;
    }
    isa_.cholesky_solve(hessian_.data(), size_, direction_.data());
    values(direction_.data(), change_.data());
    return true;
  }

  // The slope along the direction is piecewise linear, and Newton's method finds its zero.
  double line_search() const {
    const double first_slope = dot(p_.w, direction_.data());
    const double least_curvature = dot(direction_.data(), direction_.data());
    double low = 0;
    double high = INFINITY;
    double length = 1;
    for (int tries = 0; tries < most_tries; tries++) {
      double slope = first_slope + length * least_curvature;
      double curvature = least_curvature;
      for (Index i = 0; i < x_.count; i++) {
        const double rise = loss_.label[i] * change_[i];
        const double shortfall = 1 - loss_.label[i] * p_.f[i] - length * rise;
        const double weight = 2 * loss_.cost[i] * (shortfall > 0);
        slope -= weight * shortfall * rise;
        curvature += weight * rise * rise;
      }
      const double next = length - slope / curvature;
      if (!(std::abs(next - length) > 1e-9 * length)) {
        break;
      }
      (slope > 0 ? high : low) = length;
      length = low < next && next < high ? next : (low + high) / 2;
    }
    return length;
  }

  double dot(const double* a, const double* b) const {
    return std::inner_product(a, a + size_, b, 0.);
  }

  const Design& x_;
  const double bias_;
  const SquaredHinge loss_;
  const LinearPoint p_;
  const Isa& isa_;
  const Index size_;
  std::vector<Index> every_;
  std::vector<Index> with_loss_;
  std::vector<double> terms_;     // a number for each row with a loss
  std::vector<double> combined_;  // X' beta
  std::vector<double> hessian_;
  std::vector<double> direction_;
  std::vector<double> change_;  // of f along it
};

}  // namespace softhull
