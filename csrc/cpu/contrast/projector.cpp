#include "cpu/contrast/projector.h"

#include "cpu/contrast/centre.h"
#include "cpu/gemm.h"

namespace fcl::cpu {
namespace {

// The default 40 axes are five vectors of AVX2.
constexpr int kStripVectors = 5;
// Up to here a strip of the weights stays in L1, and the rows can stream past it uncopied.
constexpr Index kMostStreamedCols = 4096 / kVectorBytes;

// GCC would load the value again for each use, and loads are what limits the tile.
template <class V>
inline V in_register(V value) {
#ifdef __AVX2__
  asm("" : "+v"(value));
#endif
  return value;
}

// Projects rows from `top` on, Rows at a time while that many are left; returns where it stopped.
template <class T, int Rows, int Vectors>
Index project_tiles(View<T> out, Input<T> rows, Index top, const T* origin, Input<T> weights) {
  constexpr int L = kLanes<T>;
  const Index count = rows.rows, d = rows.cols, stride = rows.row_stride;
  const Index out_stride = out.row_stride, weight_stride = weights.row_stride;
  for (; top + Rows <= count; top += Rows) {
    const T *x = rows.row(top), *w = weights.data;
    Vec<T> sums[Rows][Vectors], centred[Rows];
#pragma GCC unroll 10
    for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = Vec<T>{};
    for (Index k = 0; k < d; ++k, w += weight_stride) {
      const Vec<T> centre = in_register(broadcast(origin[k]));
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) centred[r] = broadcast(x[r * stride + k]) - centre;
#pragma GCC unroll 5
      for (int v = 0; v < Vectors; ++v) {
        const Vec<T> weight = in_register(load(w + v * L));
#pragma GCC unroll 4
        for (int r = 0; r < Rows; ++r) sums[r][v] += centred[r] * weight;
      }
    }
    T* target = out.row(top);
#pragma GCC unroll 10
    for (int i = 0; i < Rows * Vectors; ++i) {
      store(target + i / Vectors * out_stride + i % Vectors * L, sums[i / Vectors][i % Vectors]);
    }
  }
  return top;
}

template <class T, int Vectors>
void project_strip(View<T> out, Input<T> rows, const T* origin, Input<T> weights) {
  const Index top =
      project_tiles<T, std::min(4, 10 / Vectors), Vectors>(out, rows, 0, origin, weights);
  project_tiles<T, 1, Vectors>(out, rows, top, origin, weights);
}

template <class T>
constexpr void (*kStripKernels[kStripVectors])(View<T>, Input<T>, const T*, Input<T>) = {
    project_strip<T, 1>, project_strip<T, 2>, project_strip<T, 3>, project_strip<T, 4>,
    project_strip<T, 5>};

}  // namespace

template <class T>
Projector<T>::Projector(const Axes<T>& axes) : origin_(axes.origin) {
  if (axes.weights.data) weights_ = copy_of<T>(axes.weights.transposed());
}

template <class T>
Input<T> Projector<T>::project(View<T> out, Input<T> rows) const {
  const Index d = weights_.rows;
  if (d == 0) {
    if (rows.cols == out.cols) return rows;
    convert(out.block(0, 0, rows.rows, rows.cols), rows);
  } else if (d > kMostStreamedCols) {
    const Matrix<T> centred(rows.rows, d);
    for (Index r = 0; r < rows.rows; ++r) centre_row(centred.row(r), rows.row(r), origin_, d);
    gemm<T>(out, centred, weights_.block(0, 0, d, out.cols));
  } else {
    for (Index j = 0; j < out.cols; j += kStripVectors * kLanes<T>) {
      const Index cols = std::min<Index>(kStripVectors * kLanes<T>, out.cols - j);
      kStripKernels<T>[cols / kLanes<T> - 1](out.block(0, j, rows.rows, cols), rows, origin_,
                                             weights_.block(0, j, d, cols));
    }
  }
  return out;
}

template class Projector<float>;
template class Projector<double>;

}  // namespace fcl::cpu
