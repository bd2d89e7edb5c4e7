// Vectors as wide as the instruction set that this copy of the library is compiled for.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "cpu/threads.h"

namespace fcl::cpu {

#if defined(FCL_VECTOR_BYTES)  // Lets any machine test the code of any width.
inline constexpr int kVectorBytes = FCL_VECTOR_BYTES;
#elif defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

#if defined(__aarch64__)
inline constexpr int kVectorRegisters = 32;
#else
inline constexpr int kVectorRegisters = kVectorBytes == 64 ? 32 : 16;
#endif

template <class T, int Bytes = kVectorBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Bytes)));
  typedef T Unaligned __attribute__((vector_size(Bytes), aligned(alignof(T))));
};

template <class T>
using Vec = typename VectorOf<T>::Type;

// What comparing two Vec<T> gives: integer lanes of 0 or -1.
template <class T>
using Mask = decltype(Vec<T>{} < Vec<T>{});

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

constexpr Index ceil_div(Index size, Index step) {
  return (size + step - 1) / step;
}

constexpr Index round_up(Index size, Index step) {
  return ceil_div(size, step) * step;
}

template <class T>
inline Vec<T> broadcast(T value) {
  return value - Vec<T>{};  // Unlike x + 0, x - 0 is x for every x, so this is no arithmetic.
}

template <class T>
inline Vec<T> load(const T* source) {
  return *reinterpret_cast<const typename VectorOf<T>::Unaligned*>(source);
}

template <class T>
inline void store(T* target, Vec<T> value) {
  *reinterpret_cast<typename VectorOf<T>::Unaligned*>(target) = value;
}

// 0, 1, 2, ...
template <class T>
inline Vec<T> lane_numbers() {
  Vec<T> numbers{};
  for (int lane = 0; lane < kLanes<T>; ++lane) numbers[lane] = lane;
  return numbers;
}

template <class V>
inline V magnitude(V value) {
  if constexpr (std::is_floating_point_v<V>) {
    return std::abs(value);
  } else {
    using Bits = decltype(value < value);
    return V(Bits(value) & ~Bits(-V{}));
  }
}

template <class V>
inline V greater(V a, V b) {
  return a > b ? a : b;
}

template <class T, class V>
inline V square_root(V value) {
  if constexpr (std::is_same_v<T, V>) {
    return std::sqrt(value);
  } else {
    for (int lane = 0; lane < kLanes<T>; ++lane) value[lane] = std::sqrt(value[lane]);
    return value;
  }
}

namespace detail {

template <int... Lane, class V>
inline V shuffle(V first, V second) {
#if defined(__clang__)
  return __builtin_shufflevector(first, second, Lane...);
#else
  return __builtin_shuffle(first, second, decltype(first < first){Lane...});
#endif
}

template <int Span, class V, class Join, int... Lane>
inline V fold_lanes(V value, Join join, std::integer_sequence<int, Lane...> lanes) {
  value = join(value, shuffle<(Lane ^ Span)...>(value, value));
  if constexpr (Span > 1) value = fold_lanes<Span / 2>(value, join, lanes);
  return value;
}

// Swaps the off-diagonal Span x Span blocks at every scale from Span down.
template <int Span, class V, int... Lane>
__attribute__((always_inline)) inline void swap_blocks(V* rows,
                                                       std::integer_sequence<int, Lane...> lanes) {
  constexpr int L = sizeof...(Lane);
#pragma GCC unroll 16
  for (int i = 0; i < L; ++i) {
    if (i & Span) continue;
    const V top = rows[i], bottom = rows[i | Span];
    rows[i] = shuffle<(Lane & Span ? L + Lane - Span : Lane)...>(top, bottom);
    rows[i | Span] = shuffle<(Lane & Span ? L + Lane : Lane + Span)...>(top, bottom);
  }
  if constexpr (Span > 1) swap_blocks<Span / 2>(rows, lanes);
}

// Leaves in lane i of rows[0] the sum of the lanes of rows[i].
template <int Span, class V, int... Lane>
__attribute__((always_inline)) inline void fold_rows(V* rows,
                                                     std::integer_sequence<int, Lane...> lanes) {
  constexpr int L = sizeof...(Lane);
#pragma GCC unroll 16
  for (int i = 0; i < Span; ++i) {
    const V top = rows[i], bottom = rows[i + Span];
    rows[i] = shuffle<(Lane & Span ? L + Lane - Span : Lane)...>(top, bottom) +
              shuffle<(Lane & Span ? L + Lane : Lane + Span)...>(top, bottom);
  }
  if constexpr (Span > 1) fold_rows<Span / 2>(rows, lanes);
}

}  // namespace detail

