// Kernel blocks and products. One task forms each output, in a fixed order, so no result
// depends on the number of threads.
#pragma once
#include "panel.hpp"

namespace softhull {
namespace {

constexpr Index short_sum = 96;   // terms added in working precision before they join a double
constexpr Index rows_ahead = 12;  // of a block, which are asked for before they are written

// Fills these rows, right of their own columns and up to `size`, from their mirror images.
template <class T>
void mirror_right(T* out, Index stride, Index first, Index count, Index size) {
  for (Index begin = first + count; begin < size; begin += 16) {
    for (Index i = first; i < first + count; i++) {
      for (Index j = begin; j < smaller(begin + 16, size); j++) {
        out[i * stride + j] = out[j * stride + i];
      }
    }
  }
}

template <class T>
void block(const Entries<T>& entries, bool symmetric, T* out, Index stride) {
  // Copying a value across the diagonal costs about as much as 32 features do.
  const bool half = symmetric && entries.sources.stored > 32 * entries.sources.count;
  each_panel(entries, 0, [&](const auto& panel) {
    using P = std::decay_t<decltype(panel)>;
    // The first panels take longest, which balances the threads, and a partial last one is cheap.
    panel.sweep(panel.columns(), half ? panel.first : 0, entries.columns.count,
                [&](Index j, const auto& value) INLINED {
                  T* to = out + j * stride + panel.first;
                  // The hardware does not foresee stores that are a whole row apart.
                  UNROLL for (int l = 0; l < P::size; l += 64 / sizeof(T)) {
                    __builtin_prefetch(to + rows_ahead * stride + l, 1);
                  }
                  T tail[P::size];
                  T* whole = panel.count == P::size ? to : tail;
                  UNROLL for (int u = 0; u < P::vectors; u++) {
                    store(whole + u * lanes<T>, value[u]);
                  }
                  if (whole == tail) {
                    for (int l = 0; l < panel.count; l++) {
                      to[l] = tail[l];
                    }
                  }
                });
    if (half) {
      mirror_right(out, stride, panel.first, panel.count, entries.columns.count);
    }
  });
}

struct Span {
  Index first;
  Index count;
  Index size;
};

template <class T>
struct Terms {
  const Index* sources;
  const T* coef;
  Index count;
};

// The terms whose source is near any of a panel's targets.
template <class T>
Terms<T> near_terms(const Nearness& nearness, Span panel, Terms<T> all) {
  const Index leaves = nearness.leaves;
  const Index* leaf = nearness.of_targets + panel.first;
  Index* sources =
      static_cast<Index*>(scratch(Scratch::rows, all.count * (sizeof(Index) + sizeof(T)) + leaves));
  T* coef = reinterpret_cast<T*>(sources + all.count);
  auto* __restrict near =
      static_cast<unsigned char*>(__builtin_memset(coef + all.count, 0, leaves));
  for (Index l = 0; l < panel.count; l++) {
    if (l > 0 && leaf[l] == leaf[l - 1]) {
      continue;
    }
    const auto* own = reinterpret_cast<const unsigned char*>(nearness.near + leaf[l] * leaves);
    for (Index k = 0; k < leaves; k++) {
      near[k] |= own[k];
    }
  }
  Index count = 0;
  for (Index j = 0; j < all.count; j++) {
    if (near[nearness.of_columns[j]]) {
      sources[count] = all.sources[j];
      coef[count++] = all.coef[j];
    }
  }
  return {sources, coef, count};
}

template <class T>
void product(const Entries<T>& entries, const double* given, const Nearness* nearness,
             double* out) {
  double unit = 1e-300;  // coefficients are scaled into the range of float32
  for (Index j = 0; j < entries.columns.count; j++) {
    unit = larger(__builtin_fabs(given[j]), unit);
  }
  T* coef = static_cast<T*>(scratch(Scratch::sums, entries.columns.count * sizeof(T)));
  for (Index j = 0; j < entries.columns.count; j++) {
    coef[j] = T(is_single<T> ? given[j] / unit : given[j]);
  }
  each_panel(entries, 0, [&](const auto& panel) {
    using P = std::decay_t<decltype(panel)>;
    double total[P::size] = {};
    Terms<T> terms{panel.columns(), coef, entries.columns.count};
    if (nearness) {
      terms = near_terms(*nearness, {panel.first, panel.count, P::size}, terms);
    }
    for (Index begin = 0; begin < terms.count; begin += short_sum) {
      Vector<T> sum[P::vectors] = {};
      panel.sweep(terms.sources, begin, smaller(begin + short_sum, terms.count),
                  [&](Index j, const auto& value) INLINED {
                    UNROLL for (int u = 0; u < P::vectors; u++) {
                      sum[u] += value[u] * terms.coef[j];
                    }
                  });
      T part[P::size];
      UNROLL for (int u = 0; u < P::vectors; u++) {
        store(part + u * lanes<T>, sum[u]);
      }
      for (int l = 0; l < P::size; l++) {
        total[l] += part[l];
      }
    }
    for (int l = 0; l < panel.count; l++) {
      out[panel.first + l] += is_single<T> ? unit * total[l] : total[l];
    }
  });
}

// As `tally`, from a panel's sums. A sum that is not finite leaves NaN in the first class's open
// votes.
template <class T>
__attribute__((noinline)) void count_votes(const Ballot& ballot, Indices rows, Span panel,
                                           const T* sums, double* out, Index stride) {
  using V = Vector<T>;
  const Index classes = ballot.classes;
  V* counts = static_cast<V*>(scratch(Scratch::rows, 2 * classes * sizeof(V)));
  for (Index first = 0; first < panel.count; first += lanes<T>) {
    const Index count = smaller<Index>(lanes<T>, panel.count - first);
    V row_error{};
    V broken{};
    for (Index l = 0; l < count; l++) {
      row_error[l] = T(ballot.row_error[rows.at[panel.first + first + l]]);
    }
    __builtin_memset(counts, 0, 2 * classes * sizeof(V));
    for (Index a = 0, pair = 0; a < classes; a++) {
      V wins{};
      V open{};
      for (Index b = a + 1; b < classes; b++, pair++) {
        const T shift = T(ballot.intercept[pair]);
        const T error = T(ballot.pair_error[pair]);
        const V value = load(sums + pair * panel.size + first) + shift;
        const V one = splat(T(1));
        const V won = value > 0 ? one : V{};
        const V close =
            absolute(value) <= error * row_error + epsilon<T> * absolute(shift) ? one : V{};
        wins += won;
        open += close;
        counts[b] += one - won;
        counts[classes + b] += close;
        broken += value * 0;
      }
      counts[a] += wins;
      counts[classes + a] += open;
    }
    counts[classes] += broken;
    for (Index k = 0; k < 2 * classes; k++) {
      for (Index l = 0; l < count; l++) {
        out[k * stride + panel.first + first + l] = counts[k][l];
      }
    }
  }
}

template <class T>
void products(const Entries<T>& entries, const CoefMatrix& matrix, const Ballot* ballot,
              double* out, Index stride) {
  each_panel(entries, matrix.count, [&](const auto& panel) {
    using P = std::decay_t<decltype(panel)>;
    const Index bytes = matrix.count * P::size * sizeof(T);
    T* sums = static_cast<T*>(__builtin_memset(scratch(Scratch::sums, bytes), 0, bytes));
    panel.sweep(panel.columns(), 0, entries.columns.count, [&](Index j, const auto& value) INLINED {
      for (Index a = matrix.starts[j], end = matrix.starts[j + 1]; a < end; a++) {
        T* sum = sums + matrix.outputs[a] * P::size;
        const T coef = T(matrix.values[a]);
        UNROLL for (int u = 0; u < P::vectors; u++) {
          store(sum + u * lanes<T>, load(sum + u * lanes<T>) + value[u] * coef);
        }
      }
    });
    if (ballot) {
      return count_votes(*ballot, entries.rows, {panel.first, panel.count, P::size}, sums, out,
                         stride);
    }
    for (Index k = 0; k < matrix.count; k++) {
      for (int l = 0; l < panel.count; l++) {
        out[k * stride + panel.first + l] += sums[k * P::size + l];
      }
    }
  });
}

template <class T>
void stored_product(const T* matrix, Index stride, Indices rows, Indices columns,
                    const double* coef, int threads, double* out) {
  constexpr Index strip = 512;
  const double work = 4. * rows.count * columns.count;
  parallel_for(pieces(rows.count, strip), threads, work, [&](Index number) {
    const Index* at = rows.at + number * strip;
    const Index count = smaller(strip, rows.count - number * strip);
    bool adjacent = true;
    for (Index i = 0; i < count; i++) {
      adjacent &= at[i] == at[0] + i;
    }
    double sum[strip];
    for (Index i = 0; i < count; i++) {
      sum[i] = 0;
    }
    Index j = 0;
    for (; adjacent && j + 4 <= columns.count; j += 4) {  // which loads and stores each sum once
      const T* line[4];
      UNROLL for (int u = 0; u < 4; u++) {
        line[u] = matrix + columns.at[j + u] * stride + at[0];
      }
      for (Index i = 0; i < count; i++) {
        UNROLL for (int u = 0; u < 4; u++) {
          sum[i] += coef[j + u] * line[u][i];
        }
      }
    }
    for (; j < columns.count; j++) {
      const T* line = matrix + columns.at[j] * stride;
      if (adjacent) {
        for (Index i = 0; i < count; i++) {
          sum[i] += coef[j] * line[at[0] + i];
        }
      } else {
        for (Index i = 0; i < count; i++) {
          sum[i] += coef[j] * line[at[i]];
        }
      }
    }
    for (Index i = 0; i < count; i++) {
      out[number * strip + i] = sum[i];
    }
  });
}

}  // namespace
}  // namespace softhull
