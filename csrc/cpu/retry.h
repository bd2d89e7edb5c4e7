// What happens when a factorisation cannot be trusted in the inputs' own precision.
#pragma once

#include <vector>

#include "cpu/matrix.h"

namespace fcl::cpu {

// The number type of an attempt, from one of its outputs.
template <class AnyView>
using ElementOf = std::remove_pointer_t<decltype(AnyView::data)>;

// Solves a problem with two outputs, of which an unwanted one is empty.
// `solve(inputs, out1, out2)` works in float32 or float64 and returns whether it succeeded.
// Inputs that are not finite give NaN. Returns false if even float64 fails.
template <class T, class Solve>
bool solve_with_retry(Inputs<T> inputs, View<T> out1, View<T> out2, const Solve& solve) {
  if (solve(inputs, out1, out2)) return true;
  if (!std::all_of(inputs.begin(), inputs.end(), all_finite<const T>)) {
    fill(out1, std::numeric_limits<T>::quiet_NaN());
    fill(out2, std::numeric_limits<T>::quiet_NaN());
    return true;
  }
  if constexpr (std::is_same_v<T, float>) {
    std::vector<Matrix<double>> copies;
    for (const Input<T> input : inputs) {
      convert<double>(copies.emplace_back(input.rows, input.cols), input);
    }
    const std::vector<Input<double>> wide(copies.begin(), copies.end());
    Matrix<double> wide1(out1.rows, out1.cols), wide2(out2.rows, out2.cols);
    if (!solve(Inputs<double>{wide.data(), inputs.count}, View<double>(wide1), View<double>(wide2)))
      return false;
    convert<float, double>(out1, wide1);
    convert<float, double>(out2, wide2);
    return true;
  }
  return false;
}

}  // namespace fcl::cpu
