// Every objective of the CPU back end. Only a loss that selects eigenvalues needs them: the others
// are functions of the reduced matrix, and in the feature form have a shorter way through the
// pencil itself.
#include "cpu/fisher/objectives.h"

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
    if (i == 1) add_scaled<T>(matrices[1], 1, within);
    const auto factors = factor(copy_of<T>(i == 0 ? within : matrices[1]), form.reg);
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

// Selections: the top eigenvalues, and for the margin those of them near the least

// Whether every eigenvalue is surely below the limit, at a fraction of the cost of finding one.
template <class T>
bool all_below(const Matrix<T>& symmetric, double limit) {
  // No eigenvalue exceeds the largest sum of a row's magnitudes, and one reaches the diagonal's
  // largest.
  T upper = 0, lower = 0;
  for (Index i = 0; i < symmetric.rows; ++i) {
    Vec<T> sums{};
    for (Index j = 0; j < symmetric.cols; j += kLanes<T>)
      sums += magnitude(load(symmetric.row(i) + j));
    upper = std::max(upper, sum_lanes(sums));
    lower = std::max(lower, symmetric(i, i));
  }
  if (upper < limit || 2 * lower >= limit) return upper < limit;
  // In between, limit I - K has a Cholesky factor just if all are below.
  Matrix<T> negated(symmetric.rows, symmetric.cols);
  scale_gradient<T>(-1, symmetric, negated);
  return factor(std::move(negated), limit).has_value();
}

double weight_of(Criterion criterion, Index count) {
  return criterion.average ? -1.0 / count : -1.0;
}

// The eigenvalues from `first` to below `end` lie within the margin, whose edge is a value.
struct Margin {
  template <class T>
  Margin(const SymmetricEigen<T>& eigen, Index first, double width)
      : largest(eigen.value(eigen.size() - 1)) {
    const Index anchor =
        std::clamp(eigen.count_below(kNullShare * largest), first, eigen.size() - 1);
    least = eigen.value(anchor);
    edge = least + width;
    end = std::max(anchor + 1, eigen.count_below(edge));
  }

  double largest, least, edge;
  Index end;
};

// The loss of a run of eigenvalues. `margin` is theirs, if they have one.
template <template <class> class AnyForm, class T>
double loss_of_run(AnyForm<T>& form, const SymmetricEigen<T>& eigen, Index first,
                   const Margin* margin, Criterion criterion) {
  constexpr bool kHasRoots = std::is_same_v<AnyForm<T>, RowSpanForm<T>>;
  // An eigenvalue's error is that of the largest.
  const bool refines = kHasRoots && margin && margin->largest > 8 * margin->least;
  const Index count = (margin ? margin->end : eigen.size()) - first;
  const Eigenpairs<T> pairs = eigen.pairs(first, count, form.gradients.wanted() || refines);
  const double weight = weight_of(criterion, count);
  const Scratch<T> slopes(count);
  double sum = 0;
  for (Index i = 0; i < count; ++i) {
    const Reward<double> reward = reward_of<double>(criterion.objective, pairs.values[i]);
    sum += reward.value;
    slopes[i] = static_cast<T>(weight * reward.slope);
  }
  if constexpr (kHasRoots) {
    if (refines && margin->largest * count > 8 * sum) sum = form.sum_along(pairs.vectors);
  }
  if (form.gradients.wanted()) form.backward(pairs, slopes.data());
  return weight * sum;
}

template <template <class> class AnyForm, class T>
std::optional<double> top_loss(AnyForm<T>& form, Criterion criterion) {
  auto reduced = form.reduce();
  if (!reduced) return std::nullopt;
  const SymmetricEigen<T> eigen(std::move(*reduced));
  const Index first = eigen.size() - criterion.top;
  if (criterion.objective != Objective::kMargin) {
    return loss_of_run(form, eigen, first, nullptr, criterion);
  }
  const Margin margin(eigen, first, criterion.margin);
  return loss_of_run(form, eigen, first, &margin, criterion);
}

template <template <class> class AnyForm, class T>
std::optional<double> margin_loss(AnyForm<T>& form, Index rank, Criterion criterion) {
  auto reduced = form.reduce();
  if (!reduced) return std::nullopt;
  const bool wanted = form.gradients.wanted();
  const Index size = reduced->rows, first = size - rank;
  Index count = rank;
  Eigenpairs<T> outside{{}, Matrix<T>(size, 0)};
  if (!all_below(*reduced, criterion.margin)) {
    const SymmetricEigen<T> eigen(copy_of<T>(*reduced));
    const Margin margin(eigen, first, criterion.margin);
    // Where few lie outside, they are solved for and taken from the trace, unless that would
    // cancel.
    if (3 * (size - margin.end) > rank || margin.largest > 4 * margin.edge) {
      return loss_of_run(form, eigen, first, &margin, criterion);
    }
    count = margin.end - first;
    outside = eigen.pairs(margin.end, size - margin.end, wanted);
  }
  double sum = trace<T>(*reduced);
  for (Index i = 0; i < rank - count; ++i) sum -= outside.values[i];
  if (wanted) form.backward_of_rest(std::move(*reduced), outside, weight_of(criterion, count));
  return weight_of(criterion, count) * sum;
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
