// The Python face of design.hpp and sweeps.hpp.
#include <nanobind/stl/optional.h>

#include "boundary.hpp"

namespace softhull {
namespace {

using Untyped = nb::ndarray<nb::ro, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class First, class Second>
bool is_first_of(const Untyped& array) {
  require(array.dtype() == nb::dtype<First>() || array.dtype() == nb::dtype<Second>(),
          "an array has the wrong type");
  return array.dtype() == nb::dtype<First>();
}

// A checked design matrix. It keeps its arrays alive, and the caller must leave those unchanged.
struct HeldDesign {
  Untyped values;
  std::optional<Untyped> columns;
  std::optional<IndexArray> starts;
  Design x;

  HeldDesign(Untyped values_, Index count, Index width, std::optional<Untyped> columns_,
             std::optional<IndexArray> starts_)
      : values(values_), columns(columns_), starts(starts_) {
    const Index stored = values.size();
    require(0 <= count && 0 < width && columns.has_value() == starts.has_value(),
            "the shape is out of range");
    x = {values.data(), nullptr, nullptr, count, width, stored, is_first_of<float, double>(values),
         false};
    if (!starts) {
      require(stored % width == 0 && stored / width == count, "an array has the wrong size");
      return;
    }
    x.long_columns = is_first_of<Index, std::int32_t>(*columns);
    x.columns = sized(*columns, stored);
    x.starts = starts->data();
    Unlocked unlocked(stored / 4.);
    longest_row(*starts, count, stored);
    if (x.long_columns) {
      require_below(static_cast<const Index*>(x.columns), stored, width);
    } else {
      require_below(static_cast<const std::int32_t*>(x.columns), stored, width);
    }
  }
};

// The state of a run of sweeps, which Python resumes between its checks for Ctrl-C.
struct HeldSweeps : Sweeps {
  Array<Index> items;

  HeldSweeps(Array<Index> items_, std::uint64_t seed, double depth, double goal)
      : Sweeps{items_.data(), Index(items_.size()), seed, depth, goal, 0, 0, 0}, items(items_) {}

  Sweeps& within(Index limit, double entries) {
    require_below(working, count, limit);
    most_entries = entries;
    return *this;
  }
};

void define_design(nb::module_& m) {
  using namespace nb::literals;
  nb::class_<HeldDesign>(m, "Design")
      .def(nb::init<Untyped, Index, Index, std::optional<Untyped>, std::optional<IndexArray>>(),
           "values"_a.noconvert(), "count"_a, "width"_a, "columns"_a.noconvert().none(),
           "starts"_a.none());
  define(
      m, "project",
      +[](const HeldDesign& d, IndexArray rows, Array<const double, 2> weights, int threads,
          Array<double, 2> out) {
        const Index outputs = weights.shape(1);
        Unlocked unlocked(1. * d.x.stored * outputs);
        isa().linear.project(d.x, indices(rows, d.x.count), sized(weights, d.x.width * outputs),
                             outputs, threads, sized(out, rows.size() * outputs));
      });
  define(
      m, "combine",
      +[](const HeldDesign& d, IndexArray rows, Doubles coef, bool squares, Array<double> out) {
        Unlocked unlocked(d.x.stored);
        isa().linear.combine(d.x, indices(rows, d.x.count), sized(coef, rows.size()), squares,
                             sized(out, d.x.width));
      });
  define(
      m, "add_outer_rows",
      +[](const HeldDesign& d, double bias, IndexArray rows, Doubles root, Array<double, 2> out) {
        Unlocked unlocked;
        isa().linear.add_outer_rows(d.x, bias, indices(rows, d.x.count), sized(root, rows.size()),
                                    sized(out, (d.x.width + 1) * (d.x.width + 1)));
      });
  define(
      m, "squared_norms", +[](const HeldDesign& d, int threads, Array<double> out) {
        Unlocked unlocked(d.x.stored);
        isa().linear.squared_norms(d.x, threads, sized(out, d.x.count));
      });
  define(
      m, "count_columns", +[](const HeldDesign& d, Array<Index> counts) {
        Unlocked unlocked;
        std::vector<Index> last_row(d.x.width, -1);
        return isa().linear.count_columns(d.x, sized(counts, d.x.width), last_row.data());
      });
  define(
      m, "select_columns",
      +[](const HeldDesign& d, Array<const std::int32_t> place, Array<double> values,
          Array<std::int32_t> columns, Array<Index> starts) {
        Unlocked unlocked;
        isa().linear.select_columns(d.x, sized(place, d.x.width), values.size(), values.data(),
                                    sized(columns, values.size()), sized(starts, d.x.count + 1));
      });
}

void define_sweeps(nb::module_& m) {
  using namespace nb::literals;
  nb::class_<HeldSweeps>(m, "Sweeps")
      .def(nb::init<Array<Index>, std::uint64_t, double, double>(), "working"_a.noconvert(),
           "seed"_a, "depth"_a, "goal"_a)
      .def_ro("count", &HeldSweeps::count)
      .def_ro("depth", &HeldSweeps::depth)
      .def_ro("gap", &HeldSweeps::gap)
      .def_ro("entries", &HeldSweeps::entries);
  define(
      m, "dual_sweeps",
      +[](const HeldDesign& d, double bias, Doubles norms, Doubles low, Doubles high,
          Doubles cost_below, Doubles cost_above, bool squared, Array<double> beta, Array<double> w,
          HeldSweeps& sweeps, double entries) {
        const Index n = d.x.count;
        Unlocked unlocked;
        isa().linear.dual_sweeps(
            d.x, bias, sized(norms, n),
            {sized(low, n), sized(high, n), sized(cost_below, n), sized(cost_above, n), squared},
            sized(beta, n), sized(w, d.x.width + 1), sweeps.within(n, entries));
      });
  define(
      m, "joint_sweeps",
      +[](const HeldDesign& d, double bias, Doubles norms, IndexArray labels, Doubles cost,
          Array<bool, 2> live, Array<double, 2> beta, Array<double, 2> w, HeldSweeps& sweeps,
          double entries) {
        const Index n = d.x.count;
        const Index classes = w.shape(0);
        Unlocked unlocked;
        isa().linear.joint_sweeps(
            d.x, bias, sized(norms, n),
            {sized(labels, n), sized(cost, n), sized(live, n * classes), classes},
            sized(beta, n * classes), sized(w, classes * (d.x.width + 1)),
            sweeps.within(n, entries));
      });
  define(
      m, "primal_sweeps",
      +[](const HeldDesign& d, Doubles cost, Array<double> slack, Array<double> w,
          HeldSweeps& sweeps, double entries) {
        Unlocked unlocked;
        isa().linear.primal_sweeps(d.x, sized(cost, d.x.width), sized(slack, d.x.width),
                                   sized(w, d.x.count), sweeps.within(d.x.count, entries));
      });
  define(
      m, "lasso_sweeps",
      +[](Array<const double, 2> hessian, Array<double> pull, Array<double> z, Index sweeps,
          double goal) {
        const Index size = z.size();
        Unlocked unlocked(0.1 * size * size * sweeps);
        return isa().linear.lasso_sweeps(sized(hessian, size * size), size, sized(pull, size),
                                         z.data(), sweeps, goal);
      });
}

}  // namespace

void define_linear_models(nb::module_& m) {
  define_design(m);
  define_sweeps(m);
}

}  // namespace softhull
