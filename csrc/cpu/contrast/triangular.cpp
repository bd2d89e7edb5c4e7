#include "cpu/contrast/triangular.h"

#include "cpu/gemm.h"

namespace fcl::cpu {
namespace {

// Multiples of the product's tile height; the second also of any vector's length.
constexpr Index kLeafRows = 12, kAlignedRows = 48;

template <class T>
bool eliminate_leaf(View<T> a, Index top, Index bottom) {
  constexpr int L = kLanes<T>;
  for (Index i = bottom - 1; i >= top; --i) {
    T weights[kLeafRows], pivot = a(i, i);
    const Index count = bottom - 1 - i;
    for (Index p = 0; p < count; ++p) {
      weights[p] = a(i + 1 + p, i);
      pivot -= weights[p] * weights[p];
    }
    if (!(pivot > 0)) return false;
    const T root = std::sqrt(pivot), reciprocal = 1 / root;
    const auto reduce = [&](Index j, auto vectors) {
      Vec<T> sums[vectors];
      for (int v = 0; v < vectors; ++v) sums[v] = load(a.row(i) + j + v * L);
      for (Index p = 0; p < count; ++p) {
        for (int v = 0; v < vectors; ++v)
          sums[v] -= weights[p] * load(a.row(i + 1 + p) + j + v * L);
      }
      for (int v = 0; v < vectors; ++v) store(a.row(i) + j + v * L, sums[v] * reciprocal);
    };
    Index j = 0;
    for (; j + 8 * L <= i; j += 8 * L) reduce(j, std::integral_constant<int, 8>{});
    for (; j < i; j += L) reduce(j, std::integral_constant<int, 1>{});
    a(i, i) = root;
  }
  return true;
}

// Finishes rows [top, bottom), from which those below have been eliminated. Going up from the last
// row makes every step a combination of rows that start on a cache line.
template <class T>
bool eliminate(View<T> a, Index top, Index bottom) {
  if (bottom - top <= kLeafRows) return eliminate_leaf(a, top, bottom);
  const Index step = bottom - top > kAlignedRows ? kAlignedRows : kLeafRows;
  const Index height = round_up((bottom - top) / 2, step), middle = top + height;
  if (!eliminate(a, middle, bottom)) return false;

  const Input<T> weights = a.block(middle, top, bottom - middle, height).transposed();
  const auto update = [&](Index left, Index width, Product how) {
    const Input<T> finished = a.block(middle, left, bottom - middle, width);
    gemm<T>(a.block(top, left, height, width), weights, finished, how.times(-1).added());
  };
  if (step == kLeafRows) {
    update(0, round_up(middle, kLanes<T>), {});
  } else {
    update(0, top, {});
    update(top, height, Product{}.lower());
  }
  return eliminate(a, top, middle);
}

// Rows are taken this many at a time, to share the loads and stores of the vector.
template <class T>
constexpr Index kBand = std::max(8, kLanes<T>);

// The two functions below take the rectangle to the left of a band's diagonal block.

// products = band x
template <class T>
void multiply_band(T* products, Input<T> band, const T* x) {
  if (band.rows < kBand<T>) {
    for (Index r = 0; r < band.rows; ++r) products[r] = dot(band.row(r), x, band.cols);
    return;
  }
  Vec<T> sums[kBand<T>] = {};
  for (Index j = 0; j < band.cols; j += kLanes<T>) {
    for (Index r = 0; r < kBand<T>; ++r) sums[r] += load(band.row(r) + j) * load(x + j);
  }
  for (Index r = 0; r < kBand<T>; ++r) products[r] = sum_lanes(sums[r]);
}

// y += band^T weights
template <class T>
void add_band(T* __restrict y, Input<T> band, const T* weights) {
  if (band.rows < kBand<T>) {
    for (Index r = 0; r < band.rows; ++r) add_scaled(y, weights[r], band.row(r), band.cols);
    return;
  }
  for (Index j = 0; j < band.cols; j += kLanes<T>) {
    Vec<T> sums[2] = {load(y + j), {}};
    for (Index r = 0; r < kBand<T>; ++r) sums[r % 2] += weights[r] * load(band.row(r) + j);
    store(y + j, sums[0] + sums[1]);
  }
}

}  // namespace

template <class T>
bool factor_in_place(Matrix<T>& matrix) {
  // Whole tiles reach past the diagonal, where stale bits could be slow subnormal numbers.
  for (Index i = 0; i < matrix.rows; ++i) {
    std::fill_n(&matrix(i, i) + 1, std::min(kAlignedRows, matrix.cols - 1 - i), T{0});
  }
  return eliminate<T>(matrix, 0, matrix.rows);
}

template <class T>
void solve_factored(Input<T> factor, T* x) {
  const Index n = factor.rows;
  T band[kBand<T>];
  for (Index top = (n - 1) / kBand<T> * kBand<T>; top >= 0; top -= kBand<T>) {
    const Index rows = std::min(kBand<T>, n - top);
    for (Index i = top + rows - 1; i >= top; --i) {
      T sum = x[i];
      for (Index p = top + rows - 1; p > i; --p) sum -= factor.row(p)[i] * x[p];
      x[i] = sum * (1 / factor.row(i)[i]);  // The division need not wait for the sum.
      band[i - top] = -x[i];
    }
    add_band<T>(x, factor.block(top, 0, rows, top), band);
  }
  for (Index top = 0; top < n; top += kBand<T>) {
    const Index rows = std::min(kBand<T>, n - top);
    multiply_band<T>(band, factor.block(top, 0, rows, top), x);
    for (Index i = top; i < top + rows; ++i) {
      T sum = x[i] - band[i - top];
      for (Index p = top; p < i; ++p) sum -= factor.row(i)[p] * x[p];
      x[i] = sum * (1 / factor.row(i)[i]);
    }
  }
}

template <class T>
void add_symmetric_product(T* y, T weight, Input<T> lower, const T* x) {
  T products[kBand<T>], weights[kBand<T>];
  for (Index top = 0; top < lower.rows; top += kBand<T>) {
    const Index rows = std::min(kBand<T>, lower.rows - top);
    multiply_band<T>(products, lower.block(top, 0, rows, top), x);
    for (Index i = top; i < top + rows; ++i) {
      T sum = products[i - top];
      for (Index p = top; p < top + rows; ++p) sum += lower(std::max(i, p), std::min(i, p)) * x[p];
      y[i] += weight * sum;
      weights[i - top] = weight * x[i];
    }
    add_band<T>(y, lower.block(top, 0, rows, top), weights);
  }
}

#define FCL_INSTANTIATE(T)                       \
  template bool factor_in_place<T>(Matrix<T>&);  \
  template void solve_factored<T>(Input<T>, T*); \
  template void add_symmetric_product<T>(T*, T, Input<T>, const T*);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
