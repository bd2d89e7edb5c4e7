// What the stages of the Fisher loss know of a task and leave for one another.
//
// Scatter matrices are left unscaled here, as W^T W and B^T B, and the ridge is scaled instead.
// Tall inputs (columns <= rows) are cut into panels of rows and give matrices of order `columns`.
// Wide ones are cut into panels of columns and give matrices of order `rows`.
#pragma once

#include "cuda/rows/gradient.cuh"
#include "cuda/rows/moments.cuh"

namespace fcl::cuda {

template <typename T>
struct Plan {
  FisherTask task;
  Layout layout;
  Split split;
  int64_t first_problem;
  T* records;   // One for each problem from the first on or, in a retry, for each block.
  int* failed;  // One for each problem.

  FCL_HOST_DEVICE bool wide() const { return task.sizes.columns > task.sizes.rows; }
  FCL_HOST_DEVICE bool with_gradient() const { return task.g1 != nullptr; }
  FCL_HOST_DEVICE bool needs_eigenvalues() const {
    return task.objective == Objective::kMargin || task.objective == Objective::kSpectrum;
  }
  // Whether the solver makes a second pass over the embeddings.
  FCL_HOST_DEVICE bool whitens() const { return wide() || needs_eigenvalues(); }

  FCL_DEVICE T ridge() const { return T(task.reg * task.sizes.rows / 2); }
  FCL_DEVICE TwoViews views() const { return {task.z1, task.z2, task.normalize}; }
  FCL_DEVICE Output output(void* data) const { return result_for(task.z1, data); }
  // Centring leaves rows - 1 directions. Any further eigenvalue is zero, and does not count.
  FCL_DEVICE int rank() const { return least<int64_t>(task.sizes.rows - 1, layout.order); }
  FCL_DEVICE T weight(int count) const { return task.average ? -1 / T(count) : T(-1); }

  FCL_HOST_DEVICE int64_t record_elements() const {
    return int64_t{3 + split.count} * layout.square() + 3 * layout.stride +
           Moments<T>::elements(layout, split);
  }
};

template <typename T>
struct Record {
  T* data;
  const Plan<T>& plan;

  FCL_DEVICE Record(const Plan<T>& plan, int64_t index)
      : data(plan.records + index * plan.record_elements()), plan(plan) {}

  FCL_DEVICE T* vector(int index) const { return data + index * plan.layout.stride; }
  FCL_DEVICE Matrix<T> square(int index) const {
    return {vector(3) + int64_t{index} * plan.layout.square(), plan.layout.stride};
  }

  FCL_DEVICE int* arrivals() const { return reinterpret_cast<int*>(vector(0)); }
  // For wide inputs, what each row of a view is divided by.
  FCL_DEVICE T* divisors(int view) const { return vector(1 + view); }
  FCL_DEVICE Slopes<T> slopes() const { return {square(0), square(1)}; }
  // What whitens a panel: the inverse factor for tall inputs, the coefficients E for wide ones.
  FCL_DEVICE Matrix<T> basis() const { return square(2); }
  FCL_DEVICE Matrix<T> whitened(int part) const { return square(3 + part); }
  FCL_DEVICE Moments<T> moments() const {
    return {square(3 + plan.split.count).data, plan.split, plan.layout};
  }
};

}  // namespace fcl::cuda
