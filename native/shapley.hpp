// Exact Shapley values of a kernel expansion, for one row against one row of the background.
//
// A coalition takes its players' features from the row, and the rest from the other. If each player
// joins with probability t, a player's Shapley value is the integral over t in [0, 1] of what it
// adds on average (Owen, 1972). docs/algorithm.md derives that integrand for each shape of kernel.
// Each lane of a vector holds one support vector.
#pragma once
#include "formulas.hpp"
#include "pool.hpp"

namespace softhull {
namespace {

using Lanes = Vector<double>;

constexpr double ln2 = 0.6931471805599453;
// 2 to this power is 0. No term goes below it, so none swamps the digits of the others.
constexpr double least_exponent = -1100;

// value + epsilon slope, where epsilon^2 = 0.
struct DualNumber {
  Lanes value;
  Lanes slope;

  INLINE DualNumber operator+(DualNumber other) const {
    return {value + other.value, slope + other.slope};
  }
  INLINE DualNumber operator-(DualNumber other) const {
    return {value - other.value, slope - other.slope};
  }
  INLINE DualNumber operator*(double factor) const { return {value * factor, slope * factor}; }
  INLINE DualNumber operator*(DualNumber other) const {
    return {value * other.value, value * other.slope + slope * other.value};
  }
};

INLINE Lanes worth(Lanes x) {
  return x;
}
INLINE Lanes worth(DualNumber x) {
  return x.slope;
}

struct Rule {
  const double* nodes;
  const double* weights;
  Index count;
};

// The first of Gauss's rules that has so many nodes, or else the largest.
INLINE Rule rule_with(const GaussRules& rules, double nodes) {
  Index k = 0;
  while (k + 1 < rules.count && rules.starts[k + 1] - rules.starts[k] < nodes) {
    k++;
  }
  const Index first = rules.starts[k];
  return {rules.nodes + first, rules.weights + first, rules.starts[k + 1] - first};
}

// A product of so many factors is a polynomial in t, which half as many nodes integrate exactly. If
// the factors' relative changes sum to `steepness`, it is about as smooth as exp(steepness t), for
// which these nodes were measured to leave under 1e-9.
INLINE Rule rule_for_product(const GaussRules& rules, Index factors, double steepness) {
  return rule_with(rules, smaller(factors / 2., 3.2 + 2.4 * __builtin_sqrt(steepness)));
}

// Adds the Shapley values of the game whose worth is `common` times a factor for each player: `off`
// outside the coalition, and off + change within it. `before` is scratch memory.
template <class Number>
INLINE void add_product_game(Index players, const Number* off, const Number* change, Number common,
                             Number one, Rule rule, Number* before, Lanes* values) {
  // Two nodes at a time, since each is one long chain of multiplications.
  for (Index q = 0; q < rule.count; q += 2) {
    const bool both = q + 1 < rule.count;
    const double t[] = {rule.nodes[q], rule.nodes[q + both]};
    Number product[] = {common * rule.weights[q], common * (both ? rule.weights[q + 1] : 0.)};
    for (Index k = 0; k < players; k++) {
      UNROLL for (int u = 0; u < 2; u++) {
        before[2 * k + u] = product[u];
        product[u] = product[u] * (off[k] + change[k] * t[u]);
      }
    }
    Number after[] = {one, one};
    for (Index k = players - 1; k >= 0; k--) {
      values[k] += worth((before[2 * k] * after[0] + before[2 * k + 1] * after[1]) * change[k]);
      UNROLL for (int u = 0; u < 2; u++) {
        after[u] = after[u] * (off[k] + change[k] * t[u]);
      }
    }
  }
}

class ShapleyGame {
 public:
  ShapleyGame(const Explained& model, const double* row, const double* other)
      : model_(model), row_(row), other_(other) {
    const Index width = model.vectors.count;
    equal_ = static_cast<Index*>(scratch(Scratch::sources, (3 * width + 1) * sizeof(Index)));
    differing_ = equal_ + width;
    starts_ = differing_ + width;
    Index count = 0;
    for (Index k = 0; k < width; k++) {
      if (row[k] != other[k]) {
        if (!count || model.player[k] != model.player[differing_[count - 1]]) {
          starts_[players_++] = count;
        }
        differing_[count++] = k;
      } else if (row[k] != 0) {
        equal_[equals_++] = k;
      }
    }
    starts_[players_] = count;
    const Index functions = model.coef.count;
    values_ = static_cast<Lanes*>(
        scratch(Scratch::panel, (players_ + 1) * (13 + functions) * sizeof(Lanes)));
    sums_ = values_ + players_;
    memory_ = sums_ + players_ * functions;
  }

