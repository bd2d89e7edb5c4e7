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

template <class T>
Index rank_of(View<T> z) {
  return std::min(z.rows - 1, z.cols);
}

// Runs `solve` on the cheaper form of the problem, and carries its gradients back to the views.
template <class T, class Solve>
bool with_form(Input<T> z1, Input<T> z2, Pencil pencil, Gradients<T> gradients,
               const Solve& solve) {
  if (pencil.reg == 0 && z1.cols > z1.rows) return false;
  const ScatterFactors<T> factors(z1, z2, pencil.normalize);
  const bool solved = 2 * z1.cols > 3 * z1.rows ? solve(RowSpanForm<T>(factors, pencil.reg))
                                                : solve(FeatureForm<T>(factors, pencil.reg));
  if (solved && gradients.wanted()) factors.backward(gradients);
  return solved;
}

template <class T, class Form>
std::optional<SymmetricEigen<T>> eigenproblem(Form& form) {
  auto reduced = form.reduce();
  // The matrix is a sum of squares, so its diagonal shows any overflow or NaN.
  if (!reduced || !std::isfinite(trace<T>(*reduced))) return std::nullopt;
  return SymmetricEigen<T>(std::move(*reduced));
}

// One past the last eigenvalue inside the margin, where those before `first` are zero by design.
template <class T>
Index margin_end(const SymmetricEigen<T>& eigen, Index first, double margin) {
  const double largest = eigen.value(eigen.size() - 1);
  if (!(largest > 0)) return eigen.size();
  const Index least = std::max(first, eigen.count_below(kNullShare * largest));
  return std::max(least + 1, eigen.count_below(eigen.value(least) + margin));
}

// phi(v) and its derivative.
std::pair<double, double> reward(Objective objective, double v) {
  if (objective == Objective::kPillai) return {v / (1 + v), 1 / ((1 + v) * (1 + v))};
  if (objective == Objective::kLogdet) return {std::log1p(v), 1 / (1 + v)};
  return {v, 1};
}

template <class T, class Form>
std::optional<double> loss_from_eigenvalues(Form& form, Index rank, Criterion criterion,
                                            Gradients<T> gradients) {
  const auto eigen = eigenproblem<T>(form);
  if (!eigen) return std::nullopt;
  const Index first = eigen->size() - rank;
  const Index count = criterion.objective == Objective::kMargin
                          ? margin_end(*eigen, first, criterion.margin) - first
                          : rank;
  const Eigenpairs<T> pairs = eigen->pairs(first, count, gradients.wanted());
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
  return loss_from_eigenvalues(form, rank, criterion, gradients);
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

// Writes the values where `values` is not null, and the gradients where `grad` is not.
template <class T, class Given>
bool try_spectrum(Input<T> z1, Input<T> z2, Pencil pencil, T* values, const Given* grad,
                  Gradients<T> gradients) {
  const Index rank = rank_of(z1);
  return with_form(z1, z2, pencil, gradients, [&](auto form) {
    const auto eigen = eigenproblem<T>(form);
    if (!eigen) return false;
    const Eigenpairs<T> pairs = eigen->pairs(eigen->size() - rank, rank, grad != nullptr);
    if (grad == nullptr) {
      // Rounding can take a null eigenvalue below zero, where users' logarithms would fail.
      for (Index i = 0; i < rank; ++i) values[i] = std::max(pairs.values[i], T{0});
    } else {
      const Scratch<T> slopes(rank);
      std::copy_n(grad, rank, slopes.data());
      form.backward(pairs, slopes.data(), gradients);
    }
    return true;
  });
}

template <class View>
using ElementOf = std::remove_pointer_t<decltype(View::data)>;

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

template <class T>
bool fisher_spectrum(Input<T> z1, Input<T> z2, Pencil pencil, T* values) {
  const View<T> row = contiguous_view(values, 1, rank_of(z1));
  return solve_with_retry<T>(z1, z2, row, {}, [&](auto z1, auto z2, auto row, auto) {
    return try_spectrum<ElementOf<decltype(row)>, T>(z1, z2, pencil, row.data, nullptr, {});
  });
}

template <class T>
bool fisher_spectrum_backward(const T* grad, Input<T> z1, Input<T> z2, Pencil pencil, View<T> g1,
                              View<T> g2) {
  return solve_with_retry<T>(z1, z2, g1, g2, [&](auto z1, auto z2, auto g1, auto g2) {
    return try_spectrum<ElementOf<decltype(g1)>>(z1, z2, pencil, nullptr, grad, {g1, g2});
  });
}

#define FCL_INSTANTIATE(T)                                                                   \
  template bool fisher_loss<T>(Input<T>, Input<T>, Pencil, Criterion, T&, View<T>, View<T>); \
  template void scale_gradient<T>(T, Input<T>, View<T>);                                     \
  template bool fisher_spectrum<T>(Input<T>, Input<T>, Pencil, T*);                          \
  template bool fisher_spectrum_backward<T>(const T*, Input<T>, Input<T>, Pencil, View<T>, View<T>);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
