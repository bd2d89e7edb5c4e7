// What happens when a factorisation cannot be trusted in the inputs' own precision.
#pragma once

#include "cpu/matrix.h"

namespace fcl::cpu {

// The number type of an attempt, from one of its outputs.
template <class AnyView>
using ElementOf = std::remove_pointer_t<decltype(AnyView::data)>;

// Solves a problem of two input matrices and two outputs, of which an unwanted one is empty.
// `solve(first, second, out1, out2)` works in float32 or float64 and returns whether it succeeded.
// Inputs that are not finite give NaN. Returns false if even float64 fails.
template <class T, class Solve>
bool solve_with_retry(Input<T> first, Input<T> second, View<T> out1, View<T> out2,
                      const Solve& solve) {
  if (solve(first, second, out1, out2)) return true;
  if (!all_finite(first) || !all_finite(second)) {
    fill(out1, std::numeric_limits<T>::quiet_NaN());
    fill(out2, std::numeric_limits<T>::quiet_NaN());
    return true;
  }
  if constexpr (std::is_same_v<T, float>) {
    Matrix<double> wide_first(first.rows, first.cols), wide_second(second.rows, second.cols);
    Matrix<double> wide1(out1.rows, out1.cols), wide2(out2.rows, out2.cols);
    convert<double>(wide_first, first);
    convert<double>(wide_second, second);
    if (!solve(Input<double>(wide_first), Input<double>(wide_second), View<double>(wide1),
               View<double>(wide2))) {
      return false;
    }
    convert<float, double>(out1, wide1);
    convert<float, double>(out2, wide2);
    return true;
  }
  return false;
}

}  // namespace fcl::cpu
