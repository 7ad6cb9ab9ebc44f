// A small problem, from its start to the figures of its certificate.
// src/softhull/engine/solvers/dual/batch.py states what is asked for, and judges the figures.
// docs/algorithm.md derives the steps.
#pragma once
#include <numeric>
#include <vector>

#include "grams.hpp"
#include "survey.hpp"

namespace softhull {

// What the problems of a batch aim for; see StoppingPolicy in
// src/softhull/engine/solvers/dual/stopping.py.
struct Aims {
  // the tolerance for a scale of 1, and its least share of any scale
  double tol;
  double finest;
  bool polish;        // whether to go on until the gap is within `tol` too,
  Index tiny;         // and with up to so many variables
  double tiny_share;  // to this share of the tolerance
  double at_bound;    // the share of a bound within which a variable is not free
  // of float32's errors; see Iterate.verify
  double safety;
  double headroom;
  double negligible;
  // the most steps: so many, and more for each variable
  Index least_steps;
  Index steps_each;
  double most_work;  // nominal nanoseconds for one problem
};

// In the order of FIGURES in batch.py.
struct Figures {
  double multipliers[2];
  double violation;
  double tolerance;
  double noise;
  double gap;
  double objective;
  double squared_norm;
  double value_range;
  double steps;
  double work;
  double least_curvature;
  double finished;
};

struct SmallProblem {
  Variables x;
  double* residual;  // that of `x`
  const double* target;
  const double* sums;
  const Index* rows;  // of the kernel, for each variable
  double scale;       // NaN for the nu-SVC, whose scale is its margin
  double growth;      // of the bounds, since the variables were found
  bool resumed;       // whether the residuals are verified ones of those variables
};

// The kernel in float64, where the stored values are float32.
struct ExactKernel {
  Rows<double> points;
  Formula formula;
  bool linear;
};

// Memory that lasts from one problem to the next, as a tiny one is solved in a few allocations'
// time.
struct Workspace {
  std::vector<Index> every;
  std::vector<Index> chosen;
  std::vector<Index> live;
  std::vector<Index> free;
  std::vector<Index> partner;
  std::vector<double> magnitude;
  std::vector<double> update;
  std::vector<double> coef;
  std::vector<double> system;
  std::vector<double> direction;
  std::vector<double> followed;  // the variables to which the residuals belong
};

template <class T>
class SmallSolver {
 public:
  SmallSolver(const SmallProblem& problem, Gram<T>& gram, const double* magnitude,
              const ExactKernel* exact, const Aims& aims, const Isa& isa, Workspace& w)
      : p_(problem),
        x_(problem.x),
        n_(x_.count),
        gram_(gram),
        exact_(exact),
        aims_(aims),
        isa_(isa),
        w_(w),
        most_steps_(aims.least_steps + aims.steps_each * n_) {
    every_.resize(n_);
    magnitude_.resize(n_);
    update_.resize(n_);
    std::iota(every_.begin(), every_.end(), 0);
    for (Index v = 0; v < n_; v++) {
      magnitude_[v] = magnitude[p_.rows[v]];
      greatest_ = std::max(greatest_, magnitude_[v]);
    }
  }

  Figures solve() {
    bool verified = start();
    if (suits_relaxation()) {
      relax();
      verified = false;
    }
    for (int round = 0; round < most_rounds; round++) {
      judge();
      const double goal = aim();
      if (f_.violation > goal) {
        if (!descend(goal / (aims_.polish ? 8 : 2))) {
          break;
        }
        verified = false;
      } else if (verified || !verify(goal / aims_.negligible)) {
        f_.finished = exact_ || f_.violation + 2 * stored_error() <= f_.tolerance;
        break;
      } else {
        verified = true;
      }
    }
    return f_;
  }

