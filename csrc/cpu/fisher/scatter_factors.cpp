#include "cpu/fisher/scatter_factors.h"

namespace fcl::cpu {
namespace {

// Sums run over blocks of a fixed size, so that they do not depend on the number of threads.
constexpr Index kBlockRows = 32;

// A pass is bound by memory: an element takes as long as this many multiply-adds.
constexpr double kPassCost = 12;

template <class Body>
void for_row_blocks(Index rows, Index cols, const Body& body) {
  parallel_for(ceil_div(rows, kBlockRows), kPassCost * rows * cols, [&](Index begin, Index end) {
    for (Index block = begin; block < end; ++block) {
      body(block, block * kBlockRows, std::min(rows, (block + 1) * kBlockRows));
    }
  });
}

// Adds every row to the first.
template <class T>
T* total(Matrix<T>& sums) {
  for (Index span = 1; span < sums.rows; span *= 2) {
    for (Index i = 0; i + span < sums.rows; i += 2 * span) {
      add_scaled(sums.row(i), T{1}, sums.row(i + span), sums.cols);
    }
  }
  return sums.row(0);
}

// Zero for a row of zeros, which then stays zero and gets no gradient.
template <class T>
T inverse_norm_of_any_scale(const T* row, Index size) {
  T peak = 0, squares = 0;
  for (Index j = 0; j < size; ++j) peak = std::max(peak, std::abs(row[j]));
  if (peak == 0) return 0;
  for (Index j = 0; j < size; ++j) squares += (row[j] / peak) * (row[j] / peak);
  return 1 / std::sqrt(squares) / peak;
}

// Of at most a block of rows. Roots and divisions have a loop of their own, which vectorises.
template <class T>
void find_inverse_norms(T* inverses, Input<T> rows) {
  using Limits = std::numeric_limits<T>;
  T squares[kBlockRows];
  for (Index i = 0; i < rows.rows; ++i) squares[i] = dot(rows.row(i), rows.row(i), rows.cols);
  for (Index i = 0; i < rows.rows; ++i) inverses[i] = 1 / std::sqrt(squares[i]);
  for (Index i = 0; i < rows.rows; ++i) {
    if (squares[i] > Limits::min() / kEpsilon<T> && squares[i] <= Limits::max()) continue;
    inverses[i] = inverse_norm_of_any_scale(rows.row(i), rows.cols);
  }
}

// Calls step(j, get, put) over a row without padding: on vectors, and then on single entries.
template <class T, class Step>
inline void along_row(Index size, const Step& step) {
  Index j = 0;
  for (; j + kLanes<T> <= size; j += kLanes<T>) {
    step(j, [](const T* at) { return load(at); }, [](T* at, Vec<T> value) { store(at, value); });
  }
  for (; j < size; ++j) {
    step(j, [](const T* at) { return Vec<T>{*at}; }, [](T* at, Vec<T> value) { *at = value[0]; });
  }
}

// Rows centred on mean + share (last - mean) have, without the last, the scatter of all of them
// about their mean: it is the reflection that takes the vector of ones to the last axis.
template <class T>
T last_row_share(Index n) {
  return static_cast<T>(1 / (1 + std::sqrt(n)));
}

}  // namespace

template <class T>
ScatterFactors<T>::ScatterFactors(Input<T> z1, Input<T> z2, bool normalize)
    : z1_(z1),
      z2_(z2),
      normalize_(normalize),
      within_(z1.rows, z1.cols),
      between_(z1.rows, z1.cols),
      inverse_norms_(2, z1.rows) {
  constexpr int L = kLanes<T>;
  const Index n = z1.rows, d = z1.cols;
  const T weight = static_cast<T>(1 / std::sqrt(2.0 * n));
  const auto find_scales = [&](T* scales, Input<T> rows) {
    normalize ? find_inverse_norms(scales, rows) : void(std::fill_n(scales, rows.rows, T{1}));
  };

  // Measuring from the first row keeps a large mean from swallowing the spread.
  Matrix<T> origins(2, d), sums(ceil_div(n, kBlockRows), d);
  for (int view = 0; view < 2; ++view) {
    const Input<T> first_row = (view ? z2 : z1).block(0, 0, 1, d);
    T factor;
    find_scales(&factor, first_row);
    scaled_copy(origins.row(view), factor, first_row.data, d);
  }
  for_row_blocks(n, d, [&](Index block, Index begin, Index end) {
    find_scales(&inverse_norms_(0, begin), z1.block(begin, 0, end - begin, d));
    find_scales(&inverse_norms_(1, begin), z2.block(begin, 0, end - begin, d));
    T* sum = sums.row(block);
    std::fill_n(sum, d, T{0});
    const T *origin1 = origins.row(0), *origin2 = origins.row(1);
    for (Index i = begin; i < end; ++i) {
      T *w = within_.row(i), *b = between_.row(i);
      const T *row1 = z1.row(i), *row2 = z2.row(i);
      const T scale1 = inverse_norms_(0, i), scale2 = inverse_norms_(1, i);
      // A loop of their own keeps the products from fusing with the subtraction below, after which
      // equal rows would no longer cancel exactly.
      along_row<T>(d, [&](Index j, auto get, auto put) {
        put(w + j, get(row1 + j) * scale1);
        put(b + j, get(row2 + j) * scale2);
      });
      for (Index j = 0; j < d; j += L) {
        const Vec<T> x = load(w + j), y = load(b + j);
        const Vec<T> both = (x - load(origin1 + j)) + (y - load(origin2 + j));
        store(w + j, (x - y) * weight);
        store(b + j, both);
        store(sum + j, load(sum + j) + both);
      }
    }
  });

  T* centre = total(sums);
  const T share = last_row_share<T>(n);
  scale(centre, (1 - share) / n, d);
  add_scaled(centre, share, between_.row(n - 1), d);
  for_row_blocks(n - 1, d, [&](Index, Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      T* b = between_.row(i);
      for (Index j = 0; j < d; j += L) store(b + j, (load(b + j) - load(centre + j)) * weight);
    }
  });
}

