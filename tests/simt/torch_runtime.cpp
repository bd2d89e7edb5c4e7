// Takes the place of csrc/ops/cuda/runtime.cpp: CPU tensors stand in for the device's.
#include <torch/csrc/stable/ops.h>

#include <mutex>

#include "memory.h"
#include "ops/cuda/runtime.h"

namespace fcl::ops::cuda {

Device enter_device_of(const Tensor&) {
  // There is one emulated card, and it runs one operator at a time.
  static std::recursive_mutex busy;
  busy.lock();
  const auto leave = [](void*) {
    simt::memory::forget_buffers();
    busy.unlock();
  };
  return {std::shared_ptr<void>(&busy, leave), simt::current_stream()};
}

Tensor new_tensor(const Tensor& like, const Shape& shape, ScalarType dtype) {
  const Tensor tensor = torch::stable::new_empty(like, shape, dtype);
  simt::memory::add_output(tensor.data_ptr(), tensor.numel() * tensor.element_size(),
                           tensor.element_size());
  return tensor;
}

const void* address_to_read(const Tensor& tensor) {
  int64_t span = tensor.numel() > 0;
  for (int64_t dim = 0; span > 0 && dim < tensor.dim(); ++dim) {
    span += (tensor.size(dim) - 1) * tensor.stride(dim);
  }
  simt::memory::add_input(tensor.const_data_ptr(), span * tensor.element_size());
  return tensor.const_data_ptr();
}

}  // namespace fcl::ops::cuda
