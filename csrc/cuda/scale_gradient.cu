// The whole backward pass of the loss, whose gradient was formed on the way forward.
#include "cuda/block/transfer.cuh"
#include "cuda/launch.h"

namespace fcl::cuda {
namespace {

constexpr int kThreads = 256;

// Takes each problem's gradient as one row.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    scale_kernel(int64_t batch, int64_t length, Input factors, Input gradient, Output out) {
  const int64_t step = int64_t{gridDim.x} * kThreads;
  for (int64_t at = int64_t{blockIdx.x} * kThreads + thread(); at < batch * length; at += step) {
    const int64_t problem = at / length, j = at % length;
    const T factor = Reader<T>(factors, problem)(0, 0);
    write(out, at, factor * Reader<T>(gradient, problem)(0, j));
  }
}

}  // namespace

void scale_gradient(const Context& context, int64_t batch, int64_t length, Input factors,
                    Input gradient, Output out) {
  const int64_t blocks = divide_up(batch * length, kThreads);
  const Grid grid{least<int64_t>(blocks, 32 * Card::current().multiprocessors), kThreads, 0};
  in_compute_type(gradient, [&](auto zero) {
    launch(context, grid, scale_kernel<decltype(zero)>, batch, length, factors, gradient, out);
  });
}

}  // namespace fcl::cuda
