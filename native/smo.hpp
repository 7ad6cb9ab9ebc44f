// Sequential minimal optimisation on a dense block, with second-order choice of the pair.
//
// A step raises variable i and lowers variable j of the same group by the same amount t. That
// lowers the objective by t (r_i - r_j) - t^2 c / 2, where c = K_ii + K_jj - 2 K_ij.
#pragma once
#include "pool.hpp"
#include "simd.hpp"

namespace softhull {
namespace {

template <class T>
constexpr T infinity = T(__builtin_inf());

// The greatest value seen in each lane, and the position of the vector that held it.
template <class T>
struct Leader {
  using Wholes = typename Simd<T>::Wholes;
  Vector<T> best = splat(-infinity<T>);
  Wholes where = {};

  INLINE void see(Vector<T> value, Index position) {
    where = value > best ? Wholes{} + typename Simd<T>::Whole(position) : where;
    best = larger(value, best);
  }

  INLINE Index position(T& value) const {
    T values[lanes<T>];
    store(values, best);
    int lane = 0;
    value = values[0];
    UNROLL for (int l = 1; l < lanes<T>; l++) {
      lane = values[l] > value ? l : lane;
      value = larger(values[l], value);
    }
    return where[lane] + lane;
  }
};

// One group's share of the block. Its arrays are padded to whole vectors.
template <class T>
struct Group {
  Index first;
  Index count;
  T* residual;
  T* diagonal;
  // infinity where the variable is at that bound, else 0
  T* no_rise;
  T* no_fall;
  Index riser;  // the variable that can rise and has the greatest residual,
  // that residual, and its lead over the least that can fall
  T top;
  T violation;

  // Takes step * (raised - lowered) off the residuals, and finds the worst violation.
  INLINE void update(const T* raised, const T* lowered, T step) {
    Leader<T> high;
    Vector<T> low = splat(infinity<T>);
    T* const r = residual;
    const T* const up = no_rise;
    const T* const down = no_fall;
    raised += first;
    lowered += first;
    for (Index k = 0, end = count; k < end; k += lanes<T>) {
      const Vector<T> now = load(r + k) - step * (load(raised + k) - load(lowered + k));
      store(r + k, now);
      high.see(now - load(up + k), k);
      low = smaller(now + load(down + k), low);
    }
    T bottom = low[0];
    UNROLL for (int l = 1; l < lanes<T>; l++) {
      bottom = smaller(low[l], bottom);
    }
    riser = high.position(top);
    violation = top - bottom;
  }