 private:
  // Both are tuned: the least variables and the most coupling for a start by over-relaxation.
  static constexpr Index relaxed_from = 32;
  static constexpr double most_coupling = 0.8;
  static constexpr int most_rounds = 16;  // A problem takes three to six.
  static constexpr double epsilon = std::numeric_limits<double>::epsilon();
  static constexpr double stored_epsilon = std::numeric_limits<T>::epsilon();
  static constexpr Index probed = 16;  // rows, whose errors stand for those of the rest
  // Both are tuned: the least variables for shrinking, and the share of the violation between
  // tries.
  static constexpr Index shrinking_from = 200;
  static constexpr double shrinking_at = 0.25;

  const Routines<T>& routines() const {
    if constexpr (std::is_same_v<T, float>) {
      return isa_.single;
    } else {
      return isa_.full;
    }
  }
  Index begin(int group) const { return group ? x_.split : 0; }
  Index end(int group) const { return group ? n_ : x_.split; }
  int groups() const { return 1 + (x_.split < n_); }
  bool is_free(Index v) const { return x_.lower[v] < x_.beta[v] && x_.beta[v] < x_.upper[v]; }
  double mass() const { return std::abs(p_.sums[0]) + std::abs(p_.sums[1]); }
  // What the rounding of stored float32 values may add to a residual. `noise` has that of float64.
  double stored_error() const {
    return std::is_same_v<T, float> ? aims_.safety * stored_epsilon * rounding_ * greatest_ : 0;
  }
  // in nominal nanoseconds
  static double step_work(Index variables) { return 50 + variables * (sizeof(T) / 12.); }

  // As Formulation.solve: variables follow their bounds if most are there, and else keep the
  // margin. Returns whether the given residuals still hold.
  bool start() {
    followed_.assign(x_.beta, x_.beta + n_);
    double total = 0;
    double factor = p_.growth;
    Index support = 0;
    Index bounded = 0;
    for (Index v = 0; v < n_; v++) {
      const double size = std::abs(x_.beta[v]);
      total += size;
      support += size > 0;
      bounded += size > 0 && factor * size >= (1 - 1e-9) * (x_.upper[v] - x_.lower[v]);
    }
    if (2 * bounded < support || !(0 < factor && factor < endless)) {
      factor = mass() && total ? mass() / total : 1;
    }
    for (Index v = 0; v < n_; v++) {
      const double far = x_.lower[v] + x_.upper[v];
      const double b = std::clamp(factor * x_.beta[v], x_.lower[v], x_.upper[v]);
      x_.beta[v] = std::abs(b - far) <= aims_.at_bound * std::abs(far) ? far : b;
    }
    for (int g = 0; g < groups(); g++) {
      bring_to_sum(begin(g), end(g), p_.sums[g]);
    }
    if (p_.resumed && std::equal(followed_.begin(), followed_.end(), x_.beta)) {
      return true;
    }
    if (p_.resumed && !exact_) {
      follow();
    } else {
      refresh();
    }
    return false;
  }

  // Whether the start is cold, and the rows are nearly orthogonal. That shows in how much the
  // difference of two rows overlaps with all the others: for n random rows of d features, the
  // `coupling` is about n / d.
  bool suits_relaxation() {
    const bool cold = std::all_of(x_.beta, x_.beta + n_, [](double b) { return b == 0; });
    if (!cold || n_ < relaxed_from || groups() > 1 || mass()) {
      return false;
    }
    double coupling = 0;
    for (const Index a : {Index(0), n_ - 2}) {
      const T* first = gram_.row(a);
      const T* second = gram_.row(a + 1);
      double sum = 0;
      double squares = 0;
      for (Index v = a ? 0 : 2; v < (a ? a : n_); v++) {
        const double difference = double(first[v]) - second[v];
        sum += difference;
        squares += difference * difference;
      }
      const double curvature = double(first[a]) + second[a + 1] - 2. * first[a + 1];
      coupling += (squares - sum * sum / (n_ - 2)) / (curvature * curvature);
    }
    return coupling < most_coupling;
  }

