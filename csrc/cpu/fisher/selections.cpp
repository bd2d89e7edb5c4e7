#include "cpu/fisher/selections.h"

namespace fcl::cpu {
namespace {

// Cheap bounds on the largest eigenvalue of a positive semidefinite matrix.
struct Largest {
  template <class T>
  explicit Largest(const Matrix<T>& symmetric) {
    for (Index i = 0; i < symmetric.rows; ++i) {
      Vec<T> sums{};
      for (Index j = 0; j < symmetric.cols; j += kLanes<T>)
        sums += magnitude(load(symmetric.row(i) + j));
      upper = std::max<double>(upper, sum_lanes(sums));
      lower = std::max<double>(lower, symmetric(i, i));
    }
  }

  // By two steps of the power method from a few rows, which mostly come within a quarter.
  template <class T>
  void raise_lower(const Matrix<T>& symmetric) {
    const Index rows = std::min<Index>(4, symmetric.rows), n = symmetric.cols;
    const Product how = Product{}.times(1 / upper);
    const Matrix<T> once = product<T>(symmetric.block(0, 0, rows, n), symmetric, how);
    const Matrix<T> twice = product<T>(once, symmetric, how);
    for (Index i = 0; i < rows; ++i) {
      const double growth = dot(twice.row(i), twice.row(i), n) / dot(once.row(i), twice.row(i), n);
      if (growth <= 1) lower = std::max(lower, growth * upper);
    }
  }

  double lower = 0, upper = 0;
};

// Whether every eigenvalue is surely below the limit, at a fraction of the cost of finding one.
template <class T>
bool all_below(const Matrix<T>& symmetric, Largest& largest, double limit) {
  if (largest.upper < limit) return true;
  if (largest.lower < limit) largest.raise_lower(symmetric);
  if (4 * largest.lower >= 3 * limit) return false;
  // In between, limit I - K has a Cholesky factor just if all are below.
  Matrix<T> negated(symmetric.rows, symmetric.cols);
  scale_gradient<T>(-1, symmetric, negated);
  return factor(std::move(negated), limit).has_value();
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

// What the margin holds of all eigenvalues. Where few lie outside, they are solved for and taken
// from the trace, unless that would cancel. Otherwise the solver is kept for those inside.
template <class T>
struct Selection {
  explicit Selection(Index size) : outside{{}, Matrix<T>(size, 0)} {}

  void find(const Matrix<T>& reduced, Index rank, double width, bool with_vectors) {
    const Index size = reduced.rows;
    SymmetricEigen<T> solver(copy_of<T>(reduced));
    const Index end = margin.emplace(solver, size - rank, width).end;
    if (3 * (size - end) > rank || margin->largest > 4 * margin->edge) {
      eigen.emplace(std::move(solver));
    } else {
      left_out = size - end;
      outside = solver.pairs(end, left_out, with_vectors);
    }
  }

  std::optional<Margin> margin;
  std::optional<SymmetricEigen<T>> eigen;
  Index left_out = 0;
  Eigenpairs<T> outside;
};

}  // namespace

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
  const auto reduced = form.reduce();
  if (!reduced) return std::nullopt;
  const bool wanted = form.gradients.wanted();
  const Index size = reduced->rows;
  Largest largest(*reduced);
  Selection<T> selection(size);
  bool prepared = false;
  if (!all_below(*reduced, largest, criterion.margin)) {
    // A small eigensolve uses one thread, so the trace's gradient is free where it may be needed.
    const double work = 1.0 * size * size * size;
    const bool ahead = std::is_same_v<AnyForm<T>, FeatureForm<T>> && wanted && size < kBandedFrom &&
                       work >= kWorkPerThread && largest.lower < 3 * criterion.margin;
    // With one thread the body runs once, and only finds.
    parallel_for(2, ahead ? 2 * work : 0, [&](Index, Index end) {
      if (end == 2) return selection.find(*reduced, rank, criterion.margin, wanted);
      form.prepare_rest(*reduced);
      prepared = true;
    });
  }
  if (selection.eigen) {
    return loss_of_run(form, *selection.eigen, size - rank, &*selection.margin, criterion);
  }
  const double weight = weight_of(criterion, rank - selection.left_out);
  double sum = trace<T>(*reduced);
  for (Index i = 0; i < selection.left_out; ++i) sum -= selection.outside.values[i];
  if (wanted && !prepared) form.prepare_rest(*reduced);
  if (wanted) form.backward_of_rest(selection.outside, weight);
  return weight * sum;
}

#define FCL_INSTANTIATE(Form)                                \
  template std::optional<double> top_loss(Form&, Criterion); \
  template std::optional<double> margin_loss(Form&, Index, Criterion);
FCL_INSTANTIATE(FeatureForm<float>)
FCL_INSTANTIATE(FeatureForm<double>)
FCL_INSTANTIATE(RowSpanForm<float>)
FCL_INSTANTIATE(RowSpanForm<double>)

}  // namespace fcl::cpu
