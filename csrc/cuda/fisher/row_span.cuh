// The passes over wide embeddings, which never form a columns x columns matrix.
//
// With E = (W W^T + ridge)^-1 W B^T and R = B - E^T W, the matrix R R^T / ridge + E^T E has the
// wanted spectrum and, unlike Woodbury's form, is a sum of squares. Panels hold W^T and B^T.
#pragma once

#include "cuda/fisher/plan.cuh"

namespace fcl::cuda {

// Calls body(view, row) with one warp, for the share of both views' rows that this part has.
template <typename Body>
FCL_DEVICE void for_each_view_row(int rows, int part, int parts, Body body) {
  for (int at = part * warps() + warp(); at < 2 * rows; at += parts * warps()) {
    body(at / rows, at % rows);
  }
  __syncthreads();
}

template <typename T>
FCL_DEVICE void find_divisors(const Record<T>& record, int64_t problem, int part, int parts) {
  const FisherTask& task = record.plan.task;
  for_each_view_row(record.plan.layout.order, part, parts, [&](int view, int i) {
    const Reader<T> z(view == 0 ? task.z1 : task.z2, problem);
    const T divisor = row_divisor<T>(kWarp, task.sizes.columns, [&](int64_t j) { return z(i, j); });
    if (lane() == 0) record.divisors(view)[i] = divisor;
  });
}

// Takes gradients of the unit rows to those of the rows, in place.
template <typename T>
FCL_DEVICE void project_gradients(const Record<T>& record, int64_t problem, int part, int parts) {
  const FisherTask& task = record.plan.task;
  const int64_t rows = task.sizes.rows, columns = task.sizes.columns;
  for_each_view_row(record.plan.layout.order, part, parts, [&](int view, int i) {
    const Output out = record.plan.output(view == 0 ? task.g1 : task.g2);
    const Reader<T> z(view == 0 ? task.z1 : task.z2, problem);
    const Reader<T> gradient({out.data, out.dtype, rows * columns, columns, 1}, problem);
    const T divisor = record.divisors(view)[i];
    T along = 0;
    for (int64_t j = lane(); j < columns; j += kWarp) along += gradient(i, j) * (z(i, j) / divisor);
    along = team_sum(along, kWarp);
    for (int64_t j = lane(); j < columns; j += kWarp) {
      write_result(out, (problem * rows + i) * columns + j,
                   (gradient(i, j) - along * (z(i, j) / divisor)) / divisor);
    }
  });
}

// Centring on a point this far from the mean towards the last row, and dropping that row, keeps
// B^T B and leaves B B^T no null direction but the last coordinate, which is exactly zero.
template <typename T>
FCL_DEVICE T last_row_share(int rows) {
  return 1 / (1 + sqrt(T(rows)));
}

template <typename T>
FCL_DEVICE void load_columns(const Block<T>& block, const Record<T>& record, int64_t problem,
                             int64_t first, int columns) {
  const FisherTask& task = record.plan.task;
  load_panels(block, Reader<T>(task.z1, problem).transposed().from_row(first),
              Reader<T>(task.z2, problem).transposed().from_row(first), columns);
  const int team = block.row_team(), column = thread() / team;
  const int rows = column < columns ? block.order : 0, leader = lane() - lane() % team;
  T *const w = block.panel(0)[column], *const b = block.panel(1)[column];
  const auto unit = [&](int view, int i) {
    const T entry = (view == 0 ? w : b)[i];
    return task.normalize ? entry / record.divisors(view)[i] : entry;
  };

  // Measured from the last row, which its team's leader reads before any lane overwrites it.
  const int last = block.order - 1;
  const bool reads = rows > 0 && lane() == leader;
  const T origin = __shfl_sync(kWholeWarp, reads ? unit(1, last) : T(0), leader);
  const T last_entry = __shfl_sync(
      kWholeWarp, reads ? TwoViews::between(unit(0, last), origin, origin) : T(0), leader);
  __syncwarp();
  T sum = 0;
  for (int i = thread() % team; i < rows; i += team) {
    const T x = unit(0, i), y = unit(1, i);
    w[i] = TwoViews::within(x, y);
    sum += b[i] = TwoViews::between(x, y, origin);
  }
  const T mean = team_sum(sum, team) / T(block.order);
  const T centre = mean + last_row_share<T>(block.order) * (last_entry - mean);
  for (int i = thread() % team; i < rows; i += team) b[i] = i == last ? T(0) : b[i] - centre;
  __syncthreads();
}

// Sums W W^T and W B^T, in the places of the two scatter matrices.
template <typename T>
FCL_DEVICE void sum_grams(const Block<T>& block, const Record<T>& record, int64_t problem,
                          int part) {
  const Moments<T> moments = record.moments();
  const Split::Range range = moments.split[part];
  const Matrix<T> w = block.panel(0), b = block.panel(1);
  for_each_panel(range, block.height, [&](int64_t first, int columns) {
    const bool starts = first == range.first;
    load_columns(block, record, problem, first, columns);
    for_each_lower_tile(block.size, [&](int i, int j) {
      accumulate(moments.within(part), starts, w, w, columns, i, j);
    });
    for_each_tile(block.size, block.size, [&](int i, int j) {
      accumulate(moments.between(part), starts, w, b, columns, i, j);
    });
    __syncthreads();
  });
}

// Leaves R^T in panel 1.
template <typename T>
FCL_DEVICE void load_residual(const Block<T>& block, const Record<T>& record, int64_t problem,
                              int64_t first, int columns, Matrix<T> coefficients) {
  load_columns(block, record, problem, first, columns);
  const Matrix<T> w = block.panel(0), b = block.panel(1);
  for_each_tile(padded(columns), block.size, [&](int i, int j) {
    b.store(i, j, b.tile(i, j) + product(w, coefficients, i, j, 0, block.size) * T(-1));
  });
  __syncthreads();
}

// Writes the gradients of the unit rows. R^T times the slopes gives those of W^T and B^T.
template <typename T>
FCL_DEVICE void write_column_gradients(const Block<T>& block, const Record<T>& record,
                                       int64_t problem, Split::Range range) {
  const Plan<T>& plan = record.plan;
  const int rows = block.order;
  for_each_panel(range, block.height, [&](int64_t first, int columns) {
    load_residual(block, record, problem, first, columns, record.basis());
    apply_slopes(block, block.panel(1), block.panel(1), record.slopes(), columns);

    // Back through the centring.
    const int team = block.row_team(), column = thread() / team;
    const int length = column < columns ? rows : 0;
    T* const b = block.panel(3)[column];
    T sum = 0;
    for (int i = thread() % team; i < length - 1; i += team) sum += b[i];
    sum = team_sum(sum, team);
    const T share = last_row_share<T>(rows), common = sum * (1 - share) / T(rows);
    for (int i = thread() % team; i < length; i += team) {
      b[i] = (i == rows - 1 ? -share * sum : b[i]) - common;
    }
    __syncthreads();

    for (int at = thread(); at < rows * columns; at += threads()) {
      const int i = at / columns, j = at % columns;
      const int64_t place = (problem * rows + i) * plan.task.sizes.columns + first + j;
      const T within = block.panel(2)[j][i], between = block.panel(3)[j][i];
      write_result(plan.output(plan.task.g1), place, between + within);
      write_result(plan.output(plan.task.g2), place, between - within);
    }
    __syncthreads();
  });
}

}  // namespace fcl::cuda
