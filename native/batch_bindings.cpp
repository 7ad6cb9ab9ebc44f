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

template <class T>
void solve_batch(Array<const T> own, Array<const T> cross,
                 std::optional<Array<const Index, 2>> places, Doubles magnitude,
                 std::optional<ExactTuple> exact, IndexArray starts, IndexArray rows,
                 IndexArray split, Doubles target, Doubles lower, Doubles upper,
                 Array<const double, 2> terms, AimsTuple given, int threads, Array<double> beta,
                 Array<double> residual, Array<double, 2> figures) {
  const Index count = split.size();
  const Index total = rows.size();
  const Index size = magnitude.size();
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
  require(places || (size > 0 && Index(own.size()) % size == 0 && Index(own.size()) / size >= size),
          "the matrix has the wrong size");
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
    StoredValues<T> stored{{own.data(), Index(own.size()) / size}, {}, {}, n, rows.data() + first};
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
    out[k] = SmallSolver<T>(problem, gram, magnitude.data(), kernel ? &*kernel : nullptr, aims,
                            isa(), workspace)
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

template <class... Arguments>
void define_with_nones(nb::module_& m, const char* name, void (*function)(Arguments...)) {
  m.def(name, function, (void(sizeof(Arguments)), nb::arg().noconvert().none())...);
}

}  // namespace

void define_batches(nb::module_& m) {
  define_with_nones(m, "solve_batch", solve_batch<double>);
  define_with_nones(m, "solve_batch", solve_batch<float>);
}

}  // namespace softhull
