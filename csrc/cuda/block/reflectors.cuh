// The way back from the tridiagonal form, for eigenvectors.
#pragma once

#include "cuda/block/layout.cuh"

namespace fcl::cuda {

// A row in the registers of a team. Four lanes share each 128 entries, a quad to each in turn.
template <typename T>
struct SpreadRow {
  static constexpr int kQuads = 8;

  int team, start;
  Quad<T> quads[kQuads];

  FCL_DEVICE int column(int q) const { return start + 16 * q; }

  FCL_DEVICE Quad<T> load(const T* row, int q, int end) const {
    return 16 * q < end - start ? load_quad(row + start + 16 * q) : Quad<T>{};
  }

  // Applies reflectors from k on, as long as they lie within a lane's first kUsed quads.
  template <int kUsed>
  FCL_DEVICE void reflect(const Block<T>& block, Matrix<T> reflectors, int& k) {
    const int end = kUsed == kQuads ? block.order : least(block.order, 16 * kUsed + 1);
#pragma unroll 1
    for (; k < end; ++k) {
      Quad<T> dots{};
      unrolled<kUsed>([&](int q) {
        const Quad<T> v = load(reflectors[k], q, k);
        unrolled<4>([&](int c) { dots[c] += v[c] * quads[q][c]; });
      });
      const T step = block.taus()[k] * team_sum((dots[0] + dots[1]) + (dots[2] + dots[3]), team);
      unrolled<kUsed>([&](int q) {
        const Quad<T> v = load(reflectors[k], q, k);
        unrolled<4>([&](int c) { quads[q][c] -= step * v[c]; });
      });
    }
  }
};

// Turns rows first to last - 1 from eigenvectors of the tridiagonal into those of the matrix. Each
// stays in registers through all the reflectors, so there is no barrier between them.
template <typename T>
FCL_DEVICE void apply_reflectors(const Block<T>& block, Matrix<T> reflectors, Matrix<T> vectors,
                                 int first, int last) {
  constexpr int kQuads = SpreadRow<T>::kQuads;
  static_assert(kMaxOrder <= 2 * 16 * kQuads);
  const int team = block.size <= 16 * kQuads ? 4 : 8;
  SpreadRow<T> row{team, 4 * (lane() % 4) + 16 * kQuads * (lane() % team / 4), {}};
  for (int base = first + warp() * kWarp / team; base < last; base += threads() / team) {
    const int i = base + lane() / team, end = i < last ? block.size : 0;
    unrolled<kQuads>([&](int q) { row.quads[q] = row.load(vectors[i], q, end); });
    int k = 2;
    row.template reflect<kQuads / 4>(block, reflectors, k);
    row.template reflect<kQuads / 2>(block, reflectors, k);
    row.template reflect<kQuads>(block, reflectors, k);
    unrolled<kQuads>([&](int q) {
      if (row.column(q) < end) store_quad(vectors[i] + row.column(q), row.quads[q]);
    });
  }
  __syncthreads();
}

}  // namespace fcl::cuda
