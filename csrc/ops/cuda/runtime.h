// All that the operators ask of torch's CUDA side. The emulator in tests/simt links its own.
#pragma once

#include <torch/csrc/stable/macros.h>
#include <torch/csrc/stable/tensor.h>

#include <memory>
#include <vector>

namespace fcl::ops::cuda {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using Shape = std::vector<int64_t>;

struct Device {
  std::shared_ptr<void> guard;  // The device is current while this lives.
  void* stream;
};

Device enter_device_of(const Tensor& tensor);
Tensor new_tensor(const Tensor& like, const Shape& shape, ScalarType dtype);
const void* address_to_read(const Tensor& tensor);

}  // namespace fcl::ops::cuda