  void relax() {
    for (Index v = 0; v < n_; v++) {
      gram_.slot(v);
    }
    judge();
    const Index moves = routines().relax(gram_.rows, x_, f_.tolerance / 4);
    f_.steps += (moves + n_ - 1) / n_;
    f_.work += 0.1 * moves * step_work(n_);
    bring_to_sum(0, n_, 0);
    follow();
  }

  // Shares the defect among the free variables, or else the nonzero ones, or else fills them in
  // turn.
  void bring_to_sum(Index first, Index last, double wanted) {
    double defect = wanted;
    double size = 0;
    double available = 0;
    for (Index v = first; v < last; v++) {
      defect -= x_.beta[v];
      size += std::abs(x_.beta[v]);
    }
    if (std::abs(defect) <= 16 * epsilon * size) {
      return;
    }
    const double* bound = defect > 0 ? x_.upper : x_.lower;
    const double sign = defect > 0 ? 1 : -1;
    for (int pass = 0; pass < 2 && size > 0; pass++, available = 0) {
      for (Index v = first; v < last; v++) {
        const double b = x_.beta[v];
        update_[v] =
            pass ? (b != 0) * std::abs(bound[v] - b) : std::min(x_.upper[v] - b, b - x_.lower[v]);
        available += update_[v];
      }
      if (available < std::abs(defect)) {
        continue;
      }
      for (Index v = first; v < last; v++) {
        x_.beta[v] =
            std::clamp(x_.beta[v] + update_[v] * (defect / available), x_.lower[v], x_.upper[v]);
      }
      return;
    }
    const double crumb = 1e-13 * std::abs(defect);  // the rounding of a long sum
    for (Index v = first; v < last && sign * defect > crumb; v++) {
      const double room = bound[v] - x_.beta[v];
      x_.beta[v] = sign * (room - defect) <= crumb ? bound[v] : x_.beta[v] + defect;
      defect -= room;
    }
  }

  // Computes the residuals afresh from the stored kernel values.
  void refresh() {
    std::copy_n(p_.target, n_, p_.residual);
    followed_.assign(n_, 0);
    follow();
    travel_ = 0;
  }

  // Brings the residuals up to date with the variables.
  void follow() {
    chosen_.resize(n_);
    coef_.resize(n_);
    Index moved = 0;
    for (Index v = 0; v < n_; v++) {  // with no branch, which would often be mispredicted
      chosen_[moved] = v;
      coef_[moved] = x_.beta[v] - followed_[v];
      moved += x_.beta[v] != followed_[v];
      followed_[v] = x_.beta[v];
    }
    chosen_.resize(moved);
    for (Index k = 0; k < moved; k++) {
      chosen_[k] = gram_.slot(chosen_[k]);
      travel_ += std::abs(coef_[k]);
    }
    if (chosen_.empty()) {
      return;
    }
    routines().stored_product(gram_.rows.base, gram_.rows.stride, {every_.data(), n_},
                              {chosen_.data(), Index(chosen_.size())}, coef_.data(), 1,
                              update_.data());
    for (Index v = 0; v < n_; v++) {
      p_.residual[v] -= update_[v];
    }
    f_.work += 0.2 * n_ * chosen_.size();
  }

  double violation() const {
    double worst = 0;
    for (int g = 0; g < groups(); g++) {
      const auto [top, bottom] = extremes(x_, begin(g), end(g));
      worst = std::max(worst, top - bottom);
    }
    return worst;
  }

  // Pair steps and Newton steps take turns at equal costs. Returns whether the goal was reached.
  bool descend(double goal) {
    for (double credit = 0; f_.steps < most_steps_ && f_.work < aims_.most_work;) {
      const double wanted = std::min(newton_work(count_free()) - credit, aims_.most_work - f_.work);
      const double before = f_.work;
      const StepReport report = pair_steps(goal, wanted);
      credit += f_.work - before;
      follow();
      if (!(violation() > goal)) {
        return true;
      }
      if (!report.steps) {
        return false;
      }
      for (bool blocked = true; blocked;) {
        const double work = newton_work(count_free());
        if (credit < work / 2 || f_.work + work > aims_.most_work) {
          break;
        }
        credit -= work;
        f_.work += work;
        blocked = newton_step();
      }
    }
    return false;
  }

