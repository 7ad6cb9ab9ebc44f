// Dense linear algebra in float64. It stands in for BLAS and LAPACK, whose results depend on a
// thread count that only the whole process can set. Matrices are row-major, and a symmetric one is
// held in its upper triangle.
#pragma once
#include "pool.hpp"
#include "simd.hpp"

namespace softhull {
namespace {

// out += sign A'A, for `count` rows of A. Each task packs a strip of A's columns, and sweeps the
// others past it in register tiles.
void add_gram(const double* a, Index count, Index width, Index stride, double sign, double* out, Index out_stride,
              int threads) {
  constexpr int U = tile_vectors, R = tile_sources, L = lanes<double>, size = U * L;
  const Index strips = pieces(width, size);
  parallel_for(strips, threads, 0.5 * count * width * width, [&](Index number) {
    const Index first = (strips - 1 - number) * size, last = smaller(first + size, width);  // the longest first
    double* packed = static_cast<double*>(scratch(Scratch::panel, count * size * sizeof(double)));
    for (Index k = 0; k < count; k++)
      for (int l = 0; l < size; l++) packed[k * size + l] = first + l < last ? sign * a[k * stride + first + l] : 0;
    for (Index i = 0; i < last; i += R) {
      Index column[R];
      UNROLL for (int r = 0; r < R; r++) column[r] = smaller(i + r, last - 1);
      Vector<double> sum[R][U] = {};
      for (Index k = 0; k < count; k++)
        UNROLL for (int r = 0; r < R; r++) UNROLL for (int u = 0; u < U; u++)
          sum[r][u] += load(packed + k * size + u * L) * a[k * stride + column[r]];
      double tile[R][size];
      UNROLL for (int r = 0; r < R; r++) UNROLL for (int u = 0; u < U; u++) store(tile[r] + u * L, sum[r][u]);
      for (int r = 0; r < R && i + r < last; r++)
        for (Index j = larger(first, i + r); j < last; j++) out[(i + r) * out_stride + j] += tile[r][j - first];
    }
  });
}

// Overwrites A with the upper triangular U of A = U'U, unless A is not positive definite.
bool cholesky(double* a, Index size, int threads) {
  constexpr Index block = 64;
  for (Index begin = 0; begin < size; begin += block) {
    const Index end = smaller(begin + block, size);
    for (Index i = begin; i < end; i++) {
      double* __restrict row = a + i * size;
      for (Index k = begin; k < i; k++) {
        const double* __restrict above = a + k * size;
        for (Index j = i; j < size; j++) row[j] -= above[i] * above[j];
      }
      if (!(row[i] > 0 && row[i] < __builtin_inf())) return false;
      const double root = __builtin_sqrt(row[i]);
      for (Index j = i; j < size; j++) row[j] /= root;
    }
    if (end < size) add_gram(a + begin * size + end, end - begin, size - end, size, -1, a + end * (size + 1), size, threads);
  }
  return true;
}

// Overwrites b with the solution of U'U x = b.
void cholesky_solve(const double* factor, Index size, double* __restrict b) {
  constexpr int L = lanes<double>;
  for (Index i = 0; i < size; i++) {
    const double *row = factor + i * size, known = b[i] /= row[i];
    for (Index j = i + 1; j < size; j++) b[j] -= known * row[j];
  }
  for (Index i = size; i-- > 0;) {
    const double* row = factor + i * size;
    Vector<double> sum = {};
    Index j = i + 1;
    for (; j + L <= size; j += L) sum += load(row + j) * load(b + j);
    for (; j < size; j++) b[i] -= row[j] * b[j];
    for (int l = 0; l < L; l++) b[i] -= sum[l];
    b[i] /= row[i];
  }
}

}  // namespace
}  // namespace softhull
