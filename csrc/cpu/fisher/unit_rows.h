// Scaling rows to unit length, and its gradient. Rows need no padding.
#pragma once

#include "cpu/matrix.h"

namespace fcl::cpu {

// Calls step(j, get, put) along a row: on vectors, and then on single entries.
template <class T, class Step>
__attribute__((always_inline)) inline void along_row(Index size, const Step& step) {
  Index j = 0;
  for (; j + kLanes<T> <= size; j += kLanes<T>) {
    step(j, [](const T* at) { return load(at); }, [](T* at, Vec<T> value) { store(at, value); });
  }
  for (; j < size; ++j) {
    step(j, [](const T* at) { return Vec<T>{*at}; }, [](T* at, Vec<T> value) { *at = value[0]; });
  }
}

// Lane i is the product of row i of x and y, for at most kLanes rows. Their sums over the
// lanes are taken together, which for short rows is most of the work.
template <class T>
inline Vec<T> row_products(Input<T> x, Input<T> y) {
  if (x.cols > 16 * kLanes<T>) {
    Vec<T> products{};
    for (Index i = 0; i < x.rows; ++i) products[i] = dot(x.row(i), y.row(i), x.cols);
    return products;
  }
  Vec<T> sums[kLanes<T>];
  for (Index i = 0; i < kLanes<T>; ++i) {
    Vec<T> sum{};
    if (i < x.rows) {
      const T *left = x.row(i), *right = y.row(i);
      along_row<T>(x.cols, [&](Index j, auto get, auto) { sum += get(left + j) * get(right + j); });
    }
    sums[i] = sum;
  }
  return sum_lanes_of_each(sums);
}

// Zero for a row of zeros, which then stays zero and gets no gradient.
template <class T>
T inverse_norm_of_any_scale(const T* row, Index size) {
  T peak = 0, squares = 0;
  for (Index j = 0; j < size; ++j) peak = std::max(peak, std::abs(row[j]));
  if (peak == 0) return 0;
  for (Index j = 0; j < size; ++j) squares += (row[j] / peak) * (row[j] / peak);
  return 1 / std::sqrt(squares) / peak;
}

// Of at most kLanes rows. A whole vector is written.
template <class T>
void find_inverse_norms(T* inverses, Input<T> rows) {
  using Limits = std::numeric_limits<T>;
  T squares[kLanes<T>];
  store(squares, row_products<T>(rows, rows));
  for (Index i = 0; i < kLanes<T>; ++i) inverses[i] = 1 / std::sqrt(squares[i]);
  for (Index i = 0; i < rows.rows; ++i) {
    if (squares[i] > Limits::min() / kEpsilon<T> && squares[i] <= Limits::max()) continue;
    inverses[i] = inverse_norm_of_any_scale(rows.row(i), rows.cols);
  }
}

// Takes the gradient of at most kLanes unit rows to that of the rows, in place: normalising undoes
// its part along the row.
template <class T>
void normalise_backward(View<T> gradient, Input<T> rows, const T* inverses) {
  T products[kLanes<T>];
  store(products, row_products<T>(gradient, rows));
  for (Index i = 0; i < rows.rows; ++i) {
    T* target = gradient.row(i);
    const T *row = rows.row(i), scale = inverses[i], along = products[i] * scale;
    along_row<T>(rows.cols, [&](Index j, auto get, auto put) {
      put(target + j, (get(target + j) - along * (get(row + j) * scale)) * scale);
    });
  }
}

}  // namespace fcl::cpu
