// The top eigenpair of each large matrix M = target - alpha * background, by Lanczos on the inverse
// of shift - M. A Cholesky factor costs a quarter of a tridiagonal reduction, is all matrix
// products, and exists only if no eigenvalue lies above the shift. With the shift just above the
// top, a dozen solves suffice however wide the spectrum is below.
//
// The top eigenvalue is convex in alpha, so the chord between two solved alphas gives such a shift
// for any between them. Neighbours lend only that bound. Each vector starts at random, because the
// top can jump to a branch that is orthogonal to both neighbours' vectors.
#include <numeric>
#include <optional>
#include <vector>

#include "cpu/contrast/lanczos.h"
#include "cpu/contrast/pencil.h"
#include "cpu/contrast/triangular.h"
#include "cpu/tasks.h"

namespace fcl::cpu {
namespace {

constexpr Index kEstimateSteps = 24;
constexpr int kMostFactors = 8;
// At most this many alphas in a row go without one that is solved from no bound.
constexpr Index kAnchorSpacing = 16;

template <class T>
class Solver {
 public:
  Solver(const Pencil<T>& pencil, double alpha)
      : pencil_(pencil), mixture_(pencil.mixture(alpha)), d_(pencil.size()), product_(d_) {}

  // Gives the eigenvalue, or nothing if the residual did not reach rounding level.
  std::optional<double> solve(std::optional<double> bound, T* x) {
    std::minstd_rand generator;
    fill_randomly(x, d_, generator);
    double shift = bound ? *bound / mixture_.unit : estimate(x);
    double margin = rounding(shift);
    Matrix<T> factor(d_, d_);
    for (int attempt = 0; attempt < kMostFactors; ++attempt) {
      shift += margin;
      if (!factor_shifted(factor, shift)) {
        margin = std::max(8 * margin, uncertainty_);
        continue;
      }
      const auto invert = [&](T* y) { solve_factored<T>(factor, y); };
      const RitzValue ritz = lanczos(x, d_, kMostLanczosSteps, 2 * kEpsilon<T>, invert);
      const double value = shift - 1 / ritz.value;
      if (ritz.residual <= 2 * kEpsilon<T> * ritz.value || shift - value < 2 * rounding(value)) {
        // One more solve damps what rounding left along the far end of the spectrum.
        invert(x);
        normalise(x, d_);
        return checked_value(x, factor);
      }
      // The top is crowded, and a closer shift spreads it out.
      shift -= 1 / (ritz.value + ritz.residual);
      uncertainty_ = shift - value;
      margin = rounding(shift);
    }
    return std::nullopt;
  }

 private:
  // How far rounding can move an eigenvalue, given entries of size about 1.
  double rounding(double value) const {
    return 4 * kEpsilon<T> * (std::sqrt(d_) + 2 * std::abs(value));
  }

  void multiply(const T* x) {
    std::fill_n(product_.data(), d_, T{0});
    add_symmetric_product<T>(product_.data(), mixture_.target, pencil_.target, x);
    add_symmetric_product<T>(product_.data(), mixture_.background, pencil_.background, x);
  }

  // A likely bound on the top eigenvalue.
  double estimate(const T* start) {
    const Scratch<T> x(d_);
    std::copy_n(start, d_, x.data());
    const RitzValue ritz = lanczos(x.data(), d_, kEstimateSteps, 1e-4, [&](T* y) {
      multiply(y);
      std::copy_n(product_.data(), d_, y);
    });
    uncertainty_ = ritz.residual;
    return ritz.value + ritz.residual;
  }

  bool factor_shifted(Matrix<T>& factor, double shift) const {
    pencil_.mix(factor, -mixture_.target, -mixture_.background);
    for (Index i = 0; i < d_; ++i) factor(i, i) += static_cast<T>(shift);
    return factor_in_place(factor);
  }

  // Frobenius's, within a factor of sqrt(2).
  double norm(View<T> space) const {
    pencil_.mix(space, mixture_.target, mixture_.background);
    double squares = 0;
    for (Index i = 0; i < d_; ++i) squares += dot(space.row(i), space.row(i), i + 1);
    return std::sqrt(2 * squares);
  }

  std::optional<double> checked_value(const T* x, View<T> space) {
    multiply(x);
    const T value = dot(x, product_.data(), d_) / dot(x, x, d_);
    add_scaled(product_.data(), -value, x, d_);
    const double residual = std::sqrt(dot(product_.data(), product_.data(), d_));
    // Correlated columns put the norm far above both the entries and the top eigenvalue.
    if (!(residual <= rounding(value) || residual <= rounding(norm(space)))) return std::nullopt;
    return value * mixture_.unit;
  }

  const Pencil<T>& pencil_;
  const Mixture<T> mixture_;
  const Index d_;
  const Scratch<T> product_;
  double uncertainty_ = 0;
};

// A position in the sorted alphas, and the nearest solved ones around it; none for an anchor.
struct Step {
  Index position, left = -1, right = -1;
};

// Evenly spaced anchors, then the middles of the gaps, and so on. The steps of a round are
// independent, and depend on nothing but the number of alphas.
std::vector<std::vector<Step>> plan_rounds(Index count) {
  std::vector<std::vector<Step>> rounds{{{0}}};
  std::vector<Step> next;
  const auto split = [&](Index left, Index right) {
    if (right - left > 1) next.push_back({(left + right) / 2, left, right});
  };
  const Index gaps = ceil_div(count - 1, kAnchorSpacing);
  for (Index gap = 1; gap <= gaps; ++gap) {
    const Index position = gap * (count - 1) / gaps;
    split(rounds[0].back().position, position);
    rounds[0].push_back({position});
  }
  while (!next.empty()) {
    rounds.push_back(std::exchange(next, {}));
    for (const Step& step : rounds.back()) {
      split(step.left, step.position);
      split(step.position, step.right);
    }
  }
  return rounds;
}

}  // namespace

template <class T>
void sweep_by_inversion(const Pencil<T>& pencil, const double* alphas, T* values, View<T> vectors) {
  const Index d = pencil.size();
  std::vector<Index> order(vectors.rows);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return alphas[a] < alphas[b]; });

  const auto chord = [&](const Step& step) -> std::optional<double> {
    if (step.left < 0) return std::nullopt;
    const Index left = order[step.left], right = order[step.right];
    const double width = alphas[right] - alphas[left];
    const double share = width > 0 ? (alphas[order[step.position]] - alphas[left]) / width : 0;
    return (1 - share) * values[left] + share * values[right];
  };
  for (const std::vector<Step>& round : plan_rounds(vectors.rows)) {
    run_tasks(round.size(), d * d * (d / 6.0), [&](Index task) {
      const Index i = order[round[task].position];
      const auto value = Solver<T>(pencil, alphas[i]).solve(chord(round[task]), vectors.row(i));
      if (!value) return solve_directly(pencil, alphas[i], values + i, vectors.block(i, 0, 1, d));
      values[i] = static_cast<T>(*value);
    });
  }
}

template void sweep_by_inversion<float>(const Pencil<float>&, const double*, float*, View<float>);
template void sweep_by_inversion<double>(const Pencil<double>&, const double*, double*,
                                         View<double>);

}  // namespace fcl::cpu