  // The variable to lower with `riser` for the greatest gain, or -1 if there is none.
  INLINE Index partner(const T* raised, T flattest) const {
    Leader<T> gain;
    const T own = diagonal[riser];
    for (Index k = 0; k < count; k += lanes<T>) {
      const Vector<T> lead = larger(top - load(residual + k) - load(no_fall + k), Vector<T>{});
      const Vector<T> curvature = own + load(diagonal + k) - 2 * load(raised + first + k);
      gain.see(lead * lead / larger(curvature, splat(flattest)), k);
    }
    T best;
    const Index position = gain.position(best);
    return best > 0 ? position : -1;
  }
};

template <class T>
StepReport smo(const GramRows<T>& gram, const Variables& x, Indices chosen, StepLimits limits) {
  const auto row = [&](Index i) INLINED {
    if (gram.slots && gram.slots[i] < 0) {
      gram.fetch(gram.context, i);
    }
    return gram.base + (gram.slots ? gram.slots[i] : i) * gram.stride;
  };
  StepReport report{0, 0};
  Index split = 0;
  while (split < chosen.count && chosen.at[split] < x.split) {
    split++;
  }
  Group<T> groups[2] = {};
  groups[0].count = split;
  groups[1].first = split;
  groups[1].count = chosen.count - split;

  // Residuals are centred and scaled to a violation of 1, which makes the most of float32.
  double middle[2] = {};
  double unit = 0;
  for (int g = 0; g < 2; g++) {
    double top = -infinity<double>;
    double bottom = infinity<double>;
    for (Index k = 0; k < groups[g].count; k++) {
      const Index v = chosen.at[groups[g].first + k];
      if (x.beta[v] < x.upper[v]) {
        top = larger(x.residual[v], top);
      }
      if (x.beta[v] > x.lower[v]) {
        bottom = smaller(x.residual[v], bottom);
      }
    }
    if (top > -infinity<double> && bottom < infinity<double>) {
      middle[g] = top / 2 + bottom / 2;
    }
    unit = larger(top - bottom, unit);
  }
  if (!(unit > limits.goal)) {
    return report;
  }

  const auto mark = [&](Group<T>& group, Index k) {
    const Index v = chosen.at[group.first + k];
    group.no_rise[k] = x.beta[v] < x.upper[v] ? 0 : infinity<T>;
    group.no_fall[k] = x.beta[v] > x.lower[v] ? 0 : infinity<T>;
  };
  T* memory = static_cast<T*>(scratch(Scratch::sums, 4 * (chosen.count + 2 * lanes<T>)*sizeof(T)));
  for (int g = 0; g < 2; g++) {
    Group<T>& group = groups[g];
    const Index padded = pieces(group.count, lanes<T>) * lanes<T>;
    group.residual = memory;
    group.diagonal = memory + padded;
    group.no_rise = memory + 2 * padded;
    group.no_fall = memory + 3 * padded;
    memory += 4 * padded;
    for (Index k = 0; k < group.count; k++) {
      const double scaled = (x.residual[chosen.at[group.first + k]] - middle[g]) / unit;
      group.residual[k] = T(smaller(larger(scaled, -1e30), 1e30));
      group.diagonal[k] = gram.slots ? gram.diagonal[group.first + k]
                                     : gram.base[(group.first + k) * (gram.stride + 1)];
      mark(group, k);
    }
    for (Index k = group.count; k < padded; k++) {
      group.residual[k] = 0;
      group.diagonal[k] = 0;
      group.no_rise[k] = infinity<T>;
      group.no_fall[k] = infinity<T>;
    }
  }

  const T enough = T(larger(larger(limits.goal / unit, limits.fraction), 16. * epsilon<T>));
  const T* raised = row(0);
  const T* lowered = raised;
  for (double step = 0; report.steps < limits.steps; report.steps++) {
    groups[0].update(raised, lowered, T(step / unit));
    if (groups[1].count) {
      groups[1].update(raised, lowered, T(step / unit));
    }
    Group<T>& group = groups[groups[1].count && !(groups[0].violation >= groups[1].violation)];
    if (!(group.violation > enough)) {
      break;
    }

    const Index i = group.riser;
    raised = row(group.first + i);
    const T own = group.diagonal[i];
    const T flattest = epsilon<T> * larger(own, -own) + T(is_single<T> ? 1e-30 : 1e-290);
    const Index j = group.partner(raised, flattest);
    if (j < 0) {
      break;
    }
    lowered = row(group.first + j);
    const double curvature = double(own) + group.diagonal[j] - 2. * raised[group.first + j];
    report.least_curvature = smaller(curvature, report.least_curvature);

    const Index up = chosen.at[group.first + i];
    const Index down = chosen.at[group.first + j];
    const double a = x.beta[up];
    const double b = x.beta[down];
    const double room_up = x.upper[up] - a;
    const double room_down = b - x.lower[down];
    step = unit * (group.top - group.residual[j]) / larger<double>(curvature, flattest);
    step = smaller(step, smaller(room_up, room_down));
    // Rounding must not leave a variable a hair off its bound, where it would count as free.
    const auto reach = [&](double value) {
      return step + 8 * epsilon<double> * (__builtin_fabs(value) + step);
    };
    x.beta[up] = room_up <= reach(a) ? x.upper[up] : a + step;
    x.beta[down] = room_down <= reach(b) ? x.lower[down] : b - step;
    if (x.beta[up] == a && x.beta[down] == b) {
      break;
    }
    mark(group, i);
    mark(group, j);
  }
  return report;
}

}  // namespace
}  // namespace softhull
