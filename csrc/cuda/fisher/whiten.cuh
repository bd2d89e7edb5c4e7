// Reduces the generalised problem to a symmetric one, in a second pass over the embeddings.
//
// Whitening S_B itself would leave rounding of size eps |S_B| / ridge in its null directions,
// enough to capture the margin. Whitening the rows and then squaring leaves the square of that.
#pragma once

#include "cuda/block/cholesky.cuh"
#include "cuda/fisher/row_span.cuh"

namespace fcl::cuda {

// From the inverse factor X in square 0, leaves in square 1 what multiplies a panel: X^T or E.
template <typename T>
FCL_DEVICE void prepare_whitening(const Block<T>& block, const Record<T>& record) {
  const Moments<T> moments = record.moments();
  const Matrix<T> x = block[0];
  const int size = block.size;
  if (!record.plan.wide()) {
    copy(block[1], size, transposed(x));
    return;
  }
  assign(block[1], size, [&](int i, int j) { return moments.total(moments.between(0), i, j); });
  assign(block[2], size, [&](int i, int j) { return product(x, block[1], i, j, 0, i + 4); });
  assign(block[1], size,
         [&](int i, int j) { return product(transposed(x), block[2], i, j, i, size); });
}

// Sums the squares of this part's whitened panels into the lower tiles of square 0.
template <typename T>
FCL_DEVICE void sum_whitened(const Block<T>& block, const Record<T>& record, int64_t problem,
                             int part) {
  const Plan<T>& plan = record.plan;
  const Split::Range range = plan.split[part];
  const Matrix<T> whitened = block.panel(plan.wide() ? 1 : 0);
  for_each_panel(range, block.height, [&](int64_t first, int rows) {
    if (plan.wide()) {
      load_residual(block, record, problem, first, rows, block[1]);
    } else {
      plan.views().load(block, problem, first, rows);
      separate<TwoViews>(block, rows);
      for_each_tile(padded(rows), block.size, [&](int i, int j) {
        whitened.store(i, j, product(block.panel(1), block[1], i, j, 0, j + 4));
      });
      __syncthreads();
    }
    for_each_lower_tile(block.size, [&](int i, int j) {
      accumulate(block[0], first == range.first, whitened, whitened, rows, i, j);
    });
    __syncthreads();
  });
}

// Every part factors the same matrix for itself, which takes no longer than waiting for one of them
// to, and spares a launch. Returns true in the one block that goes on, with the symmetric matrix in
// square 0 and the basis in the record.
template <typename T>
FCL_DEVICE bool whiten(const Block<T>& block, const Record<T>& record, int64_t problem, int part) {
  const Plan<T>& plan = record.plan;
  const int size = block.size, parts = plan.split.count;
  prepare_whitening(block, record);
  sum_whitened(block, record, problem, part);
  if (parts > 1) {
    for_each_lower_tile(
        size, [&](int i, int j) { record.whitened(part).store(i, j, block[0].tile(i, j)); });
    if (!arrives_last(record.arrivals(), parts)) return false;
  }

  assign_symmetric(block[0], size, [&](int i, int j) {
    const Matrix<T> first = either(parts > 1, record.whitened(0), block[0]);
    const Tile<T> sum = sum_of_parts(first, block.square(), parts, i, j);
    if (!plan.wide()) return sum;
    return sum * (1 / plan.ridge()) + product(transposed(block[1]), block[1], i, j, 0, size);
  });
  if (plan.with_gradient()) {
    assign(record.basis(), size, [&](int i, int j) {
      return plan.wide() ? block[1].tile(i, j) : transposed(block[1]).tile(i, j);
    });
  }
  return true;
}

}  // namespace fcl::cuda
