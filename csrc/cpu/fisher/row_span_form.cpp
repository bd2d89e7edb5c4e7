// With Y = B (S_W + reg I)^-1 and a derivative F in K, B's gradient is 2 F Y and W's is -W Y^T
// times that.
//
// For a wide W, Woodbury's identity writes K as a difference, which cancels when the embeddings
// have low rank. With the ridge regression B = E^T W + R it is the sum R R^T / reg + E^T E instead,
// in which an error in E counts only to second order. Then Y = R / reg and W Y^T = E.
#include "cpu/fisher/form.h"

namespace fcl::cpu {
namespace {

template <class T>
double sum_of_squares(const Matrix<T>& matrix) {
  double sum = 0;
  for (Index i = 0; i < matrix.rows; ++i) sum += dot(matrix.row(i), matrix.row(i), matrix.cols);
  return sum;
}

}  // namespace

template <class T>
bool RowSpanForm<T>::solve() {
  const auto factors = factor(wide() ? factors_.within_row_products() : gram<T>(w), reg);
  if (!factors) return false;
  if (wide()) {
    // Beyond this the square of E's error shows in K.
    if (std::is_same_v<T, float> && factors->inflation > 1e3) return false;
    root_ = factors->solve_transposed(factors->solve(product<T>(w, b.transposed())));
    solved_ = copy_of<T>(b);
    gemm<T>(solved_, root_.transposed(), w, Product{}.times(-1).added());
  } else {
    root_ = factors->solve(b.transposed());
    if (!gradients.wanted()) return true;
    solved_ = product<T>(root_.transposed(), factors->lower, Product{}.right(Shape::kLower));
  }
  return true;
}

template <class T>
std::optional<Matrix<T>> RowSpanForm<T>::reduce() {
  if (!solve()) return std::nullopt;
  Matrix<T> reduced = gram<T>(root_);
  if (wide()) {
    symmetric_gemm<T>(reduced, solved_, solved_.transposed(), Product{}.times(scale()).added());
  }
  return if_finite(std::move(reduced));
}

template <class T>
std::optional<double> RowSpanForm<T>::reduce_to_trace() {
  if (!solve()) return std::nullopt;
  return sum_of_squares(root_) + (wide() ? sum_of_squares(solved_) * scale() : 0);
}

template <class T>
double RowSpanForm<T>::sum_along(Input<T> vectors) const {
  const double sum = sum_of_squares(product<T>(root_, vectors));
  return wide() ? sum + sum_of_squares(product<T>(vectors.transposed(), solved_)) * scale() : sum;
}

template <class T>
void RowSpanForm<T>::backward(Input<T>, Input<T> slope, double weight) const {
  backward_of_product(slope, solved_, weight);
}

template <class T>
void RowSpanForm<T>::backward(const Eigenpairs<T>& pairs, const T* slopes) const {
  const Matrix<T> left = scaled_columns<T>(pairs.vectors, slopes);
  const Input<T> right = pairs.vectors.transposed();
  if (3 * left.cols < 2 * left.rows) {
    backward_of_product(left, product<T>(right, solved_), 1);
  } else {
    backward_of_product(symmetric_product<T>(left, right), solved_, 1);
  }
}

// The derivative in K is a projector, so this is the trace's gradient with Y projected.
template <class T>
void RowSpanForm<T>::backward_of_rest(const Eigenpairs<T>& pairs, double weight) const {
  if (pairs.vectors.cols > 0) {
    gemm<T>(solved_, pairs.vectors, product<T>(pairs.vectors.transposed(), solved_),
            Product{}.times(-1).added());
  }
  backward_of_trace(weight);
}

template <class T>
void RowSpanForm<T>::backward_of_trace(double weight) const {
  const double factor = 2 * weight * scale();
  scale_gradient<T>(static_cast<T>(factor), solved_, gradients.between);
  if (!wide()) return pull_within(solved_, solved_, -factor);
  gemm<T>(gradients.within, root_, solved_, Product{}.times(-factor));
}

template <class T>
void RowSpanForm<T>::backward_of_product(Input<T> left, Input<T> right, double weight) const {
  const double factor = 2 * weight * scale();
  gemm<T>(gradients.between, left, right, Product{}.times(factor));
  if (!wide()) return pull_within(product<T>(left.transposed(), solved_), right, -factor);
  gemm<T>(gradients.within, product<T>(root_, left), right, Product{}.times(-factor));
}

template <class T>
void RowSpanForm<T>::pull_within(Input<T> directions, Input<T> right, double factor) const {
  const Product how = Product{}.times(factor);
  // Two thin products, unless one square one is about as cheap.
  if (3 * round_up(directions.rows, 16) < w.cols) {
    gemm<T>(gradients.within, product<T>(w, directions.transposed()), right, how);
  } else {
    multiply_rows<T>(gradients.within, w, symmetric_product<T>(directions.transposed(), right),
                     how);
  }
}

template class RowSpanForm<float>;
template class RowSpanForm<double>;

}  // namespace fcl::cpu
