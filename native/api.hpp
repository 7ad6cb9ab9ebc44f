// What the bindings and the vectorised loops share: plain views of memory, and a table of
// routines for each instruction set (ISA).
#pragma once
#include <cstdint>

namespace softhull {

using Index = std::int64_t;

// Zeros that follow each row of a Gram matrix, so that a vector load may overrun the row.
constexpr Index gram_padding = 16;

// Raises a ValueError in Python.
[[noreturn]] void refuse(const char* reason);

// A kernel's formula, by the names that formulas.hpp gives its parts.
struct Formula {
  const char *accumulation, *shape;
  int degree;
};

// Points, one a row: dense if `starts` is null, else CSR with ascending columns.
template <class T>
struct Rows {
  const T* values;
  const std::int32_t* columns;
  const Index* starts;
  const T* bias;
  Index count, width;
  Index stored;   // values in all rows
  Index longest;  // values in the fullest row
};

struct Indices {
  const Index* at;
  Index count;
};

// The kernel values between targets[rows] and sources[columns].
template <class T>
struct Entries {
  Rows<T> targets, sources;
  Indices rows, columns;
  Formula formula;
  int threads;
};

// CSR coefficients with a row for each source and a column for each output.
struct CoefMatrix {
  const double* values;
  const Index *outputs, *starts;
  Index count;
};

// Variables of a problem, lower <= beta <= upper. Those before `split` form the first group.
struct Variables {
  double* beta;
  const double *lower, *upper, *residual;
  Index count, split;
};

struct StepLimits {
  double goal;      // stop at this violation,
  double fraction;  // or at this share of the first one,
  Index steps;      // or after this many steps
};

struct StepReport {
  Index steps;
  double least_curvature;
};

template <class T>
struct Routines {
  // out[j * stride + i] = K(rows[i], columns[j]). `symmetric` promises that both sides agree.
  void (*block)(const Entries<T>&, bool symmetric, T* out, Index stride);
  // out[i] += sum_j K(rows[i], columns[j]) coef[j]
  void (*product)(const Entries<T>&, const double* coef, double* out);
  // out[k * stride + i] += sum_j K(rows[i], columns[j]) coef[j, k]
  void (*products)(const Entries<T>&, const CoefMatrix& coef, double* out, Index stride);
  // out[i] = sum_j matrix[columns[j] * stride + rows[i]] coef[j]
  void (*stored_product)(const T* matrix, Index stride, Indices rows, Indices columns,
                         const double* coef, int threads, double* out);
  // Pair steps on the ascending variables `chosen`, whose padded Gram matrix is given.
  StepReport (*smo)(const T* gram, Index stride, const Variables&, Indices chosen, StepLimits);
};

// Rows of a dense matrix.
struct View {
  const double* at;
  Index count, width, stride;
};

struct Isa {
  Routines<float> single;
  Routines<double> full;
  // See cholesky.hpp.
  void (*add_product)(View a, View b, double sign, bool upper, double* out, Index stride, int threads);
  bool (*cholesky)(double* a, Index rows, Index width, Index begin, Index end, int threads);
  void (*cholesky_solve)(const double* factor, Index size, double* b);
};

extern const Isa isa_baseline, isa_avx2, isa_avx512;

}  // namespace softhull
