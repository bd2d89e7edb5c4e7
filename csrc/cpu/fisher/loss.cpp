#include "cpu/fisher/fisher.h"
#include "cpu/fisher/form.h"
#include "cpu/retry.h"

namespace fcl::cpu {
namespace {

// Eigenvalues below this share of the largest are null directions, which cannot anchor the margin.
constexpr double kNullShare = 1e-5;

// The Cholesky forms take differences of terms near 1. Where phi(v) averages less than this they
// have lost two digits, and the eigenvalues are used instead.
constexpr double kLeastSmoothMean = 1e-2;

// phi(v) and its derivative.
std::pair<double, double> reward(Objective objective, double v) {
  if (objective == Objective::kPillai) return {v / (1 + v), 1 / ((1 + v) * (1 + v))};
  if (objective == Objective::kLogdet) return {std::log1p(v), 1 / (1 + v)};
  return {v, 1};
}

template <class T, class Form>
double loss_of_pairs(const Form& form, const SymmetricEigen<T>& eigen, Index first, Index count,
                     Criterion criterion, Gradients<T> gradients) {
  const Eigenpairs<T> pairs = eigen.pairs(first, count, gradients.wanted());
  const double weight = criterion.average ? -1.0 / count : -1.0;
  const Scratch<T> slopes(count);
  double sum = 0;
  for (Index i = 0; i < count; ++i) {
    const auto [value, slope] = reward(criterion.objective, pairs.values[i]);
    sum += value;
    slopes[i] = static_cast<T>(weight * slope);
  }
  if (gradients.wanted()) form.backward(pairs, slopes.data(), gradients);
  return weight * sum;
}

// No eigenvalue exceeds the largest sum of a row's magnitudes.
template <class T>
T eigenvalue_bound(const Matrix<T>& symmetric) {
  T bound = 0;
  for (Index i = 0; i < symmetric.rows; ++i) {
    Vec<T> sums{};
    for (Index j = 0; j < symmetric.cols; j += kLanes<T>)
      sums += magnitude(load(symmetric.row(i) + j));
    bound = std::max(bound, sum_lanes(sums));
  }
  return bound;
}

template <class T, class Form>
double margin_loss(const Form& form, Matrix<T> reduced, Index rank, Criterion criterion,
                   Gradients<T> gradients) {
  const Index size = reduced.rows, first = size - rank;
  Index count = rank;
  Eigenpairs<T> outside{{}, Matrix<T>(size, 0)};
  if (eigenvalue_bound(reduced) >= criterion.margin) {
    const SymmetricEigen<T> eigen(copy_of<T>(reduced));
    const double largest = eigen.value(size - 1);
    const Index least = std::clamp(eigen.count_below(kNullShare * largest), first, size - 1);
    const double edge = eigen.value(least) + criterion.margin;
    const Index end = std::max(least + 1, eigen.count_below(edge));
    // Where few lie outside, they are solved for and taken from the trace, unless that would
    // cancel.
    if (3 * (size - end) > rank || largest > 4 * edge) {
      return loss_of_pairs(form, eigen, first, end - first, criterion, gradients);
    }
    outside = eigen.pairs(end, size - end, gradients.wanted());
    count = end - first;
  }
  double sum = trace<T>(reduced);
  for (Index i = 0; i < rank - count; ++i) sum -= outside.values[i];
  const double weight = criterion.average ? -1.0 / count : -1.0;
  if (gradients.wanted()) form.backward_of_rest(std::move(reduced), outside, weight, gradients);
  return weight * sum;
}

template <class T, class Form>
std::optional<double> loss_of(Form& form, Index rank, Criterion criterion, Gradients<T> gradients) {
  if (criterion.objective != Objective::kMargin) {
    const double weight = criterion.average ? -1.0 / rank : -1.0;
    const auto sum = form.smooth_sum(criterion.objective, weight, gradients);
    if (!sum) return std::nullopt;
    const bool cancelled =
        *sum < kLeastSmoothMean * rank && criterion.objective != Objective::kTrace;
    if (!cancelled) return weight * *sum;
  }
  auto reduced = form.reduce();
  if (!reduced) return std::nullopt;
  if (criterion.objective == Objective::kMargin) {
    return margin_loss(form, std::move(*reduced), rank, criterion, gradients);
  }
  const SymmetricEigen<T> eigen(std::move(*reduced));
  return loss_of_pairs(form, eigen, eigen.size() - rank, rank, criterion, gradients);
}

template <class T>
bool try_loss(Input<T> z1, Input<T> z2, Pencil pencil, Criterion criterion, double& loss,
              Gradients<T> gradients) {
  return with_form(z1, z2, pencil, gradients, [&](auto form) {
    const auto result = loss_of(form, rank_of(z1), criterion, gradients);
    if (!result || !std::isfinite(*result)) return false;
    loss = *result;
    return true;
  });
}

}  // namespace

template <class T>
bool fisher_loss(Input<T> z1, Input<T> z2, Pencil pencil, Criterion criterion, T& loss, View<T> g1,
                 View<T> g2) {
  double result = std::numeric_limits<double>::quiet_NaN();
  const bool solved = solve_with_retry<T>(z1, z2, g1, g2, [&](auto z1, auto z2, auto g1, auto g2) {
    return try_loss<ElementOf<decltype(g1)>>(z1, z2, pencil, criterion, result, {g1, g2});
  });
  loss = static_cast<T>(result);
  return solved;
}

template <class T>
void scale_gradient(T factor, Input<T> gradient, View<T> target) {
  parallel_for(target.rows, 8.0 * target.rows * target.cols, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i)
      scaled_copy(target.row(i), factor, gradient.row(i), target.cols);
  });
}

#define FCL_INSTANTIATE(T)                                                                   \
  template bool fisher_loss<T>(Input<T>, Input<T>, Pencil, Criterion, T&, View<T>, View<T>); \
  template void scale_gradient<T>(T, Input<T>, View<T>);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
