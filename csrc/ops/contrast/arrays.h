// Tensors of known shape and type as plain arrays. Users' arguments were checked in Python; the
// checks here keep a direct call of a private operator inside its buffers.
#pragma once

#include "ops/cpu_tensors.h"

namespace fcl::ops {

inline void require(bool agrees) {
  if (!agrees) fail("the shapes or types of a private fcl operator's arguments do not agree");
}

template <class T>
inline constexpr ScalarType kTypeOf = std::is_same_v<T, float>          ? ScalarType::Float
                                      : std::is_same_v<T, double>       ? ScalarType::Double
                                      : std::is_same_v<T, std::int32_t> ? ScalarType::Int
                                                                        : ScalarType::Long;

inline constexpr Index kAnySize = -1;

template <class T>
void require_array(const Tensor& tensor, std::initializer_list<Index> shape) {
  const auto sizes = tensor.sizes();
  const auto fits = [](Index wanted, Index size) { return wanted == kAnySize || wanted == size; };
  require(tensor.is_cpu() && tensor.scalar_type() == kTypeOf<T> &&
          std::equal(shape.begin(), shape.end(), sizes.begin(), sizes.end(), fits));
}

// The entries of a contiguous tensor, in place.
template <class T>
T* array_of(const Tensor& tensor, std::initializer_list<Index> shape) {
  require_array<std::remove_const_t<T>>(tensor, shape);
  require(tensor.is_contiguous());
  if constexpr (std::is_const_v<T>) return static_cast<T*>(tensor.const_data_ptr());
  return static_cast<T*>(tensor.mutable_data_ptr());
}

// Each row's group, which is a number below `count`.
inline const Index* groups_of(const Tensor& tensor, Index rows, Index count) {
  const Index* groups = array_of<const Index>(tensor, {rows});
  require(std::all_of(groups, groups + rows, [&](Index g) { return 0 <= g && g < count; }));
  return groups;
}

// Where each axis's bins start, and where the last one's end. Every axis has a bin.
inline const Index* starts_of(const Tensor& tensor, Index axes) {
  require(axes > 0);
  const Index *starts = array_of<const Index>(tensor, {axes + 1}), *end = starts + axes + 1;
  require(*starts == 0 && std::adjacent_find(starts, end, std::greater_equal<>()) == end);
  return starts;
}

// A matrix at its own strides.
template <class T>
cpu::Input<T> strided_matrix(const Tensor& tensor, Index rows = kAnySize, Index cols = kAnySize) {
  require_array<T>(tensor, {rows, cols});
  const auto sizes = tensor.sizes(), strides = tensor.strides();
  return {static_cast<const T*>(tensor.const_data_ptr()), sizes[0], sizes[1], strides[0],
          strides[1]};
}

// A matrix with contiguous rows. Where it has none, `tensor` becomes a copy that does.
template <class T>
cpu::Input<T> row_matrix(Tensor& tensor, Index rows = kAnySize, Index cols = kAnySize) {
  cpu::Input<T> view = strided_matrix<T>(tensor, rows, cols);
  if (view.col_stride != 1 && view.cols > 1) {
    tensor = torch::stable::contiguous(tensor);
    view = strided_matrix<T>(tensor);
  }
  view.col_stride = 1;
  return view;
}

template <class T>
struct Output {
  explicit Output(std::initializer_list<Index> shape)
      : tensor(new_tensor<T>(shape)), data(static_cast<T*>(tensor.mutable_data_ptr())) {}

  Tensor tensor;
  T* data;
};

// Returns body(T{}) for the tensor's type, float or double.
template <class Body>
auto with_type_of(const Tensor& tensor, const Body& body) {
  return tensor.scalar_type() == ScalarType::Double ? body(0.0) : body(0.f);
}

}  // namespace fcl::ops
