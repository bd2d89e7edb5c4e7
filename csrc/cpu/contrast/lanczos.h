// The greatest eigenpair of a symmetric operator, by Lanczos with full reorthogonalisation.
#pragma once

#include <random>

#include "cpu/contrast/tridiagonal_top.h"
#include "cpu/matrix.h"

namespace fcl::cpu {

// The same numbers on every run and platform, which std's distributions do not promise.
template <class T>
void fill_randomly(T* x, Index size, std::minstd_rand& generator) {
  for (Index i = 0; i < size; ++i) x[i] = static_cast<T>(generator() * 0x1p-30 - 1);
}

template <class T>
T normalise(T* x, Index size) {
  const T norm = std::sqrt(dot(x, x, size));
  scale(x, 1 / norm, size);
  return norm;
}

// Removes from x its parts along orthonormal rows.
template <class T>
void orthogonalise(T* x, Input<T> rows) {
  for (Index r = 0; r < rows.rows; ++r) {
    add_scaled(x, -dot(rows.row(r), x, rows.cols), rows.row(r), rows.cols);
  }
}

// Some eigenvalue lies within `residual` of `value`, and the greatest is not below it.
struct RitzValue {
  double value, residual;
};

inline constexpr Index kMostLanczosSteps = 48;

// Starts from x, and overwrites it with the unit vector found. multiply(y) applies the operator in
// place. Stops when the residual is at most `tolerance` times the value.
template <class T, class Multiply>
RitzValue lanczos(T* x, Index size, Index steps, double tolerance, const Multiply& multiply) {
  Matrix<T> basis(steps, size);
  double diagonal[kMostLanczosSteps], off[kMostLanczosSteps + 1] = {};
  double weights[kMostLanczosSteps], work[kMostLanczosSteps];
  RitzValue ritz{};
  Index count = 0;
  do {
    normalise(x, size);
    std::copy_n(x, size, basis.row(count));
    multiply(x);
    diagonal[count] = dot(basis.row(count), x, size);
    // The recurrence removes the large parts, and so leaves little rounding to the full pass.
    add_scaled(x, static_cast<T>(-diagonal[count]), basis.row(count), size);
    if (count > 0) add_scaled(x, static_cast<T>(-off[count]), basis.row(count - 1), size);
    ++count;
    orthogonalise<T>(x, basis.block(0, 0, count, size));
    off[count] = std::sqrt(dot(x, x, size));
    ritz.value = tridiagonal_top<double>(diagonal, off, count, weights, work);
    ritz.residual = off[count] * std::abs(weights[count - 1]);
  } while (count < steps && ritz.residual > tolerance * std::abs(ritz.value));

  std::fill_n(x, size, T{0});
  for (Index r = 0; r < count; ++r) add_scaled(x, static_cast<T>(weights[r]), basis.row(r), size);
  normalise(x, size);
  return ritz;
}

}  // namespace fcl::cpu
