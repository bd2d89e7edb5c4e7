// Turns embeddings into the rows of W and B, a panel at a time.
//
// S_W and S_B are 2 / rows times W^T W and B^T B. A pair of views gives half its difference and its
// mean. Any other row gives its deviation from the mean of its class, and that mean. Both are
// scaled by the root of the row's weight.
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

// A row that is left out becomes zeros, whatever it held.
template <typename T>
FCL_DEVICE T divided(T entry, T divisor) {
  return divisor == T(INFINITY) ? T(0) : entry / divisor;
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

template <typename T>
struct Source : Embeddings {
  bool normalize;
  // prepare.cuh fills these in where they are needed.
  T* divisors;  // [batch, all rows]: what each row is divided by.
  T* means;     // [batch, samples, columns]: at its head, a class's mean less the first row.
  int* heads;   // [samples]: the first sample with the same label.
  T* counts;    // [samples]: at its head, the weight of the samples in a class.
  T* shares;    // [samples]: the weights, scaled to a mean of 1.

  FCL_HOST_DEVICE int panel_views() const { return paired ? 2 : 1; }
  FCL_HOST_DEVICE int64_t all_rows() const { return panel_views() * sizes.rows; }

  FCL_DEVICE Reader<T> view(int index, int64_t problem) const {
    Input input = z1;
    if (index == 1) input = z2;
    return {input, problem};
  }
  FCL_DEVICE T divisor(int64_t problem, int64_t row) const {
    return divisors ? divisors[problem * all_rows() + row] : T(1);
  }
  // A row of no weight becomes zeros, since others may be measured from it.
  FCL_DEVICE T divisor_for(int64_t row, T length) const {
    return weight(row) == 0 ? T(INFINITY) : normalize ? length : T(1);
  }
  FCL_DEVICE int64_t sample_of(int64_t row) const { return row < samples ? row : row % samples; }
  FCL_DEVICE T weight(int64_t row) const { return shares ? shares[sample_of(row)] : T(1); }
  FCL_DEVICE T root(int64_t row) const { return shares ? sqrt(weight(row)) : T(1); }
  FCL_DEVICE int64_t head(int64_t row) const {
    return labels.data ? heads[sample_of(row)] : sample_of(row);
  }
  // The rows of z1 that a head stands for.
  FCL_DEVICE T class_rows(int64_t head) const {
    return T(sizes.rows) / T(samples) * (labels.data ? counts[head] : weight(head));
  }
  // A class of no weight has sums of zero.
  FCL_DEVICE T per_class_row(T sum, int64_t head) const {
    const T rows = class_rows(head);
    return rows == 0 ? T(0) : sum / rows;
  }
  FCL_DEVICE T* mean(int64_t problem, int64_t head) const {
    return means + (problem * samples + head) * sizes.columns;
  }

  // Fills panels 0 and 1 with X and Y: both views, or the rows and their classes' means. `measured`
  // takes the first row from the rows, as it is from the means. Leaves the divisors of panel v's
  // rows at block.temporary() + v * height.
  FCL_DEVICE void load(const Block<T>& block, int64_t problem, int64_t first, int rows,
                       bool measured = true) const {
    paired ? load_pair(block, problem, first, rows)
           : load_members(block, problem, first, rows, measured);
  }

  // Follows `load`. A class's mean counts once, at its head, so that S_B has the rounding of a term
  // for each class and not for each row.
  FCL_DEVICE T weight_in_between(const Block<T>& block, int64_t first, int i) const {
    return paired ? weight(first + i) : block.temporary()[block.height + i];
  }

  FCL_DEVICE T within(T x, T y) const { return paired ? (x - y) / 2 : x - y; }
  FCL_DEVICE T between(T x, T y, T origin) const {
    return paired ? ((x - origin) + (y - origin)) / 2 : y - origin;
  }

 private:
  FCL_DEVICE void load_pair(const Block<T>& block, int64_t problem, int64_t first, int rows) const {
    load_panels(block, Reader<T>(z1, problem).from_row(first),
                Reader<T>(z2, problem).from_row(first), rows);
    if (!normalize && !shares) return;
    const int team = block.row_team(), i = thread() / team, length = i < rows ? block.order : 0;
#pragma unroll 1
    for (int view = 0; view < 2; ++view) {
      T* const row = block.panel(view)[i];
      const T norm = row_divisor<T>(team, length, [&](int j) { return row[j]; });
      const T divisor = divisor_for(i < rows ? first + i : 0, norm);
      for (int j = thread() % team; j < length; j += team) row[j] = divided(row[j], divisor);
      if (i < rows && thread() % team == 0) block.temporary()[view * block.height + i] = divisor;
    }
    __syncthreads();
  }

  FCL_DEVICE void load_members(const Block<T>& block, int64_t problem, int64_t first, int rows,
                               bool measured) const {
    const Reader<T> reader(z1, problem);
    for_each_quad_of(reader, block.height, block.size, [&](int i, int j) {
      const int end = i < rows ? block.order : 0;
      const int64_t row = i < rows ? first + i : 0;
      const T own = divisor(problem, row), common = divisor(problem, 0);
      const T* const centre = mean(problem, head(row));
      const Quad<T> origin = reader.four(0, j, measured ? end : 0);
      Quad<T> x = reader.four(row, j, end), y{};
      unrolled<4>([&](int c) {
        if (j + c >= end) return;
        x[c] = divided(x[c], own) - divided(origin[c], common);
        y[c] = centre[j + c];
      });
      store_quad(block.panel(0)[i] + j, x);
      store_quad(block.panel(1)[i] + j, y);
      if (j > 0) return;
      block.temporary()[i] = own;
      block.temporary()[block.height + i] = head(row) == row ? class_rows(row) : T(0);
    });
    __syncthreads();
  }
};

// Turns the panels X and Y into W and B, with B centred on block.origin() + block.offset().
// Without `weighs_between`, B's rows are left unweighted.
template <typename T>
FCL_DEVICE void separate(const Block<T>& block, const Source<T>& source, int64_t first, int rows,
                         bool weighs_between = true) {
  for_each_quad(rows, block.size, [&](int i, int j) {
    const T root = source.root(first + i);
    const Quad<T> x = load_quad(block.panel(0)[i] + j), y = load_quad(block.panel(1)[i] + j);
    const Quad<T> origin = load_quad(block.origin() + j), offset = load_quad(block.offset() + j);
    Quad<T> w, b;
    unrolled<4>([&](int c) {
      w[c] = source.within(x[c], y[c]) * root;
      b[c] = (source.between(x[c], y[c], origin[c]) - offset[c]) * (weighs_between ? root : T(1));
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