template <class V>
inline auto sum_lanes(V value) {
  constexpr int L = sizeof(V) / sizeof(value[0]);
  const auto add = [](V a, V b) { return a + b; };
  return detail::fold_lanes<L / 2>(value, add, std::make_integer_sequence<int, L>{})[0];
}

template <class V>
inline auto largest_lane(V value) {
  constexpr int L = sizeof(V) / sizeof(value[0]);
  const auto larger = [](V a, V b) { return greater(a, b); };
  return detail::fold_lanes<L / 2>(value, larger, std::make_integer_sequence<int, L>{})[0];
}

// The sums of as many vectors as one has lanes, which it overwrites.
template <class V, int L>
inline V sum_lanes_of_each(V (&vectors)[L]) {
  detail::fold_rows<L / 2>(vectors, std::make_integer_sequence<int, L>{});
  return vectors[0];
}

// Copies a kLanes x kLanes tile, transposed.
template <class T>
inline void transpose_tile(T* target, Index target_stride, const T* source, Index source_stride) {
  constexpr int L = kLanes<T>;
  Vec<T> rows[L];
#pragma GCC unroll 16
  for (int i = 0; i < L; ++i) rows[i] = load(source + i * source_stride);
  detail::swap_blocks<L / 2>(rows, std::make_integer_sequence<int, L>{});
#pragma GCC unroll 16
  for (int i = 0; i < L; ++i) store(target + i * target_stride, rows[i]);
}

template <class T>
inline T dot(const T* x, const T* y, Index size) {
  constexpr int L = kLanes<T>;
  Vec<T> sums[4] = {};
  Index i = 0;
  for (; i + 4 * L <= size; i += 4 * L) {
    for (int u = 0; u < 4; ++u) sums[u] += load(x + i + u * L) * load(y + i + u * L);
  }
  for (; i + L <= size; i += L) sums[0] += load(x + i) * load(y + i);
  T sum = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; i < size; ++i) sum += x[i] * y[i];
  return sum;
}

// y += factor * x
template <class T>
inline void add_scaled(T* __restrict y, T factor, const T* __restrict x, Index size) {
  for (Index i = 0; i < size; ++i) y[i] += factor * x[i];
}

// Adds a vector's lanes to as many doubles.
template <class T>
inline void add_widened(double* sums, Vec<T> value) {
  using Wide = VectorOf<double, kLanes<T> * sizeof(double)>;
  const auto wide = __builtin_convertvector(value, typename Wide::Type);
  // GCC takes a sum of vectors that are wider than the registers through the stack.
  for (int first = 0; first < kLanes<T>; first += kLanes<double>) {
    const Vec<double> part = load(reinterpret_cast<const double*>(&wide) + first);
    store(sums + first, load(sums + first) + part);
  }
}

template <class T>
inline void scale(T* x, T factor, Index size) {
  for (Index i = 0; i < size; ++i) x[i] *= factor;
}

template <class T>
inline void scaled_copy(T* __restrict target, T factor, const T* __restrict source, Index size) {
  for (Index j = 0; j < size; ++j) target[j] = factor * source[j];
}

}  // namespace fcl::cpu
