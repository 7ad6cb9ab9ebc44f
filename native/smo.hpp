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

// In a large problem a step goes so far beyond the pair's own optimum, as in successive
// over-relaxation. That keeps 94% of its gain, and saves about an eighth of the steps and rounds.
// In a small one, exact steps often end at the exact optimum. Both are tuned.
constexpr double relaxation = 1.25;
constexpr Index relaxed_from = 300;

// Values between a group's arrays. At a distance of a power of two, a processor would take a load
// from one to depend on a store to another.
constexpr Index stagger = 80;

// A pass looks at this many vectors at once, and notes only which run of them held the best value.
constexpr int run_vectors = 4;

// The greatest value seen in each lane, and the start of the run that held it.
template <class T>
struct Leader {
  using Wholes = typename Simd<T>::Wholes;
  Vector<T> best = splat(-infinity<T>);
  Wholes where = {};

  INLINE void see(Vector<T> value, Index start) {
    where = value > best ? Wholes{} + typename Simd<T>::Whole(start) : where;
    best = larger(value, best);
  }

  // Where the greatest value lies in the first vector of its run.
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

// Calls visit(start, vectors) for runs that cover `count` values.
template <class T, class Visit>
INLINE void each_run(Index count, const Visit& visit) {
  Index start = 0;
  for (; start + (run_vectors - 1) * lanes<T> < count; start += run_vectors * lanes<T>) {
    visit(start, std::integral_constant<int, run_vectors>{});
  }
  for (; start < count; start += lanes<T>) {
    visit(start, std::integral_constant<int, 1>{});
  }
}

// The position with the greatest score, of those in one lane of a run.
template <class T, class Score>
INLINE Index best_in_run(Index first, Index count, const Score& score) {
  Index position = first;
  if (count <= (run_vectors - 1) * lanes<T>) {  // Each run was then a single vector.
    return position;
  }
  T best = score(first);
  UNROLL for (int u = 1; u < run_vectors; u++) {
    const Index k = first + u * lanes<T> < count ? first + u * lanes<T> : first;
    const T value = score(k);
    position = value > best ? k : position;
    best = larger(value, best);
  }
  return position;
}

// One group's share of the block. Its arrays are padded to whole vectors.
template <class T>
struct Group {
  Index first;
  Index count;
  // Each variable's residual, or else -infinity if it cannot rise, and infinity if it cannot fall.
  T* rising;
  T* falling;
  T* diagonal;
  Index riser;  // the variable that can rise and has the greatest residual
  T top;        // that residual
  T violation;  // its lead over the least that can fall

  // Takes step * (raised - lowered) off the residuals, and finds the worst violation.
  INLINE void update(const T* raised, const T* lowered, T step) {
    Leader<T> high;
    Vector<T> low = splat(infinity<T>);
    T* const up = rising;
    T* const down = falling;
    raised += first;
    lowered += first;
    each_run<T>(count, [&](Index start, auto vectors) INLINED {
      Vector<T> greatest{};
      Vector<T> least{};
      for (int u = 0; u < vectors; u++) {
        const Index k = start + u * lanes<T>;
        const Vector<T> difference = load(raised + k) - load(lowered + k);
        const Vector<T> to_rise = load(up + k) - step * difference;
        const Vector<T> to_fall = load(down + k) - step * difference;
        store(up + k, to_rise);
        store(down + k, to_fall);
        greatest = u ? larger(to_rise, greatest) : to_rise;
        least = u ? smaller(to_fall, least) : to_fall;
      }
      high.see(greatest, start);
      low = smaller(least, low);
    });
    T bottom = low[0];
    UNROLL for (int l = 1; l < lanes<T>; l++) {
      bottom = smaller(low[l], bottom);
    }
    riser = best_in_run<T>(high.position(top), count, [&](Index k) { return up[k]; });
    violation = top - bottom;
  }

  // The variable to lower with `riser` for the greatest gain, or -1 if there is none.
  INLINE Index partner(const T* raised, T flattest) const {
    const T own = diagonal[riser];
    const auto gain = [&](auto residual, auto other, auto between) INLINED {
      using Value = decltype(residual);
      const Value lead = larger(top - residual, Value{});
      return lead * lead / larger(own + other - 2 * between, flattest - Value{});
    };
    raised += first;
    Leader<T> leader;
    each_run<T>(count, [&](Index start, auto vectors) INLINED {
      Vector<T> greatest{};
      for (int u = 0; u < vectors; u++) {
        const Index k = start + u * lanes<T>;
        const Vector<T> value = gain(load(falling + k), load(diagonal + k), load(raised + k));
        greatest = u ? larger(value, greatest) : value;
      }
      leader.see(greatest, start);
    });
    T best;
    const Index position = best_in_run<T>(leader.position(best), count, [&](Index k) {
      return gain(falling[k], diagonal[k], raised[k]);
    });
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

  const auto mark = [&](Group<T>& group, Index k, T residual) {
    const Index v = chosen.at[group.first + k];
    group.rising[k] = x.beta[v] < x.upper[v] ? residual : -infinity<T>;
    group.falling[k] = x.beta[v] > x.lower[v] ? residual : infinity<T>;
  };
  const Index room = 3 * (chosen.count + 2 * (lanes<T> + stagger));
  T* memory = static_cast<T*>(scratch(Scratch::sums, room * sizeof(T)));
  for (int g = 0; g < 2; g++) {
    Group<T>& group = groups[g];
    const Index padded = pieces(group.count, lanes<T>) * lanes<T>;
    group.rising = memory;
    group.falling = group.rising + padded + stagger;
    group.diagonal = group.falling + padded + stagger;
    memory = group.diagonal + padded + stagger;
    for (Index k = 0; k < group.count; k++) {
      const double scaled = (x.residual[chosen.at[group.first + k]] - middle[g]) / unit;
      mark(group, k, T(smaller(larger(scaled, -1e30), 1e30)));
      group.diagonal[k] = gram.slots ? gram.diagonal[group.first + k]
                                     : gram.base[(group.first + k) * (gram.stride + 1)];
    }
    for (Index k = group.count; k < padded; k++) {
      group.rising[k] = -infinity<T>;
      group.falling[k] = infinity<T>;
      group.diagonal[k] = 0;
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
    step = unit * (group.top - group.falling[j]) / larger<double>(curvature, flattest);
    step *= x.count < relaxed_from ? 1 : relaxation;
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
    mark(group, i, group.top);
    mark(group, j, group.falling[j]);
  }
  return report;
}

}  // namespace
}  // namespace softhull
