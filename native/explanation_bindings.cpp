// The Python face of slopes.hpp and shapley.hpp.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "boundary.hpp"
#include "pool.hpp"

namespace softhull {
namespace {

using Matrix = Array<const double, 2>;

View view_of(const Matrix& matrix) {
  return {matrix.data(), Index(matrix.shape(0)), Index(matrix.shape(1)), Index(matrix.shape(1))};
}

void slopes(std::string accumulation, Matrix rows, Matrix vectors, Matrix weight, int threads,
            Array<double, 2> out) {
  const View x = view_of(rows);
  const View z = view_of(vectors);
  const View w = view_of(weight);
  require(z.count == x.width && w.count == x.count && w.width == z.width, "the shapes disagree");
  sized(out, x.count * x.width);
  Unlocked unlocked;
  isa().slopes(accumulation.c_str(), x, z, w, threads, out.data());
}

void shapley(FormulaTuple formula, Matrix vectors, Matrix coef, Doubles at_zero, IndexArray player,
             std::tuple<Doubles, Doubles, IndexArray> rules, Matrix rows, Matrix background,
             int threads, Array<double, 4> out) {
  const auto& [nodes, weights, starts] = rules;
  const View z = view_of(vectors);
  const View x = view_of(rows);
  const View others = view_of(background);
  const Index players = out.shape(2);
  const Index each = players * coef.shape(0);
  require(starts.size() > 1, "there is no rule");
  longest_row(starts, starts.size() - 1, nodes.size());
  require(z.width % explained_padding == 0 && Index(coef.shape(1)) == z.width &&
              x.width == z.count && others.width == z.count,
          "the shapes disagree");
  require_below(sized(player, z.count), z.count, players);
  sized(out, x.count * others.count * each);
  const Explained model{
      formula_of(formula),
      z,
      view_of(coef),
      sized(at_zero, z.width),
      player.data(),
      {nodes.data(), sized(weights, nodes.size()), starts.data(), Index(starts.size()) - 1}};
  Unlocked unlocked;
  const Index pairs = x.count * others.count;
  parallel_for(pairs, threads, 50. * pairs * z.count * z.width, [&](Index pair) {
    isa().shapley(model, x.at + pair / others.count * x.stride,
                  others.at + pair % others.count * others.stride, out.data() + pair * each);
  });
}

}  // namespace

void define_explanations(nb::module_& m) {
  m.attr("MOST_EXPLAINED_DEGREE") = most_explained_degree;
  m.attr("EXPLAINED_PADDING") = explained_padding;
  define(m, "slopes", slopes);
  define(m, "shapley", shapley);
}

}  // namespace softhull
