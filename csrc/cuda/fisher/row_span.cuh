// The passes over wide embeddings, which never form a columns x columns matrix.
//
// With E = (W W^T + ridge)^-1 W B^T and R = B - E^T W, the matrix R R^T / ridge + E^T E has the
// wanted spectrum and, unlike Woodbury's form, is a sum of squares. Panels hold W^T and B^T.
#pragma once

#include "cuda/fisher/plan.cuh"

namespace fcl::cuda {

// Takes gradients of the unit rows to those of the rows, in place. A warp takes a row.
template <typename T>
FCL_DEVICE void project_gradients(const Plan<T>& plan, int64_t problem, int part) {
  const Source<T>& source = plan.source;
  const int64_t rows = source.sizes.rows, columns = source.sizes.columns;
  const int at = part * warps() + warp(), view = at >= rows, i = at - view * rows;
  if (at >= source.all_rows()) return;
  const Output out = plan.output(plan.task.gradient);
  const int64_t start = (problem * source.all_rows() + at) * columns;
  const Reader<T> z = source.view(view, problem), gradient({out.data, out.dtype, start, 0, 1}, 1);
  const T divisor = source.divisor(problem, at);
  T along = 0;
  for (int64_t j = lane(); j < columns; j += kWarp)
    along += gradient(0, j) * divided(z(i, j), divisor);
  along = team_sum(along, kWarp);
  for (int64_t j = lane(); j < columns; j += kWarp) {
    write_result(out, start + j, (gradient(0, j) - along * divided(z(i, j), divisor)) / divisor);
  }
}

// B has a row at the head of each class, weighted by this, and zeros elsewhere.
template <typename T>
FCL_DEVICE T head_weight(const Source<T>& source, int row) {
  return row > 0 && source.head(row) == row ? sqrt(source.class_rows(row)) : T(0);
}

// Centring on a point this far from the mean towards the first class, and dropping that class,
// keeps B^T B and leaves B B^T no null directions but coordinates that are exactly zero.
template <typename T>
FCL_DEVICE T first_class_share(const Source<T>& source) {
  return 1 / (1 + sqrt(T(source.sizes.rows) / source.class_rows(0)));
}

template <typename T>
FCL_DEVICE void load_columns(const Block<T>& block, const Source<T>& source, int64_t problem,
                             int64_t first, int columns) {
  load_panels(block, source.view(0, problem).transposed().from_row(first),
              source.view(1, problem).transposed().from_row(first), columns);
  const int team = block.row_team(), column = thread() / team;
  const int rows = column < columns ? block.order : 0, leader = lane() - lane() % team;
  T *const w = block.panel(0)[column], *const b = block.panel(1)[column];
  const auto unit = [&](int view, int i) {
    const T entry = (view == 0 ? w : b)[i];
    return source.divisors ? divided(entry, source.divisor(problem, view * block.order + i))
                           : entry;
  };

  // Measured from the first row, which is its team's leader's own.
  const T origin =
      __shfl_sync(kWholeWarp, rows > 0 && lane() == leader ? unit(0, 0) : T(0), leader);
  T sum = 0, first_mean = 0;
  for (int i = thread() % team; i < rows; i += team) {
    const T x = unit(0, i);
    const T y = source.paired ? unit(1, i) : source.mean(problem, source.head(i))[first + column];
    w[i] = source.within(source.paired ? x : x - origin, y) * source.root(i);
    b[i] = source.paired ? source.between(x, y, origin) : y;
    sum += source.weight(i) * b[i];
    if (i == 0) first_mean = b[i];
  }
  const T mean = team_sum(sum, team) / T(block.order);
  const T centre =
      mean + first_class_share(source) * (__shfl_sync(kWholeWarp, first_mean, leader) - mean);
  for (int i = thread() % team; i < rows; i += team) {
    b[i] = head_weight(source, i) * (b[i] - centre);
  }
  __syncthreads();
}

// Deviations from a class's mean sum to zero, and with the ridge alone in that direction a solve
// would magnify its rounding. This adds a term to W W^T that is zero on W's range.
template <typename T>
FCL_DEVICE void fill_null_directions(const Block<T>& block, const Source<T>& source, Matrix<T> a) {
  const int j = thread(), own = j < block.order ? source.head(j) : 0;
  const T term = source.per_class_row(a[own][own], own);
  __syncthreads();
  for (int i = 0; i < block.order && j < block.order; ++i) {
    if (source.head(i) == own) a[i][j] += term * (source.root(i) * source.root(j));
  }
  __syncthreads();
}

// Sums W W^T and W B^T, in the places of the two scatter matrices.
template <typename T>
FCL_DEVICE void sum_grams(const Block<T>& block, const Record<T>& record, int64_t problem,
                          int part) {
  const Moments<T> moments = record.parts();
  const Split::Range range = moments.split[part];
  const Matrix<T> w = block.panel(0), b = block.panel(1);
  for_each_panel(range, block.height, [&](int64_t first, int columns) {
    const bool starts = first == range.first;
    load_columns(block, record.plan.source, problem, first, columns);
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
  load_columns(block, record.plan.source, problem, first, columns);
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
  const Source<T>& source = plan.source;
  const int rows = block.order;
  for_each_panel(range, block.height, [&](int64_t first, int columns) {
    load_residual(block, record, problem, first, columns, record.basis());
    apply_slopes(block, block.panel(1), block.panel(1), record.slopes(), columns);

    // Back through the centring, to what each member of a class gets.
    const int team = block.row_team(), column = thread() / team;
    const int length = column < columns ? rows : 0;
    T* const b = block.panel(3)[column];
    T sum = 0;
    for (int i = thread() % team; i < length; i += team) sum += b[i] *= head_weight(source, i);
    sum = team_sum(sum, team);
    const T share = first_class_share(source), common = sum * (1 - share) / T(rows);
    for (int i = thread() % team; i < length; i += team) {
      b[i] = source.per_class_row(i == 0 ? -share * sum : b[i], source.head(i)) - common;
    }
    __syncthreads();

    const int all_rows = source.all_rows();
    for (int at = thread(); at < all_rows * columns; at += threads()) {
      const int row = at / columns, j = at % columns, view = row >= rows, i = row - view * rows;
      write_result(plan.output(plan.task.gradient),
                   (problem * all_rows + row) * source.sizes.columns + first + j,
                   row_gradient(source, view, block.panel(2)[j][i] * source.root(i),
                                block.panel(3)[j][source.head(i)] * source.weight(i)));
    }
    __syncthreads();
  });
}

}  // namespace fcl::cuda
