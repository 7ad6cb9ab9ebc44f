// A threaded loop over rows, for work whose speed memory bounds, so that one build serves.
#pragma once
#include <algorithm>

#include "pool.hpp"

namespace softhull {

// Calls visit(i) for each i below count, in strips; each costs about `cost` scalar operations.
template <class Visit>
void each_row(Index count, double cost, int threads, const Visit& visit) {
  const Index strip = cost > 4096 ? 8 : 256;
  parallel_for((count + strip - 1) / strip, threads, 16 * cost * count, [&](Index number) {
    for (Index i = number * strip; i < std::min(count, (number + 1) * strip); i++) {
      visit(i);
    }
  });
}

}  // namespace softhull
