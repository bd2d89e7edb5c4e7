// Strided views of matrices. The glue in csrc/ops includes this, so it holds no vector code.
#pragma once

#include <type_traits>

#include "cpu/threads.h"

namespace fcl::cpu {

template <class T>
struct View {
  T* data = nullptr;
  Index rows = 0, cols = 0;
  Index row_stride = 0, col_stride = 1;

  T& operator()(Index i, Index j) const { return data[i * row_stride + j * col_stride]; }
  T* row(Index i) const { return data + i * row_stride; }
  View transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  View block(Index top, Index left, Index height, Index width) const {
    return {data + top * row_stride + left * col_stride, height, width, row_stride, col_stride};
  }
  operator View<const T>() const { return {data, rows, cols, row_stride, col_stride}; }
};

// A read-only argument, whose type follows from the other arguments.
template <class T>
using Input = View<const std::remove_const_t<T>>;

// Several read-only matrices.
template <class T>
struct Inputs {
  const Input<T>* first;
  Index count;

  const Input<T>& operator[](Index i) const { return first[i]; }
  const Input<T>* begin() const { return first; }
  const Input<T>* end() const { return first + count; }
};

// Matrix `index` of a contiguous batch.
template <class T>
View<T> contiguous_view(T* data, Index rows, Index cols, Index index = 0) {
  return {data + index * rows * cols, rows, cols, cols, 1};
}

}  // namespace fcl::cpu
