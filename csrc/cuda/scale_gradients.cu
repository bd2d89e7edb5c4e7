// The whole backward pass of the loss, whose gradients were formed on the way forward.
#include "cuda/block/transfer.cuh"
#include "cuda/launch.h"

namespace fcl::cuda {
namespace {

constexpr int kThreads = 256;

// Takes each problem's gradients as one row.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    scale_kernel(int64_t batch, int64_t length, Input factors, Input g1, Input g2, Output out1,
                 Output out2) {
  const int64_t step = int64_t{gridDim.x} * kThreads;
  for (int64_t at = int64_t{blockIdx.x} * kThreads + thread(); at < batch * length; at += step) {
    const int64_t problem = at / length, j = at % length;
    const T factor = Reader<T>(factors, problem)(0, 0);
    const T first = Reader<T>(g1, problem)(0, j), second = Reader<T>(g2, problem)(0, j);
    write(out1, at, factor * first);
    write(out2, at, factor * second);
  }
}

}  // namespace

void scale_gradients(const Context& context, int64_t batch, int64_t length, Input factors, Input g1,
                     Input g2, Output out1, Output out2) {
  const int64_t blocks = divide_up(batch * length, kThreads);
  const Grid grid{least<int64_t>(blocks, 32 * Card::current().multiprocessors), kThreads, 0};
  in_compute_type(g1, [&](auto zero) {
    launch(context, grid, scale_kernel<decltype(zero)>, batch, length, factors, g1, g2, out1, out2);
  });
}

}  // namespace fcl::cuda
