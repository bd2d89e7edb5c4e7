// From gradients of the scatter matrices to gradients of the embeddings.
#pragma once

#include "cuda/rows/sources.cuh"

namespace fcl::cuda {

// The derivatives with respect to W^T W and B^T B, as symmetric matrices in global memory.
template <typename T>
struct Slopes {
  Matrix<T> within, between;
};

// Sets panels 2 and 3 to `for_within` and `for_between` times the slopes, side by side so that
// a short panel still occupies many warps.
template <typename T>
FCL_DEVICE void apply_slopes(const Block<T>& block, Matrix<T> for_within, Matrix<T> for_between,
                             const Slopes<T>& slopes, int rows) {
  const int height = padded(rows);
  for_each_tile(2 * height, block.size, [&](int i, int j) {
    const bool within = i < height;
    const int row = within ? i : i - height;
    block.panel(within ? 2 : 3)
        .store(row, j,
               product(either(within, for_within, for_between),
                       either(within, slopes.within, slopes.between), row, j, 0, block.size));
  });
  __syncthreads();
}

// Needs four panels, and the mean row in the block.
template <typename T>
FCL_DEVICE void write_view_gradients(const Block<T>& block, const TwoViews& views, int64_t problem,
                                     int64_t all_rows, Split::Range range, const Slopes<T>& slopes,
                                     Output g1, Output g2) {
  for_each_panel(range, block.height, [&](int64_t first, int rows) {
  // The normalisation's own gradient needs the unit rows again, and they are still in cache.
#pragma unroll 1
    for (int pass = 0; pass < (views.normalize ? 2 : 1); ++pass) {
      views.load(block, problem, first, rows);
      if (pass == 1) break;
      separate<TwoViews>(block, rows);
      apply_slopes(block, block.panel(0), block.panel(1), slopes, rows);
    }

    const int team = block.row_team(), i = thread() / team, length = i < rows ? block.order : 0;
    const int64_t start = (problem * all_rows + first + i) * block.order;
#pragma unroll 1
    for (int view = 0; view < 2; ++view) {
      const Output out{view == 0 ? g1.data : g2.data, g1.dtype};
      const T sign = view == 0 ? T(1) : T(-1);
      const T* const unit = block.panel(view)[i];
      const auto gradient = [&](int j) {
        return block.panel(3)[i][j] + sign * block.panel(2)[i][j];
      };
      T along = 0;
      if (views.normalize) {
        for (int j = thread() % team; j < length; j += team) along += gradient(j) * unit[j];
        along = team_sum(along, team);
      }
      for (int j = thread() % team; j < length; j += team) {
        T entry = gradient(j);
        if (views.normalize) {
          entry = (entry - along * unit[j]) / block.temporary()[view * block.height + i];
        }
        write(out, start + j, entry);
      }
    }
    __syncthreads();
  });
}

template <typename T>
FCL_DEVICE void write_class_gradients(const Block<T>& block, const Classes<T>& classes,
                                      int64_t problem, int64_t all_rows, Split::Range range,
                                      const Slopes<T>& slopes, const Output& grad) {
  for_each_panel(range, block.height, [&](int64_t first, int rows) {
    classes.load(block, problem, first, rows);
    separate<Classes<T>>(block, rows);
    apply_slopes(block, block.panel(0), block.panel(1), slopes, rows);
    for (int at = thread(); at < rows * block.order; at += threads()) {
      const int i = at / block.order, j = at % block.order;
      write(grad, (problem * all_rows + first) * block.order + at,
            2 * (block.panel(2)[i][j] + block.panel(3)[i][j]));
    }
    __syncthreads();
  });
}

// Rows need no sum across blocks here, so they are shared out finely.
inline Split gradient_split(const Card& card, int64_t batch, int64_t length) {
  return Split::into(2 * card.multiprocessors / batch, length, kMaxHeight / 2);
}

}  // namespace fcl::cuda
