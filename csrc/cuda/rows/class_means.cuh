// The mean of each class, summed in an order that the labels alone decide.
#pragma once

#include "cuda/rows/sources.cuh"

namespace fcl::cuda {

constexpr int kClassThreads = 256;

// A block takes a slot and scans the labels for its members. Slots are classes or, when there may
// be more classes than rows, rows, of which each class uses its first.
template <typename T>
__global__ void __launch_bounds__(kClassThreads)
    class_means_kernel(Sizes sizes, Input z, Labels labels, int64_t slots, T* means,
                       int64_t* slot_of) {
  constexpr int kLaneColumns = kMaxOrder / kWarp;
  const Matrix<T> sums{reinterpret_cast<T*>(shared_memory), static_cast<int>(sizes.columns)};
  T* const scratch = sums[warps()];
  const auto label_of = [&](int64_t row) { return labels.data[row * labels.stride]; };

  for (int64_t item = blockIdx.x; item < sizes.batch * slots; item += gridDim.x) {
    const int64_t problem = item / slots, slot = item % slots;
    int64_t label = slot;
    if (slots < labels.classes) {
      label = label_of(slot);
      bool seen = false;
      for (int64_t row = thread(); row < slot && !seen; row += threads()) {
        seen = label_of(row) == label;
      }
      if (__syncthreads_or(seen)) continue;
    }

    const Reader<T> reader(z, problem);
    const auto own_entry = [&](int64_t row, int q) {
      return lane() + q * kWarp < sizes.columns ? reader(row, lane() + q * kWarp) : T(0);
    };
    T pivot[kLaneColumns], sum[kLaneColumns] = {};
    unrolled<kLaneColumns>([&](int q) { pivot[q] = own_entry(0, q); });
    int64_t members = 0;
    for (int64_t first = warp() * kWarp; first < sizes.rows; first += threads()) {
      const bool member = first + lane() < sizes.rows && label_of(first + lane()) == label;
      if (member && problem == 0) slot_of[first + lane()] = slot;
      members += member;
      for (unsigned left = __ballot_sync(kWholeWarp, member); left != 0; left &= left - 1) {
        const int64_t row = first + __ffs(left) - 1;
        unrolled<kLaneColumns>([&](int q) { sum[q] += own_entry(row, q) - pivot[q]; });
      }
    }
    unrolled<kLaneColumns>([&](int q) {
      if (lane() + q * kWarp < sizes.columns) sums[warp()][lane() + q * kWarp] = sum[q];
    });
    const T count = block_sum(T(members), scratch);

    for (int j = thread(); j < sizes.columns; j += threads()) {
      T total = 0;
      for (int part = 0; part < warps(); ++part) total += sums[part][j];
      means[item * sizes.columns + j] = total / count;
    }
    __syncthreads();
  }
}

template <typename T>
Classes<T> find_classes(const Context& context, Sizes sizes, Input z, Labels labels) {
  const int64_t slots = least(labels.classes, sizes.rows);
  T* const means = allocate<T>(context, sizes.batch * slots * sizes.columns);
  int64_t* const slot_of = allocate<int64_t>(context, sizes.rows);
  const int64_t blocks = Card::current().blocks_for(sizes.batch * slots, kClassThreads);
  const size_t shared_bytes = kClassThreads / kWarp * (sizes.columns + 1) * sizeof(T);
  launch(context, {blocks, kClassThreads, shared_bytes}, class_means_kernel<T>, sizes, z, labels,
         slots, means, slot_of);
  return {z, labels, means, slot_of, slots};
}

}  // namespace fcl::cuda