  // The variables that a pair step could move now.
  Indices live_variables() {
    kkt_margin(x_, 0, x_.split, update_.data());
    kkt_margin(x_, x_.split, n_, update_.data());
    w_.live.clear();
    for (Index v = 0; v < n_; v++) {
      if (update_[v] <= 0) {
        w_.live.push_back(v);
      }
    }
    return {w_.live.data(), Index(w_.live.size())};
  }

  // A run of about this much work, on just the live variables if they are few. A run on all ends
  // once it has cut the violation so far that they may be.
  StepReport pair_steps(double goal, double work) {
    const Indices all{every_.data(), n_};
    const bool may_shrink = n_ >= shrinking_from;
    const Indices live = may_shrink ? live_variables() : all;
    const bool shrunk = 2 * live.count <= n_;
    const Indices chosen = shrunk ? live : all;
    const Index run = std::max<Index>(n_, work / step_work(chosen.count));
    const StepLimits limits{goal, may_shrink && !shrunk ? shrinking_at : 0,
                            std::min<Index>(run, most_steps_ - f_.steps)};
    const StepReport report =
        shrunk ? routines().smo(ShrunkGram<T>(gram_, live).rows, x_, live, limits)
               : routines().smo(gram_.rows, x_, all, limits);
    f_.steps += report.steps;
    f_.least_curvature = std::min(f_.least_curvature, report.least_curvature);
    f_.work += report.steps * step_work(chosen.count);
    return report;
  }

  Index count_free() const {
    Index count = 0;
    for (Index v = 0; v < n_; v++) {
      count += is_free(v);
    }
    return count;
  }

  double newton_work(double free) const {
    return 300 + free * (0.3 * n_ + free * (4 + 0.025 * free));
  }

  // Moves the free variables towards their optimum with the rest held, and says if a bound stopped
  // them. The first of each group balances the others, so the curvature is that of differences.
  bool newton_step() {
    std::vector<Index>& free = w_.free;
    std::vector<Index>& partner = w_.partner;
    free.clear();
    partner.clear();
    for (int g = 0; g < groups(); g++) {
      for (Index v = begin(g), first = -1; v < end(g); v++) {
        if (is_free(v) && first < 0) {
          first = v;
        } else if (is_free(v)) {
          free.push_back(v);
          partner.push_back(first);
        }
      }
    }
    const Index m = free.size();
    if (!m) {
      return false;
    }
    std::vector<double>& system = w_.system;
    std::vector<double>& d = w_.direction;
    system.assign(m * m, 0);
    d.resize(m);
    for (Index k = 0; k < m; k++) {
      const T* own = gram_.row(free[k]);
      const T* other = gram_.row(partner[k]);
      for (Index l = k; l < m; l++) {
        system[k * m + l] =
            (double(own[free[l]]) - own[partner[l]]) - (double(other[free[l]]) - other[partner[l]]);
      }
      // The ridge covers the entries' rounding. Where the system is singular, the step goes to a
      // bound.
      const double size = magnitude_[free[k]] + magnitude_[partner[k]];
      system[k * m + k] += (2 + std::sqrt(double(m))) * stored_epsilon * size * size;
      d[k] = p_.residual[free[k]] - p_.residual[partner[k]];
    }
    if (!isa_.cholesky(system.data(), m, m, 0, m, 1)) {
      return false;
    }
    isa_.cholesky_solve(system.data(), m, d.data());
    std::fill(update_.begin(), update_.end(), 0.);
    for (Index k = 0; k < m; k++) {
      update_[free[k]] = d[k];
      update_[partner[k]] -= d[k];
    }
    const auto bound = [&](Index v) { return update_[v] > 0 ? x_.upper[v] : x_.lower[v]; };
    const auto reach = [&](Index v) {
      return update_[v] ? (bound(v) - x_.beta[v]) / update_[v] : endless;
    };
    double length = 1;
    for (Index v = 0; v < n_; v++) {
      length = std::min(length, reach(v));
    }
    if (!std::isfinite(std::accumulate(d.begin(), d.end(), 0.))) {
      return false;
    }
    for (Index v = 0; v < n_; v++) {
      x_.beta[v] = reach(v) <= length * (1 + 1e-13) ? bound(v) : x_.beta[v] + length * update_[v];
    }
    f_.steps++;
    follow();
    return length < 1;
  }