  // `out` has a row for each player, and a column for each function.
  void solve(double* out) {
    const Index functions = model_.coef.count;
    for (Index k = 0; k < players_ * functions; k++) {
      sums_[k] = Lanes{};
    }
    const Shape shape = shape_named(model_.formula.shape);
    if (shape == Shape::tanh) {
      refuse("the shape has no formula for Shapley values");
    }
    if (shape == Shape::power) {
      prepare_power();
    }
    with_accumulation(model_.formula.accumulation, [&](auto terms) {
      for (first_ = 0; players_ && first_ < model_.vectors.width; first_ += lanes<double>) {
        for (Index k = 0; k < players_; k++) {
          values_[k] = Lanes{};
        }
        if (shape == Shape::exp2) {
          of_exponential(terms);
        } else if (shape == Shape::power) {
          of_power(terms);
        } else {
          of_ratio();
        }
        for (Index f = 0; f < functions; f++) {
          const Lanes coef = load(model_.coef.at + f * model_.coef.stride + first_);
          for (Index k = 0; k < players_; k++) {
            sums_[f * players_ + k] += coef * values_[k];
          }
        }
      }
    });
    for (Index k = 0; k < players_; k++) {
      for (Index f = 0; f < functions; f++) {
        out[model_.player[differing_[starts_[k]]] * functions + f] =
            lane_sum(sums_[f * players_ + k]);
      }
    }
  }

 private:
  INLINE Lanes z(Index column) const {
    return load(model_.vectors.at + column * model_.vectors.stride + first_);
  }

  // The sum of term(z, x) over a player's columns, for the features x of this row.
  template <class Term>
  INLINE Lanes of_player(Index k, const double* row, const Term& term) const {
    Lanes sum{};
    for (Index place = starts_[k]; place < starts_[k + 1]; place++) {
      sum += term(z(differing_[place]), row[differing_[place]]);
    }
    return sum;
  }

  // And over the columns in which both rows have the same value, other than 0.
  template <class Term>
  INLINE Lanes of_equal(const Term& term) const {
    Lanes sum{};
    for (Index place = 0; place < equals_; place++) {
      sum += term(z(equal_[place]), row_[equal_[place]]);
    }
    return sum;
  }

  // K = 2^(sum of terms). Each factor is divided by the greater of its two values.
  template <class Terms>
  void of_exponential(Terms terms) {
    const auto beyond_zero = [&](Lanes z, double x) INLINED {
      const Lanes least = splat(least_exponent);
      return larger(terms.exponent(z, x), least) - larger(terms.exponent(z, 0.), least);
    };
    Lanes* off = memory_;
    Lanes* change = off + players_;
    Lanes exponent = load(model_.at_zero + first_) + of_equal(beyond_zero);
    Lanes steepness{};
    const Lanes one = splat(1.);
    for (Index k = 0; k < players_; k++) {
      const Lanes inside = of_player(k, row_, beyond_zero);
      const Lanes outside = of_player(k, other_, beyond_zero);
      const Lanes lesser = exp2<double>(-absolute(inside - outside));
      exponent += larger(inside, outside);
      steepness += 1 - lesser;
      off[k] = inside > outside ? lesser : one;
      change[k] = inside > outside ? 1 - lesser : lesser - 1;
    }
    const Rule rule = rule_for_product(model_.rules, players_, lane_max(steepness));
    const Lanes common = exp2<double>(smaller(exponent, Lanes{}));
    add_product_game(players_, off, change, common, one, rule, change + players_, values_);
  }

  // The series in u of (e^u - 1) / (1 + t (e^u - 1)), at each node t.
  void prepare_power() {
    const int degree = model_.formula.degree;
    if (degree < 1 || degree > most_explained_degree) {
      refuse("the degree is out of range");
    }
    power_rule_ = rule_with(model_.rules, degree / 2.);
    if (power_rule_.count > most_explained_degree) {
      refuse("a rule is too large");
    }
    double inverse_factorial[most_explained_degree + 1] = {1};
    for (int r = 1; r <= degree; r++) {
      inverse_factorial[r] = inverse_factorial[r - 1] / r;
    }
    factorial_ = 1 / inverse_factorial[degree];
    for (Index q = 0; q < power_rule_.count; q++) {
      for (int r = 1; r <= degree; r++) {
        series_[q][r] = inverse_factorial[r];
        for (int i = 1; i < r; i++) {
          series_[q][r] -= power_rule_.nodes[q] * inverse_factorial[i] * series_[q][r - i];
        }
      }
    }
  }

