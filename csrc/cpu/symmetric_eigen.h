// A symmetric eigensolver that, after one reduction, pays only for the eigenpairs asked of it.
#pragma once

#include "cpu/bisection.h"

namespace fcl::cpu {

template <class T>
struct Eigenpairs {
  Scratch<T> values;
  // Orthonormal columns, or empty where they were not asked for.
  Matrix<T> vectors;
};

// Eigenvalues are numbered in ascending order.
template <class T>
class SymmetricEigen {
 public:
  // The matrix must be finite and hold both triangles.
  explicit SymmetricEigen(Matrix<T> symmetric)
      : reduction_(std::move(symmetric)), bisection_(reduction_.tridiagonal()) {}

  Index size() const { return reduction_.tridiagonal().size; }
  Index count_below(double bound) const;
  double value(Index index) const;

  // The values are the same with and without vectors.
  Eigenpairs<T> pairs(Index first, Index count, bool with_vectors = true) const;

 private:
  Brackets bracket(Index first, Index count) const;
  Matrix<T> tridiagonal_vectors(Brackets& brackets) const;

  HouseholderReduction<T> reduction_;
  Bisection bisection_;
};

// Makes each column's largest entry in magnitude positive.
template <class T>
void fix_column_signs(View<T> vectors);

}  // namespace fcl::cpu
