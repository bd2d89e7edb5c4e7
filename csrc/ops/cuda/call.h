// Hands tensors to the kernels.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

#include <functional>
#include <numeric>
#include <optional>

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
  explicit Call(const Tensor& lead, int64_t own_dims = 2)
      : lead_(lead), device_(enter_device_of(lead)) {
    STD_TORCH_CHECK(lead.dim() >= own_dims, "expected matrices, but got ", lead.dim(),
                    " dimensions");
    batch_shape_.assign(lead.sizes().begin(), lead.sizes().end() - own_dims);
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

  // `lead` is the first view. `classes` is -1 where any label from 0 on is valid.
  kernels::Embeddings embeddings(const std::vector<Tensor>& views,
                                 const std::optional<Tensor>& labels, int64_t classes = -1) {
    STD_TORCH_CHECK(views.size() >= (labels ? 1 : 2), "expected two or more views, or labels");
    kernels::Embeddings z{};
    z.samples = sizes.rows;
    z.paired = views.size() == 2 && !labels;
    z.sizes = {sizes.batch, sizes.rows * (z.paired ? 1 : int64_t(views.size())), sizes.columns};
    const Tensor first =
        z.paired || views.size() == 1 ? views[0] : kept_.emplace_back(joined(views));
    z.z1 = input(first, z.sizes.rows, sizes.columns, lead_.scalar_type());
    z.z2 = z.paired ? like_lead(views[1]) : z.z1;
    z.labels.classes = classes < 0 ? INT64_MAX : classes;
    if (!labels) return z;
    check_device(*labels);
    STD_TORCH_CHECK(labels->scalar_type() == ScalarType::Long && labels->dim() == 1 &&
                        labels->numel() == sizes.rows && sizes.rows <= kernels::kMaxLabels,
                    "expected ", sizes.rows, " int64 labels, and at most ", kernels::kMaxLabels);
    z.labels.data = static_cast<const int64_t*>(address_to_read(*labels));
    z.labels.stride = labels->stride(0);
    return z;
  }

  kernels::Input weights(const Tensor& tensor) const {
    check_device(tensor);
    STD_TORCH_CHECK(tensor.dim() == 1 && tensor.numel() == sizes.rows, "expected ", sizes.rows,
                    " weights");
    return {address_to_read(tensor), kernel_type(tensor.scalar_type()), 0, 0, tensor.stride(0)};
  }

  kernels::Input number(const Tensor& tensor) const {
    check_device(tensor);
    STD_TORCH_CHECK(tensor.numel() == 1, "expected one number");
    return {address_to_read(tensor), kernel_type(tensor.scalar_type()), 0, 0, 0};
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

  // One below another.
  static Tensor joined(const std::vector<Tensor>& views) {
    using torch::stable::detail::from;
    StableIValue stack[] = {from(views), from(int64_t{-2})};
    TORCH_ERROR_CODE_CHECK(torch_call_dispatcher("aten::cat", "", stack, TORCH_ABI_VERSION));
    return torch::stable::detail::to<Tensor>(stack[0]);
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

}  // namespace fcl::ops::cuda
