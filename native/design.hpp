// Loops over the rows of a design matrix, which is read where it lies. Sums are in float64.
#pragma once
#include "cholesky.hpp"

namespace softhull {
namespace {

template <class T>
INLINE Vector<double> load_as_doubles(const T* from) {
  typedef T Narrow __attribute__((vector_size(lanes<double> * sizeof(T))));
  Narrow v;
  __builtin_memcpy(&v, from, sizeof v);
  return __builtin_convertvector(v, Vector<double>);
}

// Rows are visited in random order, so the hardware cannot foresee the start of the next.
INLINE void prefetch(const void* start, Index bytes) {
  for (Index at = 0; at < smaller<Index>(bytes, 4096); at += 64) {
    __builtin_prefetch(static_cast<const char*>(start) + at);
  }
}

template <class T>
struct DenseRow {
  static constexpr int together =
      tile_vectors == 4 ? tile_sources : 3;  // rows that share a load of weights
  static constexpr int L = lanes<double>;
  const T* values;
  Index size;

  INLINE Index column(Index a) const { return a; }
  INLINE void fetch() const { prefetch(values, size * sizeof(T)); }

  template <class U>
  INLINE double dot(const U* w) const {
    Vector<double> sums[4] = {};
    Index a = 0;
    for (; a + 4 * L <= size; a += 4 * L) {
      UNROLL for (int u = 0; u < 4; u++) {
        sums[u] += load_as_doubles(values + a + u * L) * load_as_doubles(w + a + u * L);
      }
    }
    for (; a + L <= size; a += L) {
      sums[0] += load_as_doubles(values + a) * load_as_doubles(w + a);
    }
    double sum = 0;
    for (; a < size; a++) {
      sum += double(values[a]) * w[a];
    }
    sums[0] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    UNROLL for (int half = L / 2; half; half /= 2) {
      UNROLL for (int l = 0; l < half; l++) {
        sums[0][l] += sums[0][l + half];
      }
    }
    return sum + sums[0][0];
  }

  INLINE void add(double coef, double* __restrict w) const {
    for (Index a = 0; a < size; a++) {
      w[a] += coef * values[a];
    }
  }
};

template <class T, class I>
struct SparseRow {
  static constexpr int together = 1;
  const T* values;
  const I* columns;
  Index size;

  INLINE Index column(Index a) const { return columns[a]; }
  INLINE void fetch() const {
    prefetch(values, size * sizeof(T));
    prefetch(columns, size * sizeof(I));
  }

