// Hands tensors to the kernels, or a whole call to the operators for large problems.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <tuple>

#include "cuda/operators.h"
#include "ops/cuda/runtime.h"

namespace fcl::ops::cuda {

namespace kernels = fcl::cuda;

inline kernels::Dtype kernel_type(ScalarType dtype) {
  if (dtype == ScalarType::Half) return kernels::Dtype::kFloat16;
  if (dtype == ScalarType::BFloat16) return kernels::Dtype::kBFloat16;
  if (dtype == ScalarType::Float) return kernels::Dtype::kFloat32;
  STD_TORCH_CHECK(dtype == ScalarType::Double, "expected a floating-point type, but got ", dtype);
  return kernels::Dtype::kFloat64;
}

// One operator call on the batch of matrices `lead`. It keeps copies and workspaces until the
// kernels are enqueued, after which torch's allocator reuses them in stream order.
class Call {
 public:
  explicit Call(const Tensor& lead) : lead_(lead), device_(enter_device_of(lead)) {
    STD_TORCH_CHECK(lead.dim() >= 2, "expected matrices, but got ", lead.dim(), " dimensions");
    batch_shape_.assign(lead.sizes().begin(), lead.sizes().end() - 2);
    sizes = {count(batch_shape_), lead.size(lead.dim() - 2), lead.size(lead.dim() - 1)};
  }

  kernels::Sizes sizes;

  bool has_work() const { return sizes.batch > 0 && sizes.rows > 0 && sizes.columns > 0; }

  ScalarType compute_type() const {
    return lead_.scalar_type() == ScalarType::Double ? ScalarType::Double : ScalarType::Float;
  }

  kernels::Context context() {
    return {device_.stream, [this](size_t bytes) {
              const Shape words{static_cast<int64_t>((bytes + 3) / 4)};
              return kept_.emplace_back(new_tensor(lead_, words, ScalarType::Int)).data_ptr();
            }};
  }

  // The kernels trust what they are told, so this checks all that their addressing relies on.
  kernels::Input input(const Tensor& tensor, int64_t rows, int64_t columns, ScalarType dtype) {
    check_device(tensor);
    STD_TORCH_CHECK(tensor.scalar_type() == dtype, "expected ", dtype, ", but got ",
                    tensor.scalar_type());
    STD_TORCH_CHECK(tensor.numel() == sizes.batch * rows * columns, "expected ", sizes.batch,
                    " matrices of ", rows, " x ", columns, ", but got ", tensor.numel(),
                    " entries");
    if (tensor.is_contiguous()) {
      return {address_to_read(tensor), kernel_type(dtype), rows * columns, columns, 1};
    }
    // A copy only if the batch dimensions have no common stride.
    const Tensor& flat =
        kept_.emplace_back(torch::stable::reshape(tensor, {sizes.batch, rows, columns}));
    return {address_to_read(flat), kernel_type(dtype), flat.stride(0), flat.stride(1),
            flat.stride(2)};
  }

  kernels::Input like_lead(const Tensor& tensor) {
    return input(tensor, sizes.rows, sizes.columns, lead_.scalar_type());
  }

  kernels::Input computed(const Tensor& tensor, int64_t rows, int64_t columns) {
    return input(tensor, rows, columns, compute_type());
  }

  kernels::Labels labels(const Tensor& labels, int64_t classes) const {
    check_device(labels);
    STD_TORCH_CHECK(labels.scalar_type() == ScalarType::Long && labels.dim() == 1 &&
                        labels.numel() == sizes.rows,
                    "expected ", sizes.rows, " int64 labels");
    // Without a count any label from 0 on is valid, which needs no host read either.
    return {static_cast<const int64_t*>(address_to_read(labels)), labels.stride(0),
            classes < 0 ? INT64_MAX : classes};
  }

  Tensor result(const Shape& trailing, ScalarType dtype) const {
    Shape shape = batch_shape_;
    shape.insert(shape.end(), trailing.begin(), trailing.end());
    return new_tensor(lead_, shape, dtype);
  }

  Tensor result(const Shape& trailing) const { return result(trailing, compute_type()); }

 private:
  static int64_t count(const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
  }

  void check_device(const Tensor& tensor) const {
    STD_TORCH_CHECK(tensor.device() == lead_.device(), "expected all tensors on one device");
  }

  Tensor lead_;
  Device device_;
  Shape batch_shape_;
  std::vector<Tensor> kept_;
};

inline kernels::Output output(const Tensor& tensor) {
  return {tensor.data_ptr(), kernel_type(tensor.scalar_type())};
}

template <size_t... kIndices, size_t kSize>
auto tensors_from(const std::array<StableIValue, kSize>& stack, std::index_sequence<kIndices...>) {
  return std::make_tuple(torch::stable::detail::to<Tensor>(stack[kIndices])...);
}

// Calls an operator of fcl_ext/ops/large, which returns kResults tensors.
template <size_t kResults, typename... Arguments>
auto call_large(const char* name, const Arguments&... arguments) {
  std::array<StableIValue, std::max(kResults, sizeof...(Arguments))> stack{
      torch::stable::detail::from(arguments)...};
  TORCH_ERROR_CODE_CHECK(torch_call_dispatcher(name, "", stack.data(), TORCH_ABI_VERSION));
  return tensors_from(stack, std::make_index_sequence<kResults>());
}

}  // namespace fcl::ops::cuda
