// The objectives over all eigenvalues, which need none of them: they are functions of the reduced
// matrix, and in the feature form have a shorter way through the pencil itself.
#include "cpu/fisher/objectives.h"

#include "cpu/fisher/selections.h"
#include "cpu/tasks.h"

namespace fcl::cpu {
namespace {

// The ways through the pencil take differences of terms near 1. Where phi(v) averages less than
// this they have lost two digits, and the reduced matrix is used instead.
constexpr double kLeastPencilMean = 1e-2;

// Each objective gives its sum of phi(v), and writes the gradients of `weight` times that.
using Sum = std::optional<double>;

// tr(x y) for symmetric matrices.
template <class T>
double trace_of_product(const Matrix<T>& x, const Matrix<T>& y) {
  double sum = 0;
  for (Index i = 0; i < x.rows; ++i) sum += dot(x.row(i), y.row(i), x.cols);
  return sum;
}

// The sum of log(1 + term(i)). Growths are compounded in a way that keeps the digits of small ones,
// with a logarithm only before they could overflow or cancel.
template <class Term>
double sum_of_log1p(Index count, const Term& term) {
  double logs = 0, growth = 0;
  for (Index i = 0; i < count; ++i) {
    const double next = term(i);
    if (std::max(growth, next) > 1e100 || growth < -0.5)
      logs += std::log1p(std::exchange(growth, 0));
    growth += next * (1 + growth);
  }
  return logs + std::log1p(growth);
}

// trace: phi(v) = v

template <class T>
Sum trace_sum(RowSpanForm<T>& form, Index, double weight) {
  const Sum sum = form.reduce_to_trace();
  if (sum && form.gradients.wanted()) form.backward_of_trace(weight);
  return sum;
}

template <class T>
Sum trace_sum(FeatureForm<T>& form, Index, double weight) {
  const Matrix<T> between = form.between();
  const auto factors = factor(copy_of<T>(form.within()), form.reg);
  if (!factors) return std::nullopt;
  const Matrix<T> inverse = factors->inverse();
  if (form.gradients.wanted()) form.backward_of_pencil(inverse, factors->sandwich(between), weight);
  return trace_of_product(inverse, between);
}

// pillai: phi(v) = v / (1 + v)

template <template <class> class AnyForm, class T>
Sum pillai_sum(AnyForm<T>& form, double weight) {
  const auto reduced = form.reduce();
  const auto factors = reduced ? factor(copy_of<T>(*reduced), 1) : std::nullopt;
  // Squaring the inverse squares the growth of its errors.
  if (!factors || (std::is_same_v<T, float> && factors->inflation > 100)) return std::nullopt;
  const Matrix<T> inverse = factors->inverse();
  if (form.gradients.wanted()) form.backward(*reduced, gram<T>(inverse), weight);
  return trace_of_product(inverse, *reduced);
}

template <class T>
Sum pillai_sum(RowSpanForm<T>& form, Index, double weight) {
  return pillai_sum(form, weight);
}

template <class T>
Sum pillai_sum(FeatureForm<T>& form, Index rank, double weight) {
  // Nothing below would notice that it is indefinite.
  if (form.is_given() && !factor(copy_of<T>(form.within()), form.reg)) return std::nullopt;
  const Matrix<T> between = form.between();
  Matrix<T> total = copy_of<T>(between);
  add_scaled<T>(total, 1, form.within());
  const auto factors = factor(std::move(total), form.reg);
  if (!factors) return std::nullopt;
  Matrix<T> inverse = factors->inverse();
  const double sum = trace_of_product(inverse, between);
  if (sum < kLeastPencilMean * rank) return pillai_sum(form, weight);
  if (!form.gradients.wanted()) return sum;
  // p + q is the inverse. Forming the smaller and subtracting it keeps both from cancelling.
  const bool p_is_smaller = 2 * sum > between.rows;
  Matrix<T> shifted = copy_of<T>(form.within());
  for (Index i = 0; i < shifted.rows; ++i) shifted(i, i) += static_cast<T>(form.reg);
  const Matrix<T> smaller = factors->sandwich(p_is_smaller ? shifted : between);
  add_scaled<T>(inverse, -1, smaller);
  form.backward_of_pencil(p_is_smaller ? smaller : inverse, p_is_smaller ? inverse : smaller,
                          weight);
  return sum;
}

// logdet: phi(v) = log(1 + v)

template <template <class> class AnyForm, class T>
Sum logdet_sum(AnyForm<T>& form, double weight) {
  const auto reduced = form.reduce();
  const auto factors = reduced ? factor(copy_of<T>(*reduced), 1) : std::nullopt;
  if (!factors) return std::nullopt;
  if (form.gradients.wanted()) form.backward(*reduced, factors->inverse(), weight);
  return sum_of_log1p(reduced->rows, [&](Index i) { return factors->pivots[i]; });
}

template <class T>
Sum logdet_sum(RowSpanForm<T>& form, Index, double weight) {
  return logdet_sum(form, weight);
}

template <class T>
Sum logdet_sum(FeatureForm<T>& form, Index rank, double weight) {
  // S_W and S_W + S_B, and then their inverses.
  Matrix<T> matrices[] = {{}, form.between()};
  const Matrix<T>& within = form.within();
  const Index d = within.rows;
  matrices[0] = Matrix<T>(d, d);
  Matrix<T> pivots(2, d);
  run_tasks(2, 0.5 * d * d * d, [&](Index i) {
    i == 0 ? copy<T>(matrices[0], within) : add_scaled<T>(matrices[1], 1, within);
    const auto factors = factor_in_place(matrices[i], form.reg);
    if (!factors) return void(std::fill_n(pivots.row(i), d, NAN));
    std::copy_n(factors->pivots.data(), d, pivots.row(i));
    if (form.gradients.wanted()) factors->write_inverse(matrices[i]);
  });
  const double sum = sum_of_log1p(d, [&](Index j) {
    return (static_cast<double>(pivots(1, j)) - pivots(0, j)) / (pivots(0, j) + form.reg);
  });
  if (std::isnan(sum)) return std::nullopt;
  if (sum < kLeastPencilMean * rank) return logdet_sum(form, weight);
  if (!form.gradients.wanted()) return sum;
  add_scaled<T>(matrices[0], -1, matrices[1]);
  form.backward_of_pencil(matrices[1], matrices[0], weight);
  return sum;
}

}  // namespace

template <template <class> class AnyForm, class T>
std::optional<double> loss_of(AnyForm<T>& form, Index rank, Criterion criterion) {
  if (criterion.top < rank) return top_loss(form, criterion);
  const double weight = weight_of(criterion, rank);
  const auto weighted = [&](Sum sum) { return sum ? Sum(weight * *sum) : sum; };
  switch (criterion.objective) {
    case Objective::kMargin:
      return margin_loss(form, rank, criterion);
    case Objective::kTrace:
      return weighted(trace_sum(form, rank, weight));
    case Objective::kPillai:
      return weighted(pillai_sum(form, rank, weight));
    case Objective::kLogdet:
      return weighted(logdet_sum(form, rank, weight));
  }
  return std::nullopt;
}

#define FCL_INSTANTIATE(T)                                                   \
  template std::optional<double> loss_of(FeatureForm<T>&, Index, Criterion); \
  template std::optional<double> loss_of(RowSpanForm<T>&, Index, Criterion);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
