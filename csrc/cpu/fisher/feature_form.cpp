#include "cpu/fisher/form.h"

namespace fcl::cpu {

template <class T>
Matrix<T> FeatureForm<T>::between() {
  if (is_given()) return copy_of<T>(given_between_);
  if (within_.rows > 0) return gram<T>(b);
  const Index d = w.cols;
  Matrix<T> scatter(d, d);
  within_ = Matrix<T>(d, d);
  multiply_both(
      0.5 * w.rows * d * d, 0.5 * b.rows * d * d,
      [&] { symmetric_gemm<T>(within_, w.transposed(), w); },
      [&] { symmetric_gemm<T>(scatter, b.transposed(), b); });
  return scatter;
}

template <class T>
std::optional<Matrix<T>> FeatureForm<T>::reduce() {
  T largest = 0;
  for (Index j = 0; j < within().rows; ++j) largest = std::max(largest, within_(j, j));
  factor_ = factor(std::move(within_), reg);
  if (!factor_) return std::nullopt;
  if (is_given()) {
    Matrix<T> reduced = factor_->whiten(given_between_);
    if (!all_finite<T>(reduced)) return std::nullopt;
    return reduced;
  }
  // Whitening S_B is cheaper than whitening many rows, but leaves noise of eps |S_B| / reg in null
  // directions. Unless the ridge is large, that can pass for the least eigenvalue.
  if (b.rows > 2 * b.cols && largest <= 4 * reg) return if_finite(factor_->whiten(between()));
  Matrix<T> whitened = factor_->whiten_rows(b), reduced = gram<T>(whitened);
  if (has_few_rows()) whitened_ = std::move(whitened);
  return if_finite(std::move(reduced));
}

template <class T>
void FeatureForm<T>::backward(Input<T> reduced, Input<T> slope, double weight) const {
  backward_of_pencil(factor_->unwhiten(slope),
                     factor_->unwhiten(symmetric_product<T>(slope, reduced)), weight);
}

template <class T>
void FeatureForm<T>::backward(const Eigenpairs<T>& pairs, const T* slopes) const {
  const Index rows = w.rows + b.rows, d = w.cols, k = pairs.vectors.cols;
  const Scratch<T> within_slopes(k);
  for (Index i = 0; i < k; ++i) within_slopes[i] = slopes[i] * pairs.values[i];
  const Matrix<T> u = factor_->solve_transposed(pairs.vectors);
  const Matrix<T> for_p = scaled_columns<T>(u, slopes);
  const Matrix<T> for_q = scaled_columns<T>(u, within_slopes.data());
  if (is_given() || 2 * rows * k > d * k + rows * d) {
    return backward_of_pencil(symmetric_product<T>(for_p, u.transposed()),
                              symmetric_product<T>(for_q, u.transposed()), 1);
  }
  // With few vectors it is cheaper never to form p and q. The padding spares a ragged edge.
  const Input<T> basis = u.block(0, 0, d, u.padded_cols());
  const auto pull = [&](View<T> target, Input<T> rows, Input<T> scaled, double factor) {
    gemm<T>(target, product<T>(rows, basis).block(0, 0, rows.rows, k), scaled.transposed(),
            Product{}.times(factor));
  };
  multiply_both(
      1.0 * w.rows * d * k, 1.0 * b.rows * d * k, [&] { pull(gradients.within, w, for_q, -2); },
      [&] { pull(gradients.between, b, for_p, 2); });
}

template <class T>
void FeatureForm<T>::prepare_rest(Input<T> reduced) {
  if (has_few_rows()) {
    of_between_ = product<T>(whitened_, factor_->lower, Product{}.right(Shape::kLower));
    of_within_ = product<T>(w, gram<T>(of_between_));
  } else {
    of_between_ = factor_->inverse();
    of_within_ = factor_->unwhiten(reduced);
  }
}

// Each pair takes u u^T from the trace's p, and its eigenvalue times that from q.
template <class T>
void FeatureForm<T>::backward_of_rest(const Eigenpairs<T>& pairs, double weight) const {
  if (const Index k = pairs.vectors.cols; k > 0) {
    const Product subtract = Product{}.times(-1).added();
    const Matrix<T> u = factor_->solve_transposed(pairs.vectors);
    const Matrix<T> scaled = scaled_columns<T>(u, pairs.values.data());
    const auto take = [&](View<T> whole, Input<T> rows, Input<T> right) {
      if (!has_few_rows()) return symmetric_gemm<T>(whole, u, right.transposed(), subtract);
      const Matrix<T> along = product<T>(rows, u.block(0, 0, u.rows, u.padded_cols()));
      gemm<T>(whole, along.block(0, 0, rows.rows, k), right.transposed(), subtract);
    };
    const double each = 1.0 * u.rows * k;
    multiply_both(
        each * of_between_.rows, each * of_within_.rows, [&] { take(of_between_, b, u); },
        [&] { take(of_within_, w, scaled); });
  }
  if (!has_few_rows()) return backward_of_pencil(of_between_, of_within_, weight);
  scale_gradient<T>(static_cast<T>(2 * weight), of_between_, gradients.between);
  scale_gradient<T>(static_cast<T>(-2 * weight), of_within_, gradients.within);
}

template <class T>
void FeatureForm<T>::backward_of_pencil(Input<T> p, Input<T> q, double weight) const {
  if (is_given()) {
    scale_gradient<T>(static_cast<T>(weight), p, gradients.between);
    return scale_gradient<T>(static_cast<T>(-weight), q, gradients.within);
  }
  const double each = 1.0 * p.rows * p.cols;
  multiply_both(
      each * w.rows, each * b.rows,
      [&] { multiply_rows<T>(gradients.within, w, q, Product{}.times(-2 * weight)); },
      [&] { multiply_rows<T>(gradients.between, b, p, Product{}.times(2 * weight)); });
}

template class FeatureForm<float>;
template class FeatureForm<double>;

}  // namespace fcl::cpu
