// The two ways to pose S_B u = v (S_W + reg I) u: with d x d matrices, or with n x n ones.
#pragma once

#include <optional>

#include "cpu/cholesky.h"
#include "cpu/fisher/fisher.h"
#include "cpu/fisher/scatter_factors.h"
#include "cpu/symmetric_eigen.h"

namespace fcl::cpu {

// Both classes offer the same three steps. A step that gives nothing could not be trusted in T.
//
//   smooth_sum(objective, weight, gradients): the sum of phi(v) for an objective other than the
//       margin, from Cholesky factors alone, and the gradients of weight times that sum.
//   reduce(): a symmetric matrix whose largest eigenvalues are the Fisher spectrum.
//   backward(pairs, slopes, gradients): after reduce(), the gradients of the sum of slope * v over
//       some of that matrix's eigenpairs.

template <class T>
class FeatureForm {
 public:
  FeatureForm(const ScatterFactors<T>& factors, double reg)
      : w_(factors.within()), b_(factors.between()), reg_(reg) {}

  std::optional<double> smooth_sum(Objective objective, double weight,
                                   Gradients<T> gradients) const;
  std::optional<Matrix<T>> reduce();
  void backward(const Eigenpairs<T>& pairs, const T* slopes, Gradients<T> gradients) const;

 private:
  // For a function with gradient p in S_B and -q in S_W.
  void backward(Input<T> p, Input<T> q, double weight, Gradients<T> gradients) const;

  Input<T> w_, b_;
  double reg_;
  std::optional<InverseFactor<T>> within_;
  Matrix<T> whitened_;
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

 private:
  bool regress();
  // For a function whose gradient in B is weight * left * right.
  void backward(Input<T> left, Input<T> right, double weight, Gradients<T> gradients) const;

  Input<T> w_, b_;
  double reg_;
  // The ridge regression of B's rows on W's: B = coefficients^T W + residual.
  Matrix<T> coefficients_, residual_;
};

}  // namespace fcl::cpu