  // Scalar loads are as fast as a vector's gather. Four sums keep the additions from waiting.
  INLINE double dot(const double* w) const {
    double sums[4] = {};
    Index a = 0;
    for (; a + 4 <= size; a += 4) {
      UNROLL for (int u = 0; u < 4; u++) {
        sums[u] += values[a + u] * w[columns[a + u]];
      }
    }
    for (; a < size; a++) {
      sums[0] += values[a] * w[columns[a]];
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  INLINE void add(double coef, double* __restrict w) const {
    _Pragma("GCC unroll 4") for (Index a = 0; a < size; a++) w[columns[a]] += coef * values[a];
  }
};

template <class T, class Use>
void with_rows_of(const Design& x, const Use& use) {
  const T* values = static_cast<const T*>(x.values);
  const auto sparse = [&](auto* columns) {
    use([=, starts = x.starts](Index i) INLINED {
      using Column = std::remove_const_t<std::remove_pointer_t<decltype(columns)>>;
      return SparseRow<T, Column>{values + starts[i], columns + starts[i],
                                  starts[i + 1] - starts[i]};
    });
  };
  if (!x.starts) {
    use([=, width = x.width](Index i) INLINED { return DenseRow<T>{values + i * width, width}; });
  } else if (x.long_columns) {
    sparse(static_cast<const Index*>(x.columns));
  } else {
    sparse(static_cast<const std::int32_t*>(x.columns));
  }
}

// Calls use(row_at), where row_at(i) is a DenseRow or a SparseRow of the matrix's own types.
template <class Use>
void with_rows(const Design& x, const Use& use) {
  if (x.single) {
    with_rows_of<float>(x, use);
  } else {
    with_rows_of<double>(x, use);
  }
}

// Calls visit(begin, end) on strips of `count` rows, each of which meets `outputs` weight vectors.
template <class Visit>
void each_strip(const Design& x, Index count, Index outputs, int threads, const Visit& visit) {
  const double each = double(x.stored) / larger<Index>(x.count, 1) * outputs;
  const Index strip = each > 1e3 ? 24 : 384;
  parallel_for(pieces(count, strip), threads, 16 * each * count,
               [&](Index number) { visit(number * strip, smaller(count, (number + 1) * strip)); });
}

// Sums V vectors of N outputs each in registers. The last vector may overlap the one before it.
template <int N, int V, class RowAt>
void project_tile(const RowAt& row_at, Indices rows, Index begin, Index end, const double* weights,
                  Index outputs, Index first, double* out) {
  typedef double Lanes __attribute__((vector_size(N * sizeof(double)), aligned(8), may_alias));
  using Row = decltype(row_at(0));
  constexpr int R = Row::together;
  Index at[V];
  UNROLL for (int v = 0; v < V; v++) {
    at[v] = smaller<Index>(first + v * N, outputs - N);
  }
  for (Index i = begin; i < end; i += R) {
    Row row[R];
    UNROLL for (int r = 0; r < R; r++) {
      row[r] = row_at(rows.at[smaller<Index>(i + r, end - 1)]);
    }
    Lanes sums[R][V] = {};
    for (Index a = 0; a < row[0].size; a++) {
      const double* line = weights + row[0].column(a) * outputs;
      UNROLL for (int v = 0; v < V; v++) {
        const Lanes w = *reinterpret_cast<const Lanes*>(line + at[v]);
        UNROLL for (int r = 0; r < R; r++) {
          sums[r][v] += double(row[r].values[a]) * w;
        }
      }
    }
    UNROLL for (int r = 0; r < R; r++) {
      UNROLL for (int v = 0; v < V; v++) {
        if (i + r < end) {
          *reinterpret_cast<Lanes*>(out + (i + r) * outputs + at[v]) = sums[r][v];
        }
      }
    }
  }
}

template <int N, class RowAt>
void project_strip(const RowAt& row_at, Indices rows, Index begin, Index end, const double* weights,
                   Index outputs, double* out) {
  for (Index first = 0; first < outputs; first += 4 * N) {
    if (outputs - first > 2 * N) {
      project_tile<N, 4>(row_at, rows, begin, end, weights, outputs, first, out);
    } else {
      project_tile<N, 2>(row_at, rows, begin, end, weights, outputs, first, out);
    }
  }
}

void project(const Design& x, Indices rows, const double* weights, Index outputs, int threads,
             double* out) {
  with_rows(x, [&](auto row_at) {
    each_strip(x, rows.count, outputs, threads, [&](Index begin, Index end) {
      if (outputs >= lanes<double>) {
        return project_strip<lanes<double>>(row_at, rows, begin, end, weights, outputs, out);
      }
      if (outputs > 1) {
        return project_strip<2>(row_at, rows, begin, end, weights, outputs, out);
      }
      for (Index i = begin; i < end; i++) {
        out[i] = row_at(rows.at[i]).dot(weights);
      }
    });
  });
}

void combine(const Design& x, Indices rows, const double* coef, bool squares, double* out) {
  with_rows(x, [&](auto row_at) {
    for (Index i = 0; i < rows.count; i++) {
      const auto row = row_at(rows.at[i]);
      if (i + 2 < rows.count) {
        row_at(rows.at[i + 2]).fetch();
      }
      if (!squares) {
        row.add(coef[i], out);
      } else {
        for (Index a = 0; a < row.size; a++) {
          out[row.column(a)] += coef[i] * row.values[a] * row.values[a];
        }
      }
    }
  });
}

// The upper triangle of out += sum_i z_i z_i', where z_i is root[i] times row i and the bias.
void add_outer_rows(const Design& x, double bias, Indices rows, const double* root, double* out) {
  const Index size = x.width + 1;
  double* copy = static_cast<double*>(
      scratch(Scratch::sums, x.starts ? 0 : rows.count * size * sizeof(double)));
  with_rows(x, [&](auto row_at) {
    for (Index i = 0; i < rows.count; i++) {
      const auto row = row_at(rows.at[i]);
      if (i + 2 < rows.count) {
        row_at(rows.at[i + 2]).fetch();
      }
      if (!x.starts) {
        for (Index a = 0; a < row.size; a++) {
          copy[i * size + a] = root[i] * row.values[a];
        }
        copy[i * size + x.width] = root[i] * bias;
        continue;
      }
      bool ascending = true;
      for (Index a = 1; a < row.size; a++) {
        ascending &= row.column(a - 1) < row.column(a);
      }
      for (Index a = 0; a < row.size; a++) {
        const Index j = row.column(a);
        const double scaled = root[i] * root[i] * row.values[a];
        double* line = out + j * size;
        if (ascending) {
          for (Index b = a; b < row.size; b++) {
            line[row.column(b)] += scaled * row.values[b];
          }
        } else {
          for (Index b = a; b < row.size; b++) {
            out[smaller(j, row.column(b)) * size + larger(j, row.column(b))] +=
                scaled * row.values[b];
          }
        }
        line[x.width] += scaled * bias;
      }
      out[size * size - 1] += root[i] * root[i] * bias * bias;
    }
  });
  if (!x.starts) {
    add_product({copy, rows.count, size, size}, {copy, rows.count, size, size}, 1, true, out, size,
                1);
  }
}

void squared_norms(const Design& x, int threads, double* out) {
  with_rows(x, [&](auto row_at) {
    each_strip(x, x.count, 1, threads, [&](Index begin, Index end) {
      for (Index i = begin; i < end; i++) {
        const auto row = row_at(i);
        using Value = std::remove_const_t<std::remove_pointer_t<decltype(row.values)>>;
        out[i] = DenseRow<Value>{row.values, row.size}.dot(row.values);
      }
    });
  });
}

bool count_columns(const Design& x, Index* counts, Index* last_row) {
  bool repeated = false;
  with_rows(x, [&](auto row_at) {
    for (Index i = 0; i < x.count; i++) {
      const auto row = row_at(i);
      for (Index a = 0; a < row.size; a++) {
        const Index j = row.column(a);
        repeated |= last_row[j] == i;
        last_row[j] = i;
        counts[j]++;
      }
    }
  });
  return repeated;
}

// Every entry is written, and kept only if it has a place: a branch would often be mispredicted.
void select_columns(const Design& x, const std::int32_t* place, Index room, double* values,
                    std::int32_t* columns, Index* starts) {
  with_rows(x, [&](auto row_at) {
    Index found = 0;
    starts[0] = 0;
    for (Index i = 0; i < x.count; starts[++i] = found) {
      const auto row = row_at(i);
      if (found + row.size > room) {
        refuse("the columns hold more values than there is room for");
      }
      _Pragma("GCC unroll 4") for (Index a = 0; a < row.size; a++) {
        const std::int32_t to = place[row.column(a)];
        values[found] = row.values[a];
        columns[found] = to;
        found += to >= 0;
      }
    }
  });
}

}  // namespace
}  // namespace softhull
