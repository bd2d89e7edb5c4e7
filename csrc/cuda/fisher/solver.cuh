// What an objective has to work with, in the block that goes from moments to the result and slopes.
#pragma once

#include "cuda/fisher/plan.cuh"

namespace fcl::cuda {

enum class Outcome { kSolved, kFailed, kLeftToAnother };

template <typename T>
struct Solver {
  const Block<T>& block;
  const Record<T>& record;
  int64_t problem;
  // Centring leaves a direction fewer than there are classes. Any further eigenvalue is zero, and
  // does not count.
  int rank;

  FCL_DEVICE Solver(const Block<T>& block, const Record<T>& record, int64_t problem)
      : block(block), record(record), problem(problem) {
    const Source<T>& source = record.plan.source;
    const bool counts = source.labels.data || source.shares;
    int64_t classes = counts ? 0 : source.samples;
    for (int64_t first = 0; counts && first < source.samples && classes <= block.order;
         first += threads()) {
      const int64_t sample = first + thread();
      classes += __syncthreads_count(sample < source.samples && source.head(sample) == sample &&
                                     source.class_rows(sample) > 0);
    }
    if (const FisherTask& task = record.plan.task; task.given) {
      const T samples = task.samples.data ? Reader<T>(task.samples, 0)(0, 0) : T(INFINITY);
      classes = samples <= block.order ? static_cast<int>(samples) : block.order + 1;
    }
    rank = least<int64_t>(most<int64_t>(classes - 1, 0), block.order);
  }

  // Of each of `count` terms in the loss. One class has none.
  FCL_DEVICE T weight(int count) const {
    return count == 0 ? T(0) : record.plan.task.criterion.average ? -1 / T(count) : T(-1);
  }

  FCL_DEVICE Outcome write_loss(T total) const {
    const Plan<T>& plan = record.plan;
    if (thread() == 0) write_result(plan.output(plan.task.result), problem, weight(rank) * total);
    return is_finite(total) ? Outcome::kSolved : Outcome::kFailed;
  }

  // NaN in the slopes becomes NaN in every entry of the gradient.
  FCL_DEVICE void write_failure() const {
    const Plan<T>& plan = record.plan;
    const int count = plan.task.spectrum ? rank : 1;
    if (plan.task.result && thread() < count) {
      write_result(plan.output(plan.task.result), problem * count + thread(), T(NAN));
    }
#pragma unroll 1
    for (int which = 0; which < 3; ++which) fill(record.square(which), block.size, T(NAN));
  }

  // From F in the result square: the slopes F / ridge and -F E^T / ridge, which both multiply R^T.
  FCL_DEVICE void write_wide_slopes() const {
    const T scale = 1 / record.plan.ridge();
    const Slopes<T> slopes = record.slopes();
    copy(block.operand(), block.size, record.basis());
    assign(slopes.between, block.size, [&](int i, int j) {
      slopes.within.store(
          j, i,
          product(block.operand(), block.result(), i, j, 0, block.size).transposed() * -scale);
      return block.result().tile(i, j) * scale;
    });
  }
};

}  // namespace fcl::cuda
