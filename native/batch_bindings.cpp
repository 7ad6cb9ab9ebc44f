// The Python face of batch.hpp.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "batch.hpp"
#include "boundary.hpp"

namespace softhull {
namespace {

using AimsTuple = std::tuple<double, double, bool, Index, double, double, double, double, double,
                             Index, Index, double>;
using ExactTuple = std::tuple<FormulaTuple, const Points<double>*, bool>;

template <class T>
Block<T> checked_block(const Array<const T>& values, const Index* place, Index rows, Index width) {
  const Index offset = place[0];
  const Index stride = place[1];
  const Index size = values.size();
  require(0 <= offset && offset <= size && width <= stride && stride <= size && rows <= size &&
              1. * (rows - 1) * stride + width <= size - offset,
          "a block is out of range");
  return {values.data() + offset, stride};
}

// The stride of the rows of so many whole matrices, which lie end to end in so many values.
Index stride_of(Index values, Index matrices, Index size) {
  const Index rows = matrices * size;
  require(rows > 0 && values % rows == 0 && values / rows >= size, "the matrix has the wrong size");
  return values / rows;
}

template <class T>
void solve_batch(Array<const T> own, Array<const T> cross,
                 std::optional<Array<const Index, 2>> places, Array<const double, 2> magnitude,
                 std::optional<ExactTuple> exact, std::optional<IndexArray> matrices,
                 IndexArray starts, IndexArray rows, IndexArray split, Doubles target,
                 Doubles lower, Doubles upper, Array<const double, 2> terms, AimsTuple given,
                 int threads, Array<double> beta, Array<double> residual,
                 Array<double, 2> figures) {
  const Index count = split.size();
  const Index total = rows.size();
  const Index size = magnitude.shape(1);
  const Index longest = longest_row(starts, count, total);
  require_below(rows.data(), total, size);
  for (const auto& array : {target, lower, upper}) {
    sized(array, total);
  }
  sized(beta, total);
  sized(residual, total);
  sized(terms, 5 * count);
  Figures* out =
      reinterpret_cast<Figures*>(sized(figures, count * sizeof(Figures) / sizeof(double)));
  require(magnitude.shape(0) > 0, "there is no matrix");
  const Index stride = places ? 0 : stride_of(own.size(), magnitude.shape(0), size);
  if (matrices) {
    require_below(sized(*matrices, count), count, magnitude.shape(0));
  }
  if (places) {
    sized(*places, 7 * count);
  }
  std::optional<ExactKernel> kernel;
  if (exact) {
    const auto& [formula, points, linear] = *exact;
    require(points && points->rows.count == size, "the points are not the matrix's");
    kernel = {points->rows, formula_of(formula), linear};
  }
  const Aims aims = std::apply([](auto... fields) { return Aims{fields...}; }, given);
  Unlocked unlocked;
  const auto solve = [&](Index k, Workspace& workspace) {
    const Index first = starts.data()[k];
    const Index n = starts.data()[k + 1] - first;
    require(0 < split.data()[k] && split.data()[k] <= n,
            "the split between groups is out of range");
    const Index first_row = matrices ? matrices->data()[k] * size : 0;
    StoredValues<T> stored{
        {own.data() + first_row * stride, stride}, {}, {}, n, rows.data() + first};
    if (places) {
      const Index* place = places->data() + 7 * k;
      const Index a = place[6];
      require(0 < a && a < n, "a run of variables is empty");
      stored = {checked_block(own, place, a, a), checked_block(own, place + 2, n - a, n - a),
                checked_block(cross, place + 4, n - a, a), a, nullptr};
    }
    const double* term = terms.data() + 5 * k;
    const Variables x{
        beta.data() + first, lower.data() + first, upper.data() + first, residual.data() + first, n,
        split.data()[k]};
    const SmallProblem problem{x,
                               residual.data() + first,
                               target.data() + first,
                               term,
                               rows.data() + first,
                               term[2],
                               term[3],
                               term[4] != 0};
    Gram<T> gram(stored, n);
    out[k] = SmallSolver<T>(problem, gram, magnitude.data() + first_row,
                            kernel ? &*kernel : nullptr, aims, isa(), workspace)
                 .solve();
  };
  const Index run = 1 + 1000 / std::max<Index>(longest, 1);  // problems that share a task
  parallel_for((count + run - 1) / run, threads, 100. * total * longest, [&](Index task) {
    Workspace workspace;
    for (Index k = task * run; k < std::min(count, (task + 1) * run); k++) {
      solve(k, workspace);
    }
  });
}

template <class T>
void held_out_sums(Array<const T, 3> grams, IndexArray matrices, IndexArray starts, IndexArray rows,
                   Doubles coef, IndexArray held_starts, IndexArray held, Array<double, 2> out) {
  const Index fits = matrices.size();
  const Index functions = out.shape(0);
  const Index size = grams.shape(1);
  const Index stride = stride_of(grams.size(), grams.shape(0), size);
  require_below(matrices.data(), fits, grams.shape(0));
  require_below(rows.data(), rows.size(), size);
  require_below(held.data(), held.size(), size);
  longest_row(starts, fits * functions, rows.size());
  longest_row(held_starts, fits, held.size());
  sized(coef, rows.size());
  sized(out, functions * held.size());
  Unlocked unlocked;
  std::vector<Index> support;
  for (Index problem = 0; problem < fits * functions; problem++) {
    const Index fit = problem / functions;
    support.clear();
    for (Index v = starts.data()[problem]; v < starts.data()[problem + 1]; v++) {
      if (coef.data()[v]) {
        support.push_back(v);
      }
    }
    for (Index h = held_starts.data()[fit]; h < held_starts.data()[fit + 1]; h++) {
      const T* kernel = grams.data() + (matrices.data()[fit] * size + held.data()[h]) * stride;
      double sum = 0;
      for (Index v : support) {
        sum += coef.data()[v] * kernel[rows.data()[v]];
      }
      out.data()[problem % functions * held.size() + h] = sum;
    }
  }
}

template <class... Arguments>
void define_with_nones(nb::module_& m, const char* name, void (*function)(Arguments...)) {
  m.def(name, function, (void(sizeof(Arguments)), nb::arg().noconvert().none())...);
}

}  // namespace

void define_batches(nb::module_& m) {
  define_with_nones(m, "solve_batch", solve_batch<double>);
  define_with_nones(m, "solve_batch", solve_batch<float>);
  define(m, "held_out_sums", held_out_sums<double>);
  define(m, "held_out_sums", held_out_sums<float>);
}

}  // namespace softhull
