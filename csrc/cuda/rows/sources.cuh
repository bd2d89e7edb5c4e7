// Turns embeddings into the rows of W and B, a panel at a time.
//
// S_W and S_B are 2 / rows times W^T W and B^T B. A source loads two panels, X and Y, and says how
// an entry of each gives one of W and one of B, taken from some origin.
#pragma once

#include "cuda/block/layout.cuh"
#include "cuda/block/transfer.cuh"

namespace fcl::cuda {

// Shares rows out among blocks.
struct Split {
  int64_t length, each;
  int count;

  struct Range {
    int64_t first, last;
  };

  static Split into(int64_t wanted, int64_t length, int granule = kMaxHeight) {
    const int64_t each = divide_up(divide_up(length, most<int64_t>(wanted, 1)), granule) * granule;
    return {length, each, static_cast<int>(divide_up(length, each))};
  }

  FCL_DEVICE Range operator[](int part) const {
    return {part * each, least((part + 1) * each, length)};
  }
};

// Calls body(first row, rows) for each panel of a range.
template <typename Body>
FCL_DEVICE void for_each_panel(Split::Range range, int height, Body body) {
  for (int64_t first = range.first; first < range.last; first += height) {
    body(first, static_cast<int>(least<int64_t>(height, range.last - first)));
  }
}

// The length of a row, summed by a team. It is infinite for a row of zeros, so that dividing by it
// gives both that row and its gradient their zeros; and NaN if it overflows.
template <typename T, typename Index, typename Entry>
FCL_DEVICE T row_divisor(int team, Index length, Entry entry) {
  T scale = 1, squares;
  for (int attempt = 0;; ++attempt) {
    squares = 0;
    for (Index j = thread() % team; j < length; j += team) {
      const T x = entry(j) * scale;
      squares += x * x;
    }
    squares = team_sum(squares, team);
    const bool small = squares < Limits<T>::kMin / Limits<T>::kEpsilon, large = !is_finite(squares);
    if (attempt == 1 || !__any_sync(kWholeWarp, length > 0 && (small || large))) break;
    scale = small ? Limits<T>::kRescale : large ? 1 / Limits<T>::kRescale : T(1);
  }
  const T norm = sqrt(squares) / scale;
  return norm == 0 ? T(INFINITY) : is_finite(norm) ? norm : T(NAN);
}

// Fills panels 0 and 1 from the first rows of two matrices, with zeros after `rows`.
template <typename T>
FCL_DEVICE void load_panels(const Block<T>& block, const Reader<T>& x, const Reader<T>& y,
                            int rows) {
  for_each_quad_of(x, block.height, block.size, [&](int i, int j) {
    const int end = i < rows ? block.order : 0;
    const Quad<T> from_x = x.four(i, j, end), from_y = y.four(i, j, end);
    store_quad(block.panel(0)[i] + j, from_x);
    store_quad(block.panel(1)[i] + j, from_y);
  });
  __syncthreads();
}

struct TwoViews {
  Input z1, z2;
  bool normalize;

  // With `normalize`, leaves the divisors of view v's rows at block.temporary() + v * height.
  template <typename T>
  FCL_DEVICE void load(const Block<T>& block, int64_t problem, int64_t first, int rows) const {
    load_panels(block, Reader<T>(z1, problem).from_row(first),
                Reader<T>(z2, problem).from_row(first), rows);
    if (!normalize) return;
    const int team = block.row_team(), i = thread() / team, length = i < rows ? block.order : 0;
#pragma unroll 1
    for (int view = 0; view < 2; ++view) {
      T* const row = block.panel(view)[i];
      const T divisor = row_divisor<T>(team, length, [&](int j) { return row[j]; });
      for (int j = thread() % team; j < length; j += team) row[j] /= divisor;
      if (i < rows && thread() % team == 0) block.temporary()[view * block.height + i] = divisor;
    }
    __syncthreads();
  }

  template <typename T>
  static FCL_DEVICE T within(T x, T y) {
    return (x - y) / 2;
  }

  template <typename T>
  static FCL_DEVICE T between(T x, T y, T origin) {
    return ((x - origin) + (y - origin)) / 2;
  }
};

// X holds rows, and Y the means of their classes, both less the problem's first row.
template <typename T>
struct Classes {
  Input z;
  Labels labels;
  const T* means;          // [batch, slots, columns]
  const int64_t* slot_of;  // [rows], set for those with a valid label
  int64_t slots;

  FCL_DEVICE void load(const Block<T>& block, int64_t problem, int64_t first, int rows) const {
    const Reader<T> reader(z, problem);
    for_each_quad_of(reader, block.height, block.size, [&](int i, int j) {
      const int end = i < rows ? block.order : 0;
      const Quad<T> pivot = reader.four(0, j, end);
      Quad<T> x = reader.four(first + i, j, end), y{};
      const int64_t label = i < rows ? labels.data[(first + i) * labels.stride] : -1;
      const bool valid = label >= 0 && label < labels.classes;
      const int64_t slot = problem * slots + (valid ? slot_of[first + i] : 0);
      unrolled<4>([&](int c) {
        x[c] -= pivot[c];
        if (j + c < end) y[c] = valid ? means[slot * block.order + j + c] : T(NAN);
      });
      store_quad(block.panel(0)[i] + j, x);
      store_quad(block.panel(1)[i] + j, y);
    });
    __syncthreads();
  }

  static FCL_DEVICE T within(T x, T y) { return x - y; }
  static FCL_DEVICE T between(T, T y, T origin) { return y - origin; }
};

// Turns the panels X and Y into W and B, with B centred on block.origin() + block.offset().
template <typename Source, typename T>
FCL_DEVICE void separate(const Block<T>& block, int rows) {
  for_each_quad(rows, block.size, [&](int i, int j) {
    const Quad<T> x = load_quad(block.panel(0)[i] + j), y = load_quad(block.panel(1)[i] + j);
    const Quad<T> origin = load_quad(block.origin() + j), offset = load_quad(block.offset() + j);
    Quad<T> w, b;
    unrolled<4>([&](int c) {
      w[c] = Source::within(x[c], y[c]);
      b[c] = Source::between(x[c], y[c], origin[c]) - offset[c];
    });
    store_quad(block.panel(0)[i] + j, w);
    store_quad(block.panel(1)[i] + j, b);
  });
  __syncthreads();
}

FCL_DEVICE int padded(int rows) {
  return (rows + 3) & -4;
}

// Adds the tile at (i, j) of left^T right to a sum, which the first panel starts.
template <typename T>
FCL_DEVICE void accumulate(Matrix<T> sum, bool starts, Matrix<T> left, Matrix<T> right, int rows,
                           int i, int j) {
  const Tile<T> before = starts ? Tile<T>{} : sum.tile(i, j);
  sum.store(i, j, before + product(transposed(left), right, i, j, 0, padded(rows)));
}

}  // namespace fcl::cuda
