// Scalars, and reductions whose order is fixed, so that every run gives the same bits.
//
// A team is a power of two of neighbouring lanes. All of a warp must reach a team's reduction.
#pragma once

#include <cuda_runtime.h>

#include <cfloat>
#include <cmath>
#include <cstdint>

#define FCL_DEVICE __device__ __forceinline__
#define FCL_HOST_DEVICE __host__ __device__ __forceinline__

namespace fcl::cuda {

constexpr int kWarp = 32;
constexpr int kMaxThreads = 512;
constexpr unsigned kWholeWarp = 0xffffffffu;

template <typename T>
struct Limits;

template <>
struct Limits<float> {
  static constexpr float kEpsilon = FLT_EPSILON, kMin = FLT_MIN, kMax = FLT_MAX;
  // Brings any number whose square under- or overflows to where it does not.
  static constexpr float kRescale = 0x1p96f;
  // A Cholesky factor is distrusted once max_j A_jj (A^-1)_jj exceeds this.
  static constexpr float kCondition = 1e4f;
};

template <>
struct Limits<double> {
  static constexpr double kEpsilon = DBL_EPSILON, kMin = DBL_MIN, kMax = DBL_MAX;
  static constexpr double kRescale = 0x1p600;
  static constexpr double kCondition = 1e12;
};

template <typename T>
FCL_DEVICE bool is_finite(T x) {
  return fabs(x) <= Limits<T>::kMax;
}

// The power of two that brings a finite, non-negative x into [1, 2).
template <typename T>
FCL_DEVICE T unit_scale(T x) {
  return scalbn(T(1), -ilogb(fmax(x, Limits<T>::kMin)));
}

// One instruction in float32, good to two ulps.
FCL_DEVICE float quick_reciprocal(float x) {
  return __fdividef(1.0f, x);
}
FCL_DEVICE double quick_reciprocal(double x) {
  return 1.0 / x;
}

// Within an ulp. The exact operations branch to slow paths, so that none can overlap another.
// A divisor of zero or infinity gives NaN.
FCL_DEVICE float quick_divide(float a, float b) {
  const float inverse = quick_reciprocal(b), guess = a * inverse;
  return fmaf(inverse, fmaf(-b, guess, a), guess);
}
FCL_DEVICE double quick_divide(double a, double b) {
  return a / b;
}

FCL_DEVICE float quick_inverse_root(float x) {
  const float guess = rsqrtf(x);
  return fmaf(guess / 2, fmaf(-(x * guess), guess, 1.0f), guess);
}
FCL_DEVICE double quick_inverse_root(double x) {
  return 1.0 / sqrt(x);
}

template <typename I>
FCL_HOST_DEVICE I least(I a, I b) {
  return a < b ? a : b;
}

template <typename I>
FCL_HOST_DEVICE I most(I a, I b) {
  return a > b ? a : b;
}

FCL_HOST_DEVICE int64_t divide_up(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

FCL_DEVICE int thread() {
  return static_cast<int>(threadIdx.x);
}
FCL_DEVICE int threads() {
  return static_cast<int>(blockDim.x);
}
FCL_DEVICE int lane() {
  return thread() % kWarp;
}
FCL_DEVICE int warp() {
  return thread() / kWarp;
}
FCL_DEVICE int warps() {
  return threads() / kWarp;
}

// `combine` must commute, and then every lane of the team gets the same bits.
template <typename T, typename Combine>
FCL_DEVICE T team_reduce(T value, int team, Combine combine) {
  for (int step = team / 2; step > 0; step /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, step));
  }
  return value;
}

template <typename T>
FCL_DEVICE T team_sum(T value, int team) {
  return team_reduce(value, team, [](T a, T b) { return a + b; });
}

template <typename T>
FCL_DEVICE T team_max(T value, int team) {
  return team_reduce(value, team, [](T a, T b) { return most(a, b); });
}

template <typename T, typename Combine>
FCL_DEVICE T block_reduce(T value, T* scratch, Combine combine) {
  value = team_reduce(value, kWarp, combine);
  if (lane() == 0) scratch[warp()] = value;
  __syncthreads();
  value = team_reduce(scratch[lane() % warps()], warps(), combine);
  __syncthreads();
  return value;
}

template <typename T>
FCL_DEVICE T block_sum(T value, T* scratch) {
  return block_reduce(value, scratch, [](T a, T b) { return a + b; });
}

template <typename T>
FCL_DEVICE T block_max(T value, T* scratch) {
  return block_reduce(value, scratch, [](T a, T b) { return most(a, b); });
}

// Whether this block is the last of `blocks` to arrive. If so it sees all that the others wrote.
FCL_DEVICE bool arrives_last(int* arrivals, int blocks) {
  __threadfence();
  __syncthreads();
  const bool last = __syncthreads_or(thread() == 0 && atomicAdd(arrivals, 1) == blocks - 1);
  __threadfence();
  return last;
}

}  // namespace fcl::cuda