  // K = (sum of terms)^p. A player's value is a polynomial in the change of its own term, whose
  // coefficients follow from the power sums of all changes.
  template <class Terms>
  void of_power(Terms terms) {
    const int degree = model_.formula.degree;
    const auto term = [&](Lanes z, double x) INLINED { return terms.term(z, x); };
    Lanes* change = memory_;
    Lanes base = load(model_.at_zero + first_) + of_equal(term);
    Lanes power_sums[most_explained_degree + 1];
    Lanes polynomial[most_explained_degree + 1];
    for (int r = 0; r <= degree; r++) {
      power_sums[r] = polynomial[r] = Lanes{};
    }
    for (Index k = 0; k < players_; k++) {
      const Lanes outside = of_player(k, other_, term);
      base += outside;
      change[k] = of_player(k, row_, term) - outside;
      Lanes power = change[k];
      for (int r = 1; r < degree; r++, power *= change[k]) {
        power_sums[r] += power;
      }
    }
    for (Index q = 0; q < power_rule_.count; q++) {
      const double t = power_rule_.nodes[q];
      const double* series = series_[q];
      Lanes moments[most_explained_degree];  // of the coalition's sum, each over its order's
                                             // factorial
      moments[0] = splat(1.);
      for (int n = 1; n < degree; n++) {
        Lanes sum = (base + t * power_sums[1]) * moments[n - 1];
        for (int r = 2; r <= n; r++) {
          sum += t * (1 - t) * series[r - 1] * power_sums[r] * moments[n - r];
        }
        moments[n] = sum / double(n);
      }
      for (int r = 1; r <= degree; r++) {
        polynomial[r] += factorial_ * power_rule_.weights[q] * series[r] * moments[degree - r];
      }
    }
    for (Index k = 0; k < players_; k++) {
      for (int r = degree; r > 0; r--) {
        values_[k] = (values_[k] + polynomial[r]) * change[k];
      }
    }
  }

  // K = N / D, which is the integral over s > 0 of N exp(-s D). That is the slope of a product of
  // dual numbers. With s = exp(u - exp(-u)) / D, the trapezoid rule in u has an error under 1e-8.
  void of_ratio() {
    constexpr double step = 0.45;
    constexpr double first_u = -2.7;
    constexpr double last_s = 19;  // over the least D
    const auto above = [](Lanes z, double x) INLINED { return z * x; };
    const auto below = [](Lanes z, double x) INLINED { return (x - z) * x; };
    Lanes* inside = memory_;
    Lanes* outside = inside + players_;
    Lanes* rise = outside + players_;
    DualNumber* off = reinterpret_cast<DualNumber*>(rise + players_);
    DualNumber* change = off + players_;
    const Lanes numerator = of_equal(above);
    Lanes least = load(model_.at_zero + first_) + of_equal(below);
    Lanes range{};
    for (Index k = 0; k < players_; k++) {
      inside[k] = of_player(k, row_, above);
      outside[k] = of_player(k, other_, above);
      const Lanes without = of_player(k, other_, below);
      rise[k] = of_player(k, row_, below) - without;
      least += without + smaller(rise[k], Lanes{});
      range += absolute(rise[k]);
    }
    const Lanes one = splat(1.);
    const Lanes most = least + range;
    const double end = smaller(last_s * lane_max(most / least), 1e40);
    for (double u = first_u;; u += step) {
      const double reach = __builtin_exp(u - __builtin_exp(-u));
      if (!(reach < end)) {
        return;
      }
      const Lanes rate = -reach / ln2 / most;
      Lanes steepness{};
      for (Index k = 0; k < players_; k++) {
        const Lanes lesser = exp2<double>(rate * absolute(rise[k]));
        const Lanes within = rise[k] > 0 ? lesser : one;
        const Lanes without = rise[k] > 0 ? one : lesser;
        steepness += 1 - lesser;
        off[k] = {without, without * outside[k]};
        change[k] = DualNumber{within, within * inside[k]} - off[k];
      }
      const Lanes weight =
          step * reach * (1 + __builtin_exp(-u)) / most * exp2<double>(rate * least);
      const Rule rule = rule_for_product(model_.rules, players_, lane_max(steepness));
      add_product_game(players_, off, change, DualNumber{weight, weight * numerator},
                       DualNumber{one, Lanes{}}, rule, change + players_, values_);
    }
  }

  const Explained& model_;
  const double* row_;
  const double* other_;
  Index* equal_;
  Index* differing_;
  Index* starts_;  // of each player's columns in `differing_`
  Index equals_ = 0;
  Index players_ = 0;  // in which the rows differ
  Index first_ = 0;    // the support vector in the first lane
  Lanes* values_;      // of each player, for these support vectors
  Lanes* sums_;        // of those times the coefficients, for each function and player
  Lanes* memory_;
  Rule power_rule_{};
  double factorial_ = 1;
  double series_[most_explained_degree][most_explained_degree + 1];
};

void shapley(const Explained& model, const double* row, const double* other, double* out) {
  ShapleyGame(model, row, other).solve(out);
}

}  // namespace
}  // namespace softhull
