#include "cpu/gemm_kernel.h"

#include <array>
#include <cstdint>

namespace fcl::cpu {
namespace {

// A panel of b stays in L1 while a block of a streams from L2.
constexpr Index kDepthBlock = kVectorBytes == 64 ? 192 : 256;
template <class T>
constexpr Index kRowBlock = kTileRows * (kVectorBytes == 64 ? 192 : 128) / sizeof(T);

// One panel of b against a run of a's rows.
template <class T>
struct Panel {
  const T* b;
  Index b_stride, a_row_stride, a_col_stride, c_stride, cols;
  T alpha;
  bool accumulate, fetches;
};

template <class T, int Rows, int Vectors>
void multiply_tile(const Panel<T>& panel, T* c, const T* a, Index begin, Index end) {
  constexpr int L = kLanes<T>;
  const Index row_stride = panel.a_row_stride, col_stride = panel.a_col_stride;
  const Index b_stride = panel.b_stride;
  const T* b = panel.b + begin * b_stride;
  a += begin * col_stride;
  // A large result is far from the cache, and the sums take long enough to fetch it.
  if (panel.fetches) {
#pragma GCC unroll 16
    for (int i = 0; i < Rows * Vectors; ++i) {
      __builtin_prefetch(c + i / Vectors * panel.c_stride + i % Vectors * L, 1);
    }
  }
  Vec<T> sums[Rows][Vectors];
#pragma GCC unroll 16
  for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = Vec<T>{};
  for (Index k = begin; k < end; ++k, a += col_stride, b += b_stride) {
    const Vec<T> left = load(b), right = load(b + (Vectors - 1) * L);
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const Vec<T> factor = broadcast(a[i * row_stride]);
      sums[i][0] += factor * left;
      if constexpr (Vectors == 2) sums[i][1] += factor * right;
    }
  }

  const Index c_stride = panel.c_stride, cols = panel.cols;
  const T alpha = panel.alpha;
  const bool accumulate = panel.accumulate;
  if (cols == Vectors * L) {
#pragma GCC unroll 16
    for (int i = 0; i < Rows * Vectors; ++i) {
      T* target = c + i / Vectors * c_stride + i % Vectors * L;
      store(target,
            alpha * sums[i / Vectors][i % Vectors] + (accumulate ? load(target) : Vec<T>{}));
    }
    return;
  }
  T tile[Rows][Vectors * L];
#pragma GCC unroll 16
  for (int i = 0; i < Rows * Vectors; ++i) {
    store(&tile[i / Vectors][i % Vectors * L], sums[i / Vectors][i % Vectors]);
  }
#pragma GCC unroll 1
  for (int i = 0; i < Rows; ++i, c += c_stride) {
    for (Index j = 0; j < cols; ++j) c[j] = alpha * tile[i][j] + (accumulate ? c[j] : T{0});
  }
}

template <class T, int Vectors, int... Rows>
constexpr auto tile_kernels(std::integer_sequence<int, Rows...>) {
  return std::array{multiply_tile<T, Rows + 1, Vectors>...};
}

template <class T, int Vectors>
constexpr auto kTileKernels =
    tile_kernels<T, Vectors>(std::make_integer_sequence<int, kTileRows>{});

// The first rows of a panel on the diagonal, whose second vector lies wholly above it.
template <class T>
constexpr int kCornerRows = std::min(kLanes<T>, 8);

template <class T>
void multiply_corner(const Panel<T>& panel, T* c, const T* a, Index begin, Index end) {
  Panel<T> left = panel;
  left.cols = kLanes<T>;
  multiply_tile<T, kCornerRows<T>, 1>(left, c, a, begin, end);
}

// Fewer than four rows wait for their own sums, so the last two tiles share what is left.
constexpr Index tile_height(Index rows_left, bool packed) {
  if (rows_left <= kTileRows) return rows_left;
  return packed ? kTileRows : std::min<Index>(kTileRows, rows_left - 4);
}

template <class T>
void pack_panel(T* packed, Input<T> b) {
  constexpr Index N = kPanelCols<T>;
  if (b.cols == N && b.col_stride == 1) {
    for (Index k = 0; k < b.rows; ++k) std::memcpy(packed + k * N, b.row(k), N * sizeof(T));
    return;
  }
  if (b.cols < N) std::fill_n(packed, b.rows * N, T{0});
  copy<T>({packed, b.rows, b.cols, N, 1}, b);
}

// Whether a panel sits as well in the cache where it is, or is read too seldom to repay a copy.
template <class T>
bool usable_in_place(Input<T> b, Index rows) {
  if (b.col_stride != 1 || b.cols % kLanes<T> != 0) return false;
  const std::size_t stride = b.row_stride * sizeof(T);
  const bool aligned = (reinterpret_cast<std::uintptr_t>(b.data) | stride) % kVectorBytes == 0;
  return rows <= 2 * kTileRows || (aligned && stride <= 1024 && stride % (4 * kCacheLine) != 0);
}

// Stores each tile's rows interleaved, where reading them in place would touch a page a step.
template <class T>
void pack_tiles(T* packed, Input<T> a) {
  // Tiles lie a power of two apart, so writing a step to each in turn would thrash the cache.
  constexpr Index kSteps = 8;
  for (Index first = 0; first < a.cols; first += kSteps) {
    const Index last = std::min(first + kSteps, a.cols), ahead = std::min(last + kSteps, a.cols);
    for (Index i = 0; i < a.rows; i += kTileRows) {
      for (Index k = last; k < ahead; ++k) __builtin_prefetch(&a(i, k), 0, 2);
      for (Index k = first; k < last; ++k) {
        T* target = packed + i * a.cols + k * kTileRows;
        if (i + kTileRows <= a.rows && a.row_stride == 1) {
          std::memcpy(target, &a(i, k), kTileRows * sizeof(T));
        } else {
          for (Index r = i; r < std::min(i + kTileRows, a.rows); ++r) target[r - i] = a(r, k);
        }
      }
    }
  }
}

}  // namespace

