#include "cpu/fisher/form.h"
#include "cpu/tasks.h"

namespace fcl::cpu {
namespace {

// tr(x y) for symmetric matrices.
template <class T>
double trace_of_product(const Matrix<T>& x, const Matrix<T>& y) {
  double sum = 0;
  for (Index i = 0; i < x.rows; ++i) sum += dot(x.row(i), y.row(i), x.cols);
  return sum;
}

}  // namespace

template <class T>
std::optional<double> FeatureForm<T>::smooth_sum(Objective objective, double weight,
                                                 Gradients<T> gradients) const {
  Matrix<T> within = gram<T>(w_), between = gram<T>(b_);
  if (objective == Objective::kTrace) {
    const auto factors = factor(std::move(within), reg_);
    if (!factors) return std::nullopt;
    const Matrix<T> inverse = factors->inverse();
    if (gradients.wanted()) backward(inverse, factors->sandwich(between), weight, gradients);
    return trace_of_product(inverse, between);
  }

  Matrix<T> total = copy_of<T>(within);
  add_scaled<T>(total, 1, between);
  if (objective == Objective::kLogdet) {
    Matrix<T> matrices[] = {std::move(total), std::move(within)};
    double logs[2];
    run_tasks(2, 0.5 * w_.cols * w_.cols * w_.cols, [&](Index i) {
      const auto factors = factor(copy_of<T>(matrices[i]), reg_);
      logs[i] = factors ? factors->log_determinant() : NAN;
      if (factors && gradients.wanted()) copy<T>(matrices[i], factors->inverse());
    });
    if (std::isnan(logs[0] - logs[1])) return std::nullopt;
    if (gradients.wanted()) {
      add_scaled<T>(matrices[1], -1, matrices[0]);
      backward(matrices[0], matrices[1], weight, gradients);
    }
    return logs[0] - logs[1];
  }

  const auto total_factors = factor(std::move(total), reg_);
  if (!total_factors) return std::nullopt;
  Matrix<T> inverse = total_factors->inverse();
  const double sum = trace_of_product(inverse, between);
  if (!gradients.wanted()) return sum;
  // p + q is the inverse. Forming the smaller and subtracting it keeps both from cancelling.
  const bool p_is_smaller = 2 * sum > w_.cols;
  for (Index i = 0; i < within.rows; ++i) within(i, i) += static_cast<T>(reg_);
  const Matrix<T> smaller = total_factors->sandwich(p_is_smaller ? within : between);
  add_scaled<T>(inverse, -1, smaller);
  backward(p_is_smaller ? smaller : inverse, p_is_smaller ? inverse : smaller, weight, gradients);
  return sum;
}

template <class T>
std::optional<Matrix<T>> FeatureForm<T>::reduce() {
  Matrix<T> within = gram<T>(w_);
  T largest = 0;
  for (Index j = 0; j < within.rows; ++j) largest = std::max(largest, within(j, j));
  within_ = factor(std::move(within), reg_);
  if (!within_) return std::nullopt;
  // Whitening S_B is cheaper than whitening many rows, but leaves noise of eps |S_B| / reg in null
  // directions. Unless the ridge is large, that can pass for the least eigenvalue.
  if (b_.rows > 2 * b_.cols && largest <= 4 * reg_) return if_finite(within_->whiten(gram<T>(b_)));
  return if_finite(gram<T>(within_->whiten_rows(b_)));
}

template <class T>
void FeatureForm<T>::backward(const Eigenpairs<T>& pairs, const T* slopes,
                              Gradients<T> gradients) const {
  const Index n = w_.rows, d = w_.cols, k = pairs.vectors.cols;
  const Scratch<T> within_slopes(k);
  for (Index i = 0; i < k; ++i) within_slopes[i] = slopes[i] * pairs.values[i];
  const Matrix<T> u = within_->solve_transposed(pairs.vectors);
  const Matrix<T> for_p = scaled_columns<T>(u, slopes);
  const Matrix<T> for_q = scaled_columns<T>(u, within_slopes.data());
  if (4 * n * k > d * k + 2 * n * d) {
    return backward(symmetric_product<T>(for_p, u.transposed()),
                    symmetric_product<T>(for_q, u.transposed()), 1, gradients);
  }
  // With few vectors it is cheaper never to form p and q. The padding spares a ragged edge.
  const Input<T> basis = u.block(0, 0, d, u.padded_cols());
  gemm<T>(gradients.of_between(), product<T>(b_, basis).block(0, 0, n - 1, k), for_p.transposed(),
          Product{}.times(2));
  gemm<T>(gradients.of_within(), product<T>(w_, basis).block(0, 0, n, k), for_q.transposed(),
          Product{}.times(-2));
}

template <class T>
void FeatureForm<T>::backward_of_rest(Matrix<T> reduced, const Eigenpairs<T>& pairs, double weight,
                                      Gradients<T> gradients) const {
  Matrix<T> p = within_->inverse();
  if (pairs.vectors.cols > 0) {
    const Product subtract = Product{}.times(-1).added();
    const Matrix<T> u = within_->solve_transposed(pairs.vectors);
    symmetric_gemm<T>(p, u, u.transposed(), subtract);
    symmetric_gemm<T>(reduced, scaled_columns<T>(pairs.vectors, pairs.values.data()),
                      pairs.vectors.transposed(), subtract);
  }
  backward(p, within_->unwhiten(reduced), weight, gradients);
}

template <class T>
void FeatureForm<T>::backward(Input<T> p, Input<T> q, double weight, Gradients<T> gradients) const {
  gemm<T>(gradients.of_between(), b_, p, Product{}.times(2 * weight));
  gemm<T>(gradients.of_within(), w_, q, Product{}.times(-2 * weight));
}

template class FeatureForm<float>;
template class FeatureForm<double>;

}  // namespace fcl::cpu
