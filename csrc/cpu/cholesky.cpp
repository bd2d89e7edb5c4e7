#include "cpu/cholesky.h"

#include "cpu/gemm_kernel.h"

namespace fcl::cpu {
namespace {

constexpr Index kBlockRows = 2 * kTileRows;
// Large matrices go in bands of blocks, so that the rows above are read once for a whole band.
constexpr Index kBandRows = 192;

// Row `top + count` of m, less a combination of the `count` rows above it, times `factor`.
template <class T>
void eliminate(View<T> m, Index top, Index count, const T* weights, T factor, Index from,
               Index to) {
  T* target = m.row(top + count);
  const T* above = m.row(top);
  for (Index j = from; j < to; j += kLanes<T>) {
    Vec<T> sum = load(target + j);
    for (Index p = 0; p < count; ++p) sum -= weights[p] * load(above + p * m.row_stride + j);
    store(target + j, sum * factor);
  }
}

template <class T>
T inflation_of(const Matrix<T>& inverse_factor, const T* diagonal) {
  constexpr int L = kLanes<T>;
  T largest = 0;
  for (Index j = 0; j < inverse_factor.cols; j += L) {
    Vec<T> squares{};
    for (Index i = j; i < inverse_factor.rows; ++i) {
      const Vec<T> entries = load(inverse_factor.row(i) + j);
      squares += entries * entries;
    }
    for (Index lane = 0; lane < std::min<Index>(L, inverse_factor.cols - j); ++lane) {
      const T inflation = squares[lane] * diagonal[j + lane];
      if (std::isnan(inflation)) return inflation;
      largest = std::max(largest, inflation);
    }
  }
  return largest;
}

}  // namespace

// Row operations turn [A | I] into [L^T | L^-1], a block of rows at a time.
template <class T>
std::optional<InverseFactor<T>> factor_in_place(Matrix<T>& a, double ridge) {
  constexpr int L = kLanes<T>;
  const Index n = a.rows;
  Matrix<T> inverse(n, n);
  std::fill_n(inverse.data, n * inverse.row_stride, T{0});
  Scratch<T> diagonal(n), pivots(n);
  for (Index i = 0; i < n; ++i) diagonal[i] = a(i, i) + static_cast<T>(ridge);

  // Takes rows `from` to `top` out of the `rows` rows after them.
  const auto update = [&](Index from, Index top, Index rows) {
    if (from == top) return;
    // Whole vectors are faster, and what they add left of a's diagonal is never read.
    const Index left = top / L * L, right = a.padded_cols() - left, depth = top - from;
    const Input<T> weights = a.block(from, top, depth, rows).transposed();
    const Product subtract = Product{}.times(-1).added();
    gemm<T>(a.block(top, left, rows, right), weights, a.block(from, left, depth, right), subtract);
    gemm<T>(inverse.block(top, 0, rows, from), weights, inverse.block(from, 0, depth, from),
            subtract);
    const Index width = round_up(depth, L);
    gemm<T>(inverse.block(top, from, rows, width), weights, inverse.block(from, from, depth, width),
            subtract.right(Shape::kLower));
  };

  for (Index top = 0; top < n; top += kBlockRows) {
    const Index rows = std::min(kBlockRows, n - top), band = top / kBandRows * kBandRows;
    if (top == band) update(0, band, std::min(kBandRows, n - band));
    update(band, top, rows);
    for (Index i = top; i < top + rows; ++i) {
      T weights[kBlockRows], pivot = a(i, i);
      for (Index p = top; p < i; ++p) {
        weights[p - top] = a(p, i);
        pivot -= a(p, i) * a(p, i);
      }
      pivots[i] = pivot;
      pivot += static_cast<T>(ridge);
      if (!(pivot > 0 && pivot <= std::numeric_limits<T>::max())) return std::nullopt;
      const T reciprocal = 1 / std::sqrt(pivot);
      eliminate<T>(a, top, i - top, weights, reciprocal, i / L * L, n);
      eliminate<T>(inverse, top, i - top, weights, reciprocal, 0, i);
      inverse(i, i) = reciprocal;
    }
  }
  const T inflation = inflation_of(inverse, diagonal.data());
  if (!(inflation <= kMostInflation<T>)) return std::nullopt;
  return InverseFactor<T>{std::move(inverse), inflation, std::move(pivots)};
}

template <class T>
bool is_definite(Input<T> b, double ridge, double rounding, double inflation) {
  // Scaled to a diagonal of ones, it has no eigenvalue below 1 / (order * inflation).
  if (b.rows * inflation * rounding <= 1) return true;
  T largest = 0;
  for (Index i = 0; i < b.rows; ++i) largest = std::max(largest, b(i, i));
  if (ridge > 2 * rounding * largest) return true;
  Matrix<T> less = copy_of<T>(b);
  mirror_lower<T>(less);
  for (Index i = 0; i < b.rows; ++i) less(i, i) *= static_cast<T>(1 - rounding);
  return factor(std::move(less), ridge).has_value();
}

template bool is_definite<float>(Input<float>, double, double, double);
template bool is_definite<double>(Input<double>, double, double, double);
template std::optional<InverseFactor<float>> factor_in_place(Matrix<float>&, double);
template std::optional<InverseFactor<double>> factor_in_place(Matrix<double>&, double);

}  // namespace fcl::cpu
