// The two ways to pose S_B u = v (S_W + reg I) u: with d x d matrices, or with n x n ones.
#pragma once

#include <optional>

#include "cpu/cholesky.h"
#include "cpu/fisher/fisher.h"
#include "cpu/fisher/scatter_factors.h"
#include "cpu/symmetric_eigen.h"

namespace fcl::cpu {

// Both classes offer the same steps. A step that gives nothing could not be trusted in T.
//
//   smooth_sum(objective, weight, gradients): the sum of phi(v) for an objective other than the
//       margin, from Cholesky factors alone, and the gradients of weight times that sum.
//   reduce(): a symmetric matrix whose largest eigenvalues are the Fisher spectrum.
//   backward(pairs, slopes, gradients): after reduce(), the gradients of the sum of slope * v over
//       some of that matrix's eigenpairs.
//   backward_of_rest(reduced, pairs, weight, gradients): likewise, of weight times the sum of all
//       eigenvalues but these.

// The matrix is positive semidefinite, so its diagonal shows any overflow or NaN.
template <class T>
std::optional<Matrix<T>> if_finite(Matrix<T> reduced) {
  if (!std::isfinite(trace<T>(reduced))) return std::nullopt;
  return reduced;
}

template <class T>
class FeatureForm {
 public:
  FeatureForm(const ScatterFactors<T>& factors, double reg)
      : w_(factors.within()), b_(factors.between()), reg_(reg) {}

  std::optional<double> smooth_sum(Objective objective, double weight,
                                   Gradients<T> gradients) const;
  std::optional<Matrix<T>> reduce();
  void backward(const Eigenpairs<T>& pairs, const T* slopes, Gradients<T> gradients) const;
  void backward_of_rest(Matrix<T> reduced, const Eigenpairs<T>& pairs, double weight,
                        Gradients<T> gradients) const;

 private:
  // For a function with gradient p in S_B and -q in S_W.
  void backward(Input<T> p, Input<T> q, double weight, Gradients<T> gradients) const;

  Input<T> w_, b_;
  double reg_;
  std::optional<InverseFactor<T>> within_;
};

// Needs reg > 0. It takes O(n^2 d) time and O(n d) memory.
template <class T>
class RowSpanForm {
 public:
  RowSpanForm(const ScatterFactors<T>& factors, double reg)
      : w_(factors.within()), b_(factors.between()), reg_(reg) {}

  std::optional<double> smooth_sum(Objective objective, double weight, Gradients<T> gradients);
  std::optional<Matrix<T>> reduce();
  void backward(const Eigenpairs<T>& pairs, const T* slopes, Gradients<T> gradients) const;
  void backward_of_rest(Matrix<T> reduced, const Eigenpairs<T>& pairs, double weight,
                        Gradients<T> gradients) const;

 private:
  bool regress();
  // For a function whose gradient in B is weight * left * right.
  void backward(Input<T> left, Input<T> right, double weight, Gradients<T> gradients) const;
  // The same, where left is the identity and right the residual.
  void backward_of_trace(double weight, Gradients<T> gradients) const;

  Input<T> w_, b_;
  double reg_;
  // The ridge regression of B's rows on W's: B = coefficients^T W + residual.
  Matrix<T> coefficients_, residual_;
};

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

}  // namespace fcl::cpu
