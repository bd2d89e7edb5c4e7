// Matrix products that skip the work which triangular and symmetric matrices make needless.
// Every entry is summed in the same order whatever the number of threads.
#pragma once

#include "cpu/matrix.h"

namespace fcl::cpu {

enum class Shape { kFull, kLower, kUpper };

struct Product {
  double alpha = 1;
  bool accumulate = false;
  // A triangular operand must hold zeros in its other triangle.
  Shape a = Shape::kFull, b = Shape::kFull;
  // Asks for the lower triangle alone. Some entries above it are written too.
  bool lower_only = false;

  Product times(double factor) const { return {factor, accumulate, a, b, lower_only}; }
  Product added() const { return {alpha, true, a, b, lower_only}; }
  Product left(Shape shape) const { return {alpha, accumulate, shape, b, lower_only}; }
  Product right(Shape shape) const { return {alpha, accumulate, a, shape, lower_only}; }
  Product lower() const { return {alpha, accumulate, a, b, true}; }
};

// Operands that one core has just written are slow to reach from another. Below this many
// multiply-adds a thread, that costs more than the thread saves. They were measured on a Xeon with
// AVX-512, whose cores lie far apart, and on an EPYC with AVX2.
inline constexpr double kWorkPerThread = kVectorBytes == 64 ? 1.5e6 : 4e5;

// c = alpha a b, or c += alpha a b. The operands may have any strides; c's rows are contiguous.
template <class T>
void gemm(View<T> c, Input<T> a, Input<T> b, Product how = {});

// Calls both functions, which are products of so many multiply-adds that share no data. A thread
// for each spares them waiting and copying, where sharing each in turn would not use more threads.
template <class First, class Second>
void multiply_both(double first_work, double second_work, const First& first,
                   const Second& second) {
  const auto [less, more] = std::minmax(first_work, second_work);
  const bool apart = more < 2 * kWorkPerThread || (more < 1.1 * less && available_threads() == 2);
  parallel_for(2, apart ? less : 0, [&](Index begin, Index end) {
    if (begin == 0) first();
    if (end == 2) second();
  });
}

// As gemm for a square b, but c may be a itself.
template <class T>
void multiply_rows(View<T> c, Input<T> a, Input<T> b, Product how = {});

template <class T>
Matrix<T> product(Input<T> a, Input<T> b, Product how = {}) {
  Matrix<T> c(a.rows, b.cols);
  gemm<T>(c, a, b, how);
  return c;
}

// A product known to be symmetric: half the work, and exactly symmetric.
template <class T>
void symmetric_gemm(View<T> c, Input<T> a, Input<T> b, Product how = {}) {
  gemm<T>(c, a, b, how.lower());
  mirror_lower(c);
}

template <class T>
Matrix<T> symmetric_product(Input<T> a, Input<T> b, Product how = {}) {
  Matrix<T> c(a.rows, b.cols);
  symmetric_gemm<T>(c, a, b, how);
  return c;
}

// a^T a
template <class T>
Matrix<T> gram(Input<T> a, Product how = {}) {
  return symmetric_product<T>(a.transposed(), a, how);
}

}  // namespace fcl::cpu
