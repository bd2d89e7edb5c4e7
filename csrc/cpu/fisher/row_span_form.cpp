// The reduced matrix is K = B (S_W + reg I)^-1 B^T. Woodbury's identity writes it as a difference,
// which cancels when the embeddings have low rank. With the ridge regression B = E^T W + R it is
// the sum R R^T / reg + E^T E instead, in which an error in E counts only to second order.
// For a gradient F in K, B's is 2 F R / reg and W's is -E times that.
#include "cpu/fisher/form.h"

namespace fcl::cpu {

template <class T>
bool RowSpanForm<T>::regress() {
  const auto factors = factor(gram<T>(w_.transposed()), reg_);
  if (!factors) return false;
  coefficients_ = factors->solve_transposed(factors->solve(product<T>(w_, b_.transposed())));
  residual_ = copy_of<T>(b_);
  gemm<T>(residual_, coefficients_.transposed(), w_, Product{}.times(-1).added());
  return true;
}

template <class T>
std::optional<Matrix<T>> RowSpanForm<T>::reduce() {
  if (!regress()) return std::nullopt;
  Matrix<T> reduced = gram<T>(coefficients_);
  symmetric_gemm<T>(reduced, residual_, residual_.transposed(), Product{}.times(1 / reg_).added());
  return if_finite(std::move(reduced));
}

template <class T>
std::optional<double> RowSpanForm<T>::smooth_sum(Objective objective, double weight,
                                                 Gradients<T> gradients) {
  weight *= 2 / reg_;
  if (objective == Objective::kTrace) {
    if (!regress()) return std::nullopt;
    double sum = 0;
    for (Index i = 0; i < residual_.rows; ++i) {
      sum += dot(residual_.row(i), residual_.row(i), residual_.cols) / reg_;
    }
    for (Index i = 0; i < coefficients_.rows; ++i) {
      sum += dot(coefficients_.row(i), coefficients_.row(i), coefficients_.cols);
    }
    if (gradients.wanted()) backward_of_trace(weight, gradients);
    return sum;
  }

  auto reduced = reduce();
  const auto factors = reduced ? factor(std::move(*reduced), 1) : std::nullopt;
  if (!factors) return std::nullopt;
  const Matrix<T> inverse = factors->inverse();
  if (objective == Objective::kLogdet) {
    if (gradients.wanted()) backward(inverse, residual_, weight, gradients);
    return factors->log_determinant();
  }
  // Squaring the inverse squares the growth of its errors.
  if (std::is_same_v<T, float> && factors->inflation > 100) return std::nullopt;
  if (gradients.wanted()) backward(gram<T>(inverse), residual_, weight, gradients);
  return inverse.rows - trace<T>(inverse);
}

template <class T>
void RowSpanForm<T>::backward(const Eigenpairs<T>& pairs, const T* slopes,
                              Gradients<T> gradients) const {
  const Matrix<T> left = scaled_columns<T>(pairs.vectors, slopes);
  const Input<T> right = pairs.vectors.transposed();
  if (3 * left.cols < 2 * left.rows) {
    backward(left, product<T>(right, residual_), 2 / reg_, gradients);
  } else {
    backward(symmetric_product<T>(left, right), residual_, 2 / reg_, gradients);
  }
}

template <class T>
void RowSpanForm<T>::backward_of_rest(Matrix<T>, const Eigenpairs<T>& pairs, double weight,
                                      Gradients<T> gradients) const {
  if (pairs.vectors.cols == 0) return backward_of_trace(2 * weight / reg_, gradients);
  Matrix<T> projector = gram<T>(pairs.vectors.transposed(), Product{}.times(-1));
  for (Index i = 0; i < projector.rows; ++i) projector(i, i) += 1;
  backward(projector, residual_, 2 * weight / reg_, gradients);
}

template <class T>
void RowSpanForm<T>::backward_of_trace(double weight, Gradients<T> gradients) const {
  gemm<T>(gradients.of_within(), coefficients_, residual_, Product{}.times(-weight));
  scale_gradient<T>(static_cast<T>(weight), residual_, gradients.of_between());
}

template <class T>
void RowSpanForm<T>::backward(Input<T> left, Input<T> right, double weight,
                              Gradients<T> gradients) const {
  gemm<T>(gradients.of_between(), left, right, Product{}.times(weight));
  gemm<T>(gradients.of_within(), product<T>(coefficients_, left), right, Product{}.times(-weight));
}

template class RowSpanForm<float>;
template class RowSpanForm<double>;

}  // namespace fcl::cpu
