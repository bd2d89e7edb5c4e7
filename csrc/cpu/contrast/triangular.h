// Work on the lower triangle of a symmetric matrix. Unlike cpu/cholesky.h this forms no inverse,
// which halves the cost of a factor that serves a few vectors, and it accepts a nearly singular
// one.
#pragma once

#include "cpu/matrix.h"

namespace fcl::cpu {

// Overwrites the lower triangle of A with the lower triangular L of A = L^T L, and part of the
// upper one. Returns whether A is positive definite.
template <class T>
bool factor_in_place(Matrix<T>& matrix);

// x = (L^T L)^-1 x
template <class T>
void solve_factored(Input<T> factor, T* x);

// y += weight * A x
template <class T>
void add_symmetric_product(T* y, T weight, Input<T> lower, const T* x);

}  // namespace fcl::cpu
