#include "ops/cuda/runtime.h"

#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/ops.h>

namespace fcl::ops::cuda {

Device enter_device_of(const Tensor& tensor) {
  const int32_t index = tensor.get_device_index();
  Device device{std::make_shared<torch::stable::accelerator::DeviceGuard>(index), nullptr};
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(index, &device.stream));
  return device;
}

Tensor new_tensor(const Tensor& like, const Shape& shape, ScalarType dtype) {
  return torch::stable::new_empty(like, shape, dtype);
}

const void* address_to_read(const Tensor& tensor) {
  return tensor.const_data_ptr();
}

}  // namespace fcl::ops::cuda
