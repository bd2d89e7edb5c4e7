// The whole of the library's use of the CUDA runtime.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "cuda/operators.h"

namespace fcl::cuda {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("fcl-ext: CUDA error: ") + cudaGetErrorString(status));
}

struct Card {
  int multiprocessors;
  int shared_bytes;  // The most that one block can ask for.

  static Card current() {
    int index;
    Card card;
    check(cudaGetDevice(&index));
    check(cudaDeviceGetAttribute(&card.multiprocessors, cudaDevAttrMultiProcessorCount, index));
    check(
        cudaDeviceGetAttribute(&card.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, index));
    return card;
  }

  // Enough blocks to fill the card. Kernels loop over whatever work lies beyond their grid.
  int64_t blocks_for(int64_t work, int threads) const {
    return std::min<int64_t>(work, int64_t{multiprocessors} * (1024 / threads));
  }
};

// Throws if the library has no code for the current card, or the driver cannot compile it.
template <typename... Parameters>
void check_loads(void (*kernel)(Parameters...)) {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, kernel));
}

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes;
};

template <typename... Parameters, typename... Arguments>
void launch(const Context& context, Grid grid, void (*kernel)(Parameters...),
            const Arguments&... arguments) {
  constexpr size_t kSharedWithoutAsking = 48 << 10;
  if (grid.shared_bytes > kSharedWithoutAsking) {
    // Always the card's limit, so that another host thread cannot lower it before the launch.
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               Card::current().shared_bytes));
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = static_cast<cudaStream_t>(context.stream);
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// Calls body with a zero of the type that this input is computed in.
template <typename Body>
void in_compute_type(const Input& input, Body body) {
  input.dtype == Dtype::kFloat64 ? body(0.0) : body(0.0f);
}

template <typename T>
T* allocate(const Context& context, int64_t count) {
  return static_cast<T*>(context.allocate(count * sizeof(T)));
}

}  // namespace fcl::cuda
