// Householder reduction of a symmetric matrix to tridiagonal form, A = scale * Q T Q^T.
#pragma once

#include "cpu/matrix.h"

namespace fcl::cpu {

// Always in float64: its solvers are cheap beside the reduction, and the extra digits tell apart
// eigenvalues that float32 would tie. No eigenvalue exceeds 1 in magnitude.
struct Tridiagonal {
  Index size = 0;
  Scratch<double> diagonal;
  // coupling[i] joins rows i - 1 and i; coupling[0] is zero.
  Scratch<double> coupling;
};

// The entries of its eigenvectors decay fast. Those below this are dropped, since products of them
// would be subnormal in T, which takes Intel's processors a hundred times as long.
template <class T>
inline constexpr double kLeastEntry = std::is_same_v<T, float> ? 0x1p-50 : 0x1p-400;

// From this size on, a step of the reduction is split into bands, which threads share.
inline constexpr Index kBandedFrom = 384;

template <class T>
class HouseholderReduction {
 public:
  // The matrix must be finite and hold both triangles.
  explicit HouseholderReduction(Matrix<T> symmetric);

  const Tridiagonal& tridiagonal() const { return tridiagonal_; }
  // Zero for a matrix of zeros.
  double scale() const { return scale_; }

  // vectors = Q vectors
  void apply(Matrix<T>& vectors) const;

 private:
  // Row i holds the u of reflector I - u u^T, which acts on the first i coordinates.
  Matrix<T> reflectors_;
  Tridiagonal tridiagonal_;
  double scale_;
};

}  // namespace fcl::cpu