  // Of the interval of optimal multipliers, where no variable is free. It is not finite for a full
  // group.
  double middle(int group) const {
    double top = -endless;
    double bottom = endless;
    for (Index v = begin(group); v < end(group); v++) {
      const double up = x_.upper[v] - x_.beta[v];
      const double down = x_.beta[v] - x_.lower[v];
      if (up > down) {
        top = std::max(top, p_.residual[v]);
      }
      if (up < down) {
        bottom = std::min(bottom, p_.residual[v]);
      }
    }
    return top / 2 + bottom / 2;
  }

  // As `assess` in src/softhull/engine/solvers/dual/optimality.py.
  void judge() {
    for (int g = 0; g < groups(); g++) {
      f_.multipliers[g] = free_multiplier(x_, begin(g), end(g), aims_.at_bound);
      if (std::isnan(f_.multipliers[g])) {
        f_.multipliers[g] = middle(g);
      }
      f_.multipliers[1] = f_.multipliers[g];  // A single group has its multiplier in both places.
    }
    const auto [gap, squared_norm, linear, least, greatest] =
        totals(x_, p_.target, f_.multipliers, false);
    f_.violation = violation();
    f_.gap = gap;
    f_.squared_norm = squared_norm;
    f_.objective = squared_norm / 2 - linear;
    f_.value_range = greatest - least;
    rounding_ = rounding(magnitude_.data(), {every_.data(), n_}, x_.beta);
    f_.noise = epsilon * (4 * std::max(-least, greatest) + greatest_ * rounding_);
    const double margin = std::max(
        {(f_.multipliers[1] - f_.multipliers[0]) / 2, squared_norm / (mass() ? mass() : 1), 0.});
    const double scale = std::isnan(p_.scale) ? margin : p_.scale;
    f_.tolerance = std::min(aims_.tol * scale, std::max(aims_.tol, aims_.finest * scale));
  }

  double aim() const {
    if (!aims_.polish) {
      return f_.tolerance;
    }
    double aim = f_.tolerance * (n_ <= aims_.tiny && !exact_ ? aims_.tiny_share : 1);
    if (f_.violation <= f_.tolerance) {
      const double allowed =
          aims_.tol * std::max(std::abs(f_.objective), std::abs(f_.gap - f_.objective));
      aim = std::min({aim, aims_.tol * f_.value_range,
                      f_.gap > allowed ? f_.violation * allowed / f_.gap : aim});
    }
    const double floor =
        2 * f_.noise +
        4 * epsilon * std::max(std::abs(f_.multipliers[0]), std::abs(f_.multipliers[1]));
    return std::min(f_.tolerance, std::max(aim, floor));
  }

