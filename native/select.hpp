// Scans over all variables: the extremes of the residual, and the next working set.
#pragma once
#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "api.hpp"

namespace softhull {

// The greatest residual that can rise and the least that can fall, in [begin, end).
inline std::pair<double, double> extremes(const Variables& x, Index begin, Index end) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr double barred[] = {infinity, 0};  // a look-up, as a branch would be unpredictable
  double top = -infinity, bottom = infinity;
  for (Index v = begin; v < end; v++) {
    top = std::max(top, x.residual[v] - barred[x.value[v] < x.upper[v]]);
    bottom = std::min(bottom, x.residual[v] + barred[x.value[v] > x.lower[v]]);
  }
  return {top, bottom};
}

// Takes up to `wanted` more variables of [begin, end): those that most want to move in
// `direction`, +1 or -1. It takes linear time, as most fail one comparison with the cut-off.
inline void take_keenest(const Variables& x, Index begin, Index end, double direction,
                         Index wanted, std::vector<char>& taken, std::vector<Index>& chosen) {
  if (wanted <= 0) return;
  struct Candidate {
    double score;
    Index variable;
  };
  // Ties fall in a scrambled order, so that sorted data does not give a one-sided first set.
  const auto ahead = [](const Candidate& a, const Candidate& b) {
    constexpr std::uint64_t golden = 0x9E3779B97F4A7C15;
    return a.score != b.score ? a.score > b.score : a.variable * golden < b.variable * golden;
  };
  std::vector<Candidate> best(2 * wanted + 1);
  Candidate cutoff{-std::numeric_limits<double>::infinity(), 0};
  Index count = 0;
  const auto trim = [&] {
    std::nth_element(best.begin(), best.begin() + wanted, best.begin() + count, ahead);
    cutoff = best[count = wanted];
  };
  const double* bound = direction > 0 ? x.upper : x.lower;
  for (Index v = begin; v < end; v++) {
    best[count] = {direction * x.residual[v], v};
    count += ahead(best[count], cutoff) & (x.value[v] != bound[v]) & !taken[v];
    if (count > 2 * wanted) trim();
  }
  if (count > wanted) trim();
  for (Index k = 0; k < count; k++) {
    taken[best[k].variable] = true;
    chosen.push_back(best[k].variable);
  }
}

// `kept`, then the keenest to rise and to fall in each group, up to `size` variables in all.
inline std::vector<Index> select(const Variables& x, Indices kept, Index size) {
  std::vector<char> taken(x.count);
  std::vector<Index> chosen(kept.at, kept.at + kept.count);
  for (Index v : chosen) taken[v] = true;
  Index lists = x.split < x.count ? 4 : 2;
  for (auto [begin, end] : {std::pair{Index(0), x.split}, std::pair{x.split, x.count}})
    for (double direction : {1., -1.})
      if (lists) take_keenest(x, begin, end, direction, (size - Index(chosen.size())) / lists--, taken, chosen);
  return chosen;
}

}  // namespace softhull