template <class T>
void ScatterFactors<T>::backward(Gradients<T> gradients) const {
  const Index n = z1_.rows, d = z1_.cols;
  const T weight = static_cast<T>(1 / std::sqrt(2.0 * n)), share = last_row_share<T>(n);
  Matrix<T> sums(ceil_div(n - 1, kBlockRows), d);
  for_row_blocks(n - 1, d, [&](Index block, Index begin, Index end) {
    std::fill_n(sums.row(block), d, T{0});
    T* sum = sums.row(block);
    for (Index i = begin; i < end; ++i) {
      const T* row = gradients.second.row(i);
      along_row<T>(d,
                   [&](Index j, auto get, auto put) { put(sum + j, get(sum + j) + get(row + j)); });
    }
  });
  T* mean_part = total(sums);
  scaled_copy(gradients.second.row(n - 1), -share, mean_part, d);
  scale(mean_part, (1 - share) / n, d);

  for_row_blocks(n, d, [&](Index, Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      T *first = gradients.first.row(i), *second = gradients.second.row(i);
      const T *row1 = z1_.row(i), *row2 = z2_.row(i);
      Vec<T> products1{}, products2{};
      along_row<T>(d, [&](Index j, auto get, auto put) {
        const Vec<T> apart = get(first + j), together = get(second + j) - get(mean_part + j);
        const Vec<T> x = (together + apart) * weight, y = (together - apart) * weight;
        products1 += x * get(row1 + j);
        products2 += y * get(row2 + j);
        put(first + j, x);
        put(second + j, y);
      });
      if (!normalize_) continue;
      // Normalising undoes the gradient's part along the row.
      const T scale1 = inverse_norms_(0, i), scale2 = inverse_norms_(1, i);
      const T along1 = sum_lanes(products1) * scale1, along2 = sum_lanes(products2) * scale2;
      along_row<T>(d, [&](Index j, auto get, auto put) {
        const Vec<T> x = get(first + j) - along1 * (get(row1 + j) * scale1);
        const Vec<T> y = get(second + j) - along2 * (get(row2 + j) * scale2);
        put(first + j, x * scale1);
        put(second + j, y * scale2);
      });
    }
  });
}

template class ScatterFactors<float>;
template class ScatterFactors<double>;

}  // namespace fcl::cpu