  // Recomputes the residuals whose error is not negligible and could matter. Says if there were
  // any.
  bool verify(double negligible) {
    const bool drifted = epsilon * greatest_ * greatest_ * travel_ > negligible;
    if (drifted) {
      refresh();
    }
    double doubt = aims_.safety * stored_epsilon * rounding_;  // for each unit of a row's magnitude
    if (!exact_ || doubt * greatest_ <= negligible) {
      return drifted;
    }
    if (exact_->linear) {
      recompute_by_normal();
      return true;
    }
    kkt_margin(x_, 0, x_.split, update_.data());
    kkt_margin(x_, x_.split, n_, update_.data());
    const auto in_doubt = [&] {
      std::vector<Index> found;
      for (Index v = 0; v < n_; v++) {
        if (update_[v] < 2 * doubt * magnitude_[v]) {
          found.push_back(v);
        }
      }
      return found;
    };
    std::vector<Index> variables = in_doubt();
    if (Index(variables.size()) > 3 * probed) {
      std::vector<Index> probe{
          *std::max_element(variables.begin(), variables.end(),
                            [&](Index a, Index b) { return magnitude_[a] < magnitude_[b]; })};
      for (Index k = 1; k < probed; k++) {
        probe.push_back(variables[k * variables.size() / probed]);
      }
      if (aims_.headroom * recompute(probe) * greatest_ <= negligible) {
        return true;
      }
    }
    if (aims_.headroom * recompute(variables) > doubt) {
      recompute(every_);
    }
    return true;
  }

  // Returns the greatest error found, for each unit of magnitude.
  double recompute(const std::vector<Index>& variables) {
    std::vector<Index> across;
    for (Index v : variables) {
      across.push_back(p_.rows[v]);
    }
    list_support();
    const Entries<double> entries{exact_->points,
                                  exact_->points,
                                  {across.data(), Index(across.size())},
                                  {chosen_.data(), Index(chosen_.size())},
                                  exact_->formula,
                                  1};
    std::vector<double> sums(across.size());
    isa_.full.product(entries, coef_.data(), nullptr, sums.data());
    double worst = 0;
    for (std::size_t k = 0; k < sums.size(); k++) {
      const Index v = variables[k];
      sums[k] = p_.target[v] - sums[k];
      worst = std::max(worst, std::abs(sums[k] - p_.residual[v]) / magnitude_[v]);
    }
    for (std::size_t k = 0; k < sums.size(); k++) {
      p_.residual[variables[k]] = sums[k];
    }
    return worst;
  }

  void recompute_by_normal() {
    const Rows<double>& z = exact_->points;
    const Design design{z.values, z.columns, z.starts, z.count, z.width, z.stored, false, false};
    double* normal = static_cast<double*>(scratch(Scratch::zero_normal, z.width * sizeof(double)));
    list_support();
    isa_.linear.combine(design, {chosen_.data(), Index(chosen_.size())}, coef_.data(), false,
                        normal);
    isa_.linear.project(design, {p_.rows, n_}, normal, 1, 1, update_.data());
    for (Index v = 0; v < n_; v++) {
      p_.residual[v] = p_.target[v] - update_[v];
    }
    if (!z.starts) {
      std::fill_n(normal, z.width, 0.);
    } else {
      for (Index row : chosen_) {
        for (Index a = z.starts[row]; a < z.starts[row + 1]; a++) {
          normal[z.columns[a]] = 0;
        }
      }
    }
  }

  void list_support() {
    chosen_.clear();
    coef_.clear();
    for (Index v = 0; v < n_; v++) {
      if (x_.beta[v]) {
        chosen_.push_back(p_.rows[v]);
        coef_.push_back(x_.beta[v]);
      }
    }
  }

  const SmallProblem& p_;
  const Variables& x_;
  const Index n_;
  Gram<T>& gram_;
  const ExactKernel* exact_;
  const Aims& aims_;
  const Isa& isa_;
  Workspace& w_;
  std::vector<Index>& every_ = w_.every;
  std::vector<Index>& chosen_ = w_.chosen;
  std::vector<double>& magnitude_ = w_.magnitude;
  std::vector<double>& update_ = w_.update;
  std::vector<double>& coef_ = w_.coef;
  std::vector<double>& followed_ = w_.followed;
  const Index most_steps_;
  double greatest_ = 0;
  double rounding_ = 0;
  double travel_ = 0;  // the sum of all changes since the residuals were fresh
  Figures f_{};
};

}  // namespace softhull
