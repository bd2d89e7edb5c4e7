// Householder reduction to tridiagonal form.
//
// It works from the last row up. Whitening leaves its largest entries there, and starting among
// them keeps more digits of the small eigenvalues.
#pragma once

#include "cuda/block/layout.cuh"

namespace fcl::cuda {

// A step has a short serial part, done by one warp in registers, and one pass over the matrix,
// which applies the previous reflector while it multiplies by the new one: two barriers in all.
template <typename T>
struct Reduction {
  static constexpr int kLaneQuads = kMaxOrder / (4 * kWarp);

  Matrix<T> a;
  Matrix<T> partial;  // Row g is what thread group g has summed of A v.
  int groups;
  T *v, *w;  // The update A -= v w^T + w v^T is still owed.
  T* next;   // The reflector that clears the current row.

  template <typename Body>
  static FCL_DEVICE void for_each_lane_quad(int end, Body body) {
    unrolled<kLaneQuads>([&](int q) {
      const int j = 4 * (lane() + q * kWarp);
      if (j < end) body(q, j);
    });
  }

  // Completes w, and returns row k as the owed update will leave it. v ends with a one at k.
  FCL_DEVICE void updated_row(int k, T tau, Quad<T> (&row)[kLaneQuads]) const {
    Quad<T> p[kLaneQuads] = {}, u[kLaneQuads] = {};
    T dot = 0, last = 0;
    for_each_lane_quad(k + 1, [&](int q, int j) {
      const int filled = tau == 0 ? 0 : least(groups, k / 4 + 1);
#pragma unroll 8
      for (int g = 0; g < filled; ++g) {
        const Quad<T> part = load_quad(partial[g] + j);
        unrolled<4>([&](int c) { p[q][c] += part[c]; });
      }
      u[q] = load_quad(v + j);
      row[q] = load_quad(a[k] + j);
      unrolled<4>([&](int c) {
        p[q][c] = j + c <= k ? tau * p[q][c] : T(0);
        dot += p[q][c] * u[q][c];
        last = j + c == k ? p[q][c] : last;
      });
    });
    last = __shfl_sync(kWholeWarp, last, k / 4 % kWarp);
    const T half = tau / 2 * team_sum(dot, kWarp);
    last -= half;
    for_each_lane_quad(k + 1, [&](int q, int j) {
      unrolled<4>([&](int c) {
        p[q][c] -= half * u[q][c];
        row[q][c] -= p[q][c] + last * u[q][c];
      });
      store_quad(w + j, p[q]);
    });
  }

  // Makes the reflector that clears row k left of k - 1, and returns its tau.
  FCL_DEVICE T reflect(const Block<T>& block, int k, const Quad<T> (&row)[kLaneQuads],
                       T* kept) const {
    T tail = 0, lead = 0;
    for_each_lane_quad(k + 1, [&](int q, int j) {
      unrolled<4>([&](int c) {
        tail += j + c < k - 1 ? row[q][c] * row[q][c] : T(0);
        lead = j + c == k - 1 ? row[q][c] : lead;
        if (j + c == k) block.values()[k] = row[q][c];
      });
    });
    if (k == 0) return 0;
    lead = __shfl_sync(kWholeWarp, lead, (k - 1) / 4 % kWarp);
    tail = team_sum(tail, kWarp);

    // The matrix has norm about one, so a tail whose square is near underflow is nothing.
    const bool clear = tail < Limits<T>::kMin / Limits<T>::kEpsilon;
    const T beta = clear ? lead : -copysign(sqrt(lead * lead + tail), lead);
    const T tau = clear ? T(0) : quick_divide(beta - lead, beta);
    const T scale = clear ? T(0) : quick_divide(T(1), lead - beta);
    for_each_lane_quad(block.size, [&](int q, int j) {
      Quad<T> entries;
      unrolled<4>(
          [&](int c) { entries[c] = j + c < k - 1 ? row[q][c] * scale : T(j + c == k - 1); });
      store_quad(next + j, entries);
      store_quad(kept + j, entries);
    });
    if (lane() == 0) {
      block.off_diagonal()[k - 1] = beta;
      block.taus()[k] = tau;
    }
    return tau;
  }

  // A thread keeps to four columns and, as A is symmetric, sums A v down them with no shuffle.
  FCL_DEVICE void update_and_multiply(int k, int group, int j) const {
    if (group >= groups || 4 * group >= k || j >= k) return;
    const Quad<T> v_across = load_quad(v + j), w_across = load_quad(w + j);
    Quad<T> sum{};
    for (int i = 4 * group; i < k; i += 4 * groups) {
      const Quad<T> v_down = load_quad(v + i), w_down = load_quad(w + i),
                    next_down = load_quad(next + i);
      Tile<T> tile = a.tile(i, j);
      for_each_entry([&](int r, int c) {
        tile[r][c] = tile[r][c] - v_down[r] * w_across[c] - w_down[r] * v_across[c];
        sum[c] += tile[r][c] * next_down[r];
      });
      a.store(i, j, tile);
    }
    store_quad(partial[group] + j, sum);
  }
};

// Destroys A, whose entries are at most about one. Leaves the tridiagonal in block.values() and
// block.off_diagonal(), and the reflectors in block.taus() and rows 1 to order - 1 of `reflectors`.
template <typename T>
FCL_DEVICE void tridiagonalize(const Block<T>& block, Matrix<T> a, Matrix<T> reflectors) {
  const int quads = block.size / 4, group = thread() / quads, column = 4 * (thread() % quads);
  Reduction<T> state{a,
                     {block.temporary(3), block.size},
                     threads() / quads,
                     block.temporary(0),
                     block.temporary(1),
                     block.temporary(2)};
  if (thread() < block.size) state.v[thread()] = 0;
  __syncthreads();

  T tau = 0;
  for (int k = block.order - 1; k >= 0; --k) {
    if (warp() == 0) {
      Quad<T> row[Reduction<T>::kLaneQuads] = {};
      state.updated_row(k, tau, row);
      tau = state.reflect(block, k, row, reflectors[k]);
    }
    __syncthreads();
    state.update_and_multiply(k, group, column);
    __syncthreads();
    T* const spent = state.v;
    state.v = state.next;
    state.next = spent;
  }
}

}  // namespace fcl::cuda
