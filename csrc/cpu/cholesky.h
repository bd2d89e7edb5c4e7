// Cholesky factorisation that yields the inverse factor, so that every solve is a matrix product.
#pragma once

#include <optional>

#include "cpu/gemm.h"

namespace fcl::cpu {

template <class T>
inline constexpr T kMostInflation = std::is_same_v<T, float> ? 1e4 : 1e12;

template <class T>
struct InverseFactor {
  // L^-1, lower triangular, where L L^T is the matrix that was factored.
  Matrix<T> lower;
  // The largest A_jj (A^-1)_jj: the factor by which rounding errors grow.
  T inflation;
  // L_jj^2 less the ridge, which has all its digits however much larger the ridge is.
  Scratch<T> pivots;

  void write_inverse(View<T> target) const {
    symmetric_gemm<T>(target, lower.transposed(), lower,
                      Product{}.left(Shape::kUpper).right(Shape::kLower));
  }
  Matrix<T> inverse() const {
    Matrix<T> result(lower.rows, lower.rows);
    write_inverse(result);
    return result;
  }
  // L^-1 x
  Matrix<T> solve(Input<T> x) const { return product<T>(lower, x, Product{}.left(Shape::kLower)); }
  // L^-T x
  Matrix<T> solve_transposed(Input<T> x) const {
    return product<T>(lower.transposed(), x, Product{}.left(Shape::kUpper));
  }
  // L^-1 x L^-T for a symmetric x.
  Matrix<T> whiten(Input<T> x) const {
    // The result's lower triangle needs only that of L^-1 x. Zeros meet the rest, so it must be
    // finite.
    const Matrix<T> half(x.rows, x.cols);
    fill<T>(half, 0);
    gemm<T>(half, lower, x, Product{}.left(Shape::kLower).lower());
    return symmetric_product<T>(half, lower.transposed(), Product{}.right(Shape::kUpper));
  }
  // L^-T x L^-1 for a symmetric x.
  Matrix<T> unwhiten(Input<T> x) const {
    return symmetric_product<T>(solve_transposed(x), lower, Product{}.right(Shape::kLower));
  }
  // A^-1 x A^-1. Two products with the whole inverse would spread the errors of its large entries
  // over the small ones.
  Matrix<T> sandwich(Input<T> x) const { return unwhiten(whiten(x)); }
  // x L^-T
  Matrix<T> whiten_rows(Input<T> x) const {
    return product<T>(x, lower.transposed(), Product{}.right(Shape::kUpper));
  }
};

// Factors symmetric + ridge I. Gives nothing where that is not finite and positive definite, or is
// so near to singular that results in T would keep fewer than about three digits.
// The matrix is its workspace.
template <class T>
std::optional<InverseFactor<T>> factor_in_place(Matrix<T>& symmetric, double ridge);

template <class T>
std::optional<InverseFactor<T>> factor(Matrix<T> symmetric, double ridge) {
  return factor_in_place(symmetric, ridge);
}

// Whether b + ridge I stays definite with b's diagonal less by the share `rounding`. If not, it may
// be a singular matrix that factors by luck. `inflation` is at least its factor's.
template <class T>
bool is_definite(Input<T> b, double ridge, double rounding, double inflation = kMostInflation<T>);

}  // namespace fcl::cpu
