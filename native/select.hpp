// The choice of the next working set.
#pragma once
#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "api.hpp"

namespace softhull {

// Takes up to `wanted` more variables of [begin, end): those that most want to move in
// `direction`, +1 or -1. It takes linear time, as most fail one comparison with the cut-off.
inline void top_violators(const Variables& x, Index begin, Index end, double direction,
                          Index wanted, std::vector<char>& taken, std::vector<Index>& chosen) {
  if (wanted <= 0) {
    return;
  }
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
  Candidate cutoff{std::numeric_limits<double>::lowest(), 0};
  Index count = 0;
  const auto trim = [&] {
    std::nth_element(best.begin(), best.begin() + wanted, best.begin() + count, ahead);
    count = wanted;
    cutoff = best[count];
  };
  const double* bound = direction > 0 ? x.upper : x.lower;
  constexpr double barred[] = {0, std::numeric_limits<double>::infinity()};
  for (Index v = begin; v < end; v++) {
    const double score = direction * x.residual[v] - barred[x.beta[v] == bound[v]];
    if (score < cutoff.score || taken[v] || !ahead({score, v}, cutoff)) {
      continue;
    }
    best[count++] = {score, v};
    if (count > 2 * wanted) {
      trim();
    }
  }
  if (count > wanted) {
    trim();
  }
  for (Index k = 0; k < count; k++) {
    taken[best[k].variable] = true;
    chosen.push_back(best[k].variable);
  }
}

// `kept`, then the top violators that can rise and fall in each group, up to `size` variables in
// all.
inline std::vector<Index> select(const Variables& x, Indices kept, Index size) {
  std::vector<char> taken(x.count);
  std::vector<Index> chosen(kept.at, kept.at + kept.count);
  for (Index v : chosen) {
    taken[v] = true;
  }
  Index lists = x.split < x.count ? 4 : 2;
  for (auto [begin, end] : {std::pair{Index(0), x.split}, std::pair{x.split, x.count}}) {
    for (double direction : {1., -1.}) {
      if (lists) {
        top_violators(x, begin, end, direction, (size - Index(chosen.size())) / lists--, taken,
                      chosen);
      }
    }
  }
  return chosen;
}

}  // namespace softhull
