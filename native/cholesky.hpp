// Dense linear algebra in float64. It stands in for BLAS and LAPACK, whose results depend on a
// thread count that only the whole process can set. Matrices are row-major, and a symmetric one is
// held in its upper triangle.
#pragma once
#include "pool.hpp"
#include "simd.hpp"

namespace softhull {
namespace {

// out += sign A'B, or with `upper` the upper triangle of that. Both are packed a run of rows at a
// time. Each task keeps a strip of B's columns in the nearest cache, and sweeps A past it.
void add_product(View a, View b, double sign, bool upper, double* out, Index stride, int threads) {
  constexpr int U = tile_vectors;
  constexpr int R = tile_sources;
  constexpr int L = lanes<double>;
  constexpr int size = U * L;
  constexpr Index run = 192;
  const Index strips = pieces(b.width, size);
  for (Index begin = 0; begin < a.count; begin += run) {
    const Index count = smaller(run, a.count - begin);
    double* left =
        static_cast<double*>(scratch(Scratch::sources, count * (a.width + R) * sizeof(double)));
    for (Index i = 0; i < a.width; i += R) {
      for (Index k = 0; k < count; k++) {
        UNROLL for (int r = 0; r < R; r++) {
          left[i * count + k * R + r] =
              sign * a.at[(begin + k) * a.stride + smaller(i + r, a.width - 1)];
        }
      }
    }
    parallel_for(strips, threads, 1. * count * a.width * b.width, [&](Index number) {
      // the longest first
      const Index first = (strips - 1 - number) * size;
      const Index last = smaller(first + size, b.width);
      double* right = static_cast<double*>(scratch(Scratch::panel, count * size * sizeof(double)));
      for (Index k = 0; k < count; k++) {
        const double* row = b.at + (begin + k) * b.stride + first;
        if (last == first + size) {
          UNROLL for (int u = 0; u < U; u++) {
            store(right + k * size + u * L, load(row + u * L));
          }
        } else {
          for (int l = 0; l < size; l++) {
            right[k * size + l] = first + l < last ? row[l] : 0;
          }
        }
      }
      const Index rows = upper ? smaller(last, a.width) : a.width;
      for (Index i = 0; i < rows; i += R) {
        double* to = out + i * stride + first;
        for (int r = 0; r < R && i + r < rows; r++) {
          __builtin_prefetch(to + r * stride);
          __builtin_prefetch(to + r * stride + last - first - 1);
        }
        Vector<double> sum[R][U] = {};
        for (Index k = 0; k < count; k++) {
          UNROLL for (int r = 0; r < R; r++) {
            UNROLL for (int u = 0; u < U; u++) {
              sum[r][u] += load(right + k * size + u * L) * left[i * count + k * R + r];
            }
          }
        }
        if (i + R <= rows && last == first + size && !(upper && i + R > first)) {
          UNROLL for (int r = 0; r < R; r++) {
            UNROLL for (int u = 0; u < U; u++) {
              store(to + r * stride + u * L, load(to + r * stride + u * L) + sum[r][u]);
            }
          }
          continue;
        }
        double tile[R][size];
        UNROLL for (int r = 0; r < R; r++) {
          UNROLL for (int u = 0; u < U; u++) {
            store(tile[r] + u * L, sum[r][u]);
          }
        }
        for (int r = 0; r < R && i + r < rows; r++) {
          for (Index j = upper ? larger(first, i + r) : first; j < last; j++) {
            to[r * stride + j - first] += tile[r][j - first];
          }
        }
      }
    });
  }
}

// Turns rows [begin, end) of A into those of the upper triangular U with A = U'U, and takes them
// off the rows from there to `rows`. It returns false if A is not positive definite. A may be wider
// than it is high, and its further columns B become the solution of U'X = B.
bool cholesky(double* a, Index rows, Index width, Index begin, Index end, int threads) {
  if (end - begin > 2 * tile_sources) {
    const Index middle = begin + pieces(end - begin, 2 * tile_sources) * tile_sources;
    if (!cholesky(a, end, width, begin, middle, threads) ||
        !cholesky(a, end, width, middle, end, threads)) {
      return false;
    }
  } else {
    for (Index i = begin; i < end; i++) {
      double* __restrict row = a + i * width;
      for (Index k = begin; k < i; k++) {
        const double* __restrict above = a + k * width;
        for (Index j = i; j < width; j++) {
          row[j] -= above[i] * above[j];
        }
      }
      if (!(row[i] > 0 && row[i] < __builtin_inf())) {
        return false;
      }
      const double inverse_root = 1 / __builtin_sqrt(row[i]);
      for (Index j = i; j < width; j++) {
        row[j] *= inverse_root;
      }
    }
  }
  const double* done = a + begin * width + end;
  if (end < rows) {
    add_product({done, end - begin, rows - end, width}, {done, end - begin, width - end, width}, -1,
                true, a + end * (width + 1), width, threads);
  }
  return true;
}

// Overwrites b with the solution of U'U x = b.
void cholesky_solve(const double* factor, Index size, double* __restrict b) {
  constexpr int L = lanes<double>;
  for (Index i = 0; i < size; i++) {
    const double* row = factor + i * size;
    const double known = b[i] /= row[i];
    for (Index j = i + 1; j < size; j++) {
      b[j] -= known * row[j];
    }
  }
  for (Index i = size; i-- > 0;) {
    const double* row = factor + i * size;
    Vector<double> sum = {};
    Index j = i + 1;
    for (; j + L <= size; j += L) {
      sum += load(row + j) * load(b + j);
    }
    for (; j < size; j++) {
      b[i] -= row[j] * b[j];
    }
    for (int l = 0; l < L; l++) {
      b[i] -= sum[l];
    }
    b[i] /= row[i];
  }
}

}  // namespace
}  // namespace softhull