template <class T>
void multiply_share(View<T> c, Input<T> a, Input<T> b, Product how, Share share) {
  constexpr Index N = kPanelCols<T>;
  alignas(kCacheLine) T packed_b[kDepthBlock * N];
  const bool pack_a = a.col_stride * sizeof(T) > 1024 && c.cols > 4 * N;
  const bool b_is_far = b.col_stride == 1 && b.rows * b.cols * sizeof(T) > 1 << 20;
  const Scratch<T> packed_a = pack_a ? Scratch<T>(kRowBlock<T> * kDepthBlock) : Scratch<T>();

  for (Index top = share.top; top < share.bottom; top += kRowBlock<T>) {
    const Index bottom = std::min(top + kRowBlock<T>, share.bottom);
    for (Index k = 0; k < a.cols; k += kDepthBlock) {
      const Index depth = std::min(kDepthBlock, a.cols - k);
      if (pack_a) pack_tiles<T>(packed_a.data(), a.block(top, k, bottom - top, depth));
      for (Index j = 0; j < (how.lower_only ? std::min(bottom, c.cols) : c.cols); j += N) {
        if (!share.has_panel(j / N)) continue;
        const Index cols = std::min(N, c.cols - j);
        const Index begin = how.b == Shape::kLower ? std::clamp<Index>(j - k, 0, depth) : 0;
        const Index end =
            how.b == Shape::kUpper ? std::clamp<Index>(j + cols - k, 0, depth) : depth;
        const Input<T> source = b.block(k, j, depth, cols);
        Panel<T> panel{source.data,
                       source.row_stride,
                       pack_a ? 1 : a.row_stride,
                       pack_a ? kTileRows : a.col_stride,
                       c.row_stride,
                       cols,
                       static_cast<T>(how.alpha),
                       how.accumulate || k > 0,
                       c.rows * c.cols > 1 << 16};
        if (!usable_in_place<T>(source, bottom - top)) {
          pack_panel<T>(packed_b + begin * N, source.block(begin, 0, end - begin, cols));
          panel.b = packed_b;
          panel.b_stride = N;
        }

        const auto& kernels = cols > kLanes<T> ? kTileKernels<T, 2> : kTileKernels<T, 1>;
        const Index above = how.lower_only ? std::max<Index>(j - top, 0) : 0;
        const Index first = top + (pack_a ? above / kTileRows * kTileRows : above);
        // While this panel is at work, the rows of the next come in from memory, a few a tile.
        const Index upcoming = j + share.parts * N;
        Index fetched = b_is_far && upcoming + N <= c.cols ? begin : end;
        for (Index i = first, rows; i < bottom; i += rows) {
          for (const Index last = std::min(end, fetched + kTileRows); fetched < last; ++fetched) {
            __builtin_prefetch(b.row(k + fetched) + upcoming, 0, 2);
            __builtin_prefetch(b.row(k + fetched) + upcoming + N - 1, 0, 2);
          }
          const bool corner = how.lower_only && !pack_a && i == j && cols > kLanes<T> &&
                              i + kCornerRows<T> <= bottom;
          rows = corner ? kCornerRows<T> : tile_height(bottom - i, pack_a);
          const Index from = how.a == Shape::kUpper ? std::clamp(i - k, begin, end) : begin;
          const Index to = how.a == Shape::kLower ? std::clamp(i + rows - k, begin, end) : end;
          if (from >= to && panel.accumulate) continue;
          const T* tile = pack_a ? packed_a.data() + (i - top) * depth : &a(i, k);
          (corner ? multiply_corner<T> : kernels[rows - 1])(panel, &c(i, j), tile, from, to);
        }
      }
    }
  }
}

template void multiply_share<float>(View<float>, Input<float>, Input<float>, Product, Share);
template void multiply_share<double>(View<double>, Input<double>, Input<double>, Product, Share);

}  // namespace fcl::cpu
