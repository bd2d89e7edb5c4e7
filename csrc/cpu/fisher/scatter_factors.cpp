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
T inverse_norm(const T* row, Index size) {
  using Limits = std::numeric_limits<T>;
  const T squares = dot(row, row, size);
  if (squares > Limits::min() / kEpsilon<T> && squares <= Limits::max()) {
    return 1 / std::sqrt(squares);
  }
  T peak = 0, scaled_squares = 0;
  for (Index j = 0; j < size; ++j) peak = std::max(peak, std::abs(row[j]));
  if (peak == 0) return 0;
  for (Index j = 0; j < size; ++j) scaled_squares += (row[j] / peak) * (row[j] / peak);
  return 1 / std::sqrt(scaled_squares) / peak;
}

// Removes the gradient's part along the row, which normalising undoes.
template <class T>
void normalize_backward(T* __restrict gradient, const T* __restrict row, T inverse, Index size) {
  const T along = dot(gradient, row, size) * inverse;
  for (Index j = 0; j < size; ++j)
    gradient[j] = (gradient[j] - along * (row[j] * inverse)) * inverse;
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
      inverse_norms_(2 * z1.rows) {
  constexpr int L = kLanes<T>;
  const Index n = z1.rows, d = z1.cols;
  const T weight = static_cast<T>(1 / std::sqrt(2.0 * n));
  const auto scale_of = [&](const T* row) { return normalize ? inverse_norm(row, d) : T{1}; };

  // Measuring from the first row keeps a large mean from swallowing the spread.
  Matrix<T> origins(2, d), sums(ceil_div(n, kBlockRows), d);
  scaled_copy(origins.row(0), scale_of(z1.row(0)), z1.row(0), d);
  scaled_copy(origins.row(1), scale_of(z2.row(0)), z2.row(0), d);
  for_row_blocks(n, d, [&](Index block, Index begin, Index end) {
    // Loops of their own let the norms' latencies overlap, and keep the products from fusing with
    // the subtraction below, after which equal rows would no longer cancel exactly.
    for (Index i = begin; i < end; ++i) {
      inverse_norms_[2 * i] = scale_of(z1.row(i));
      inverse_norms_[2 * i + 1] = scale_of(z2.row(i));
    }
    T* sum = sums.row(block);
    std::fill_n(sum, d, T{0});
    const T *origin1 = origins.row(0), *origin2 = origins.row(1);
    for (Index i = begin; i < end; ++i) {
      T *w = within_.row(i), *b = between_.row(i);
      scaled_copy(w, inverse_norms_[2 * i], z1.row(i), d);
      scaled_copy(b, inverse_norms_[2 * i + 1], z2.row(i), d);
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
    for (Index i = begin; i < end; ++i)
      add_scaled(sums.row(block), T{1}, gradients.second.row(i), d);
  });
  T* mean_part = total(sums);
  scaled_copy(gradients.second.row(n - 1), -share, mean_part, d);
  scale(mean_part, (1 - share) / n, d);

  for_row_blocks(n, d, [&](Index, Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      T* __restrict first = gradients.first.row(i);
      T* __restrict second = gradients.second.row(i);
      for (Index j = 0; j < d; ++j) {
        const T apart = first[j], together = second[j] - mean_part[j];
        first[j] = (together + apart) * weight;
        second[j] = (together - apart) * weight;
      }
      if (!normalize_) continue;
      normalize_backward(first, z1_.row(i), inverse_norms_[2 * i], d);
      normalize_backward(second, z2_.row(i), inverse_norms_[2 * i + 1], d);
    }
  });
}

template class ScatterFactors<float>;
template class ScatterFactors<double>;

}  // namespace fcl::cpu
