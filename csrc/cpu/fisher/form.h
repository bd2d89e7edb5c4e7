// The two ways to pose S_B u = v (S_W + reg I) u: with d x d matrices, or with one of B's rows
// each.
#pragma once

#include <optional>

#include "cpu/cholesky.h"
#include "cpu/fisher/scatter_factors.h"
#include "cpu/symmetric_eigen.h"

namespace fcl::cpu {

// Both classes offer these steps, and know nothing of objectives. A step that gives nothing could
// not be trusted in T.
//
//   reduce(): a symmetric matrix K whose largest eigenvalues are the Fisher spectrum.
//
// After it, one of these writes the gradients of W and B:
//
//   backward(reduced, slope, weight): of a function whose derivative in K, weight * slope,
//       commutes with K.
//   backward(pairs, slopes): of the sum of slope * v over some of K's eigenpairs.
//   backward_of_rest(pairs, weight): of weight times the sum of all eigenvalues but these. It comes
//       after prepare_rest(reduced), the part that another thread can do while they are sought.

// The matrix is positive semidefinite, so its diagonal shows any overflow or NaN.
template <class T>
std::optional<Matrix<T>> if_finite(Matrix<T> reduced) {
  if (!std::isfinite(trace<T>(reduced))) return std::nullopt;
  return reduced;
}

template <class T>
struct Form {
  Form(const ScatterFactors<T>& factors, double reg)
      : w(factors.within()), b(factors.between()), reg(reg), gradients(factors.gradients()) {}
  Form(double reg, Gradients<T> gradients) : reg(reg), gradients(gradients) {}

  Input<T> w, b;
  double reg;
  Gradients<T> gradients;
};

template <class T>
class FeatureForm : public Form<T> {
 public:
  FeatureForm(const ScatterFactors<T>& factors, double reg) : Form<T>(factors, reg) {}
  // Takes any symmetric matrices for S_B and S_W. There is no W or B then, and the gradients are
  // those of the matrices.
  FeatureForm(Input<T> between, Matrix<T> within, double reg, Gradients<T> gradients)
      : Form<T>(reg, gradients), within_(std::move(within)), given_between_(between) {}

  bool is_given() const { return given_between_.data != nullptr; }
  const Matrix<T>& within() {
    if (within_.rows == 0) within_ = gram<T>(w);
    return within_;
  }
  // Called first, it has another thread form S_W meanwhile.
  Matrix<T> between();
  // For a function with derivative weight * p in S_B and -weight * q in S_W.
  void backward_of_pencil(Input<T> p, Input<T> q, double weight) const;

  std::optional<Matrix<T>> reduce();
  void backward(Input<T> reduced, Input<T> slope, double weight) const;
  void backward(const Eigenpairs<T>& pairs, const T* slopes) const;
  void prepare_rest(Input<T> reduced);
  void backward_of_rest(const Eigenpairs<T>& pairs, double weight) const;

  using Form<T>::w, Form<T>::b, Form<T>::reg, Form<T>::gradients;

 private:
  // Then a product with the rows costs no more than one of two d x d matrices.
  bool has_few_rows() const { return !is_given() && w.rows + b.rows <= 3 * w.cols; }

  Matrix<T> within_;
  Input<T> given_between_;
  std::optional<InverseFactor<T>> factor_;
  // B L^-T, which is kept only if the rows are few.
  Matrix<T> whitened_;
  // The trace's p and q, or B p and W q if the rows are few.
  Matrix<T> of_between_, of_within_;
};

// K = B (S_W + reg I)^-1 B^T. Where W has fewer rows than columns no d x d matrix is formed, and
// reg must be above 0.
template <class T>
class RowSpanForm : public Form<T> {
 public:
  RowSpanForm(const ScatterFactors<T>& factors, double reg)
      : Form<T>(factors, reg), factors_(factors) {}

  // In place of reduce(), where K's trace is all that is needed.
  std::optional<double> reduce_to_trace();
  void backward_of_trace(double weight) const;
  // tr(V^T K V) from K's roots, in which a small eigenvalue is not lost beside the largest.
  double sum_along(Input<T> vectors) const;

  std::optional<Matrix<T>> reduce();
  void backward(Input<T> reduced, Input<T> slope, double weight) const;
  void backward(const Eigenpairs<T>& pairs, const T* slopes) const;
  void prepare_rest(Input<T>) {}
  void backward_of_rest(const Eigenpairs<T>& pairs, double weight) const;

  using Form<T>::w, Form<T>::b, Form<T>::reg, Form<T>::gradients;

 private:
  bool wide() const { return w.cols > w.rows; }
  double scale() const { return wide() ? 1 / reg : 1; }
  bool solve();
  // For a function whose gradient in B is 2 * weight * scale() * left * right.
  void backward_of_product(Input<T> left, Input<T> right, double weight) const;
  // Sets W's gradient to factor * W * directions^T * right.
  void pull_within(Input<T> directions, Input<T> right, double factor) const;

  const ScatterFactors<T>& factors_;
  // B (S_W + reg I)^-1 / scale(), and a matrix whose Gram matrix is K or, if wide(), a part of it.
  Matrix<T> solved_, root_;
};

// Runs `solve` on the cheaper form of the problem, and carries its gradients back to the views.
template <class T, class Solve>
bool with_form(Embeddings<T> z, Pencil pencil, View<T> gradient, const Solve& solve) {
  const ScatterFactors<T> factors(z, pencil.normalize, gradient);
  if (pencil.reg == 0 && z.width() > factors.within().rows) return false;
  const bool solved = 2 * z.width() > 3 * z.class_count()
                          ? solve(RowSpanForm<T>(factors, pencil.reg))
                          : solve(FeatureForm<T>(factors, pencil.reg));
  if (solved && gradient.rows > 0) factors.backward();
  return solved;
}

}  // namespace fcl::cpu
