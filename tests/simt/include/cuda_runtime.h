// Stands in for CUDA's header, so that the host compiler builds the kernels and their launchers.
#pragma once

#include <math.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../emulator.h"

#define __host__
#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// Copied in one access, as on the card. GCC would otherwise split it, and hide its alignment.
template <typename T>
void copy_whole(T* to, const T* from) {
  using Whole [[gnu::vector_size(16), gnu::may_alias]] = float;
  const Whole bits = *reinterpret_cast<const volatile Whole*>(from);
  std::memcpy(static_cast<void*>(to), &bits, sizeof(bits));
}

struct alignas(16) float4 {
  float x, y, z, w;
  float4(const float4& other) { copy_whole(this, &other); }
};

struct alignas(16) double2 {
  double x, y;
  double2(const double2& other) { copy_whole(this, &other); }
};

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};

template <int (*kRead)()>
struct BuiltIn {
  struct {
    operator unsigned() const { return kRead(); }
  } x;
};

constexpr BuiltIn<simt::thread_index> threadIdx{};
constexpr BuiltIn<simt::block_index> blockIdx{};
constexpr BuiltIn<simt::block_threads> blockDim{};
constexpr BuiltIn<simt::grid_blocks> gridDim{};

#define SIMT_TEXT(line) #line
#define SIMT_SITE_AT(line) __FILE__ ":" SIMT_TEXT(line)
#define SIMT_SITE SIMT_SITE_AT(__LINE__)

#define __syncthreads() void(simt::block_barrier(SIMT_SITE, false))
#define __syncthreads_count(vote) simt::block_barrier(SIMT_SITE, vote)
#define __syncthreads_or(vote) int(simt::block_barrier(SIMT_SITE, vote) != 0)
#define __syncwarp() simt::warp_barrier(SIMT_SITE)
#define __ballot_sync(mask, vote) simt::ballot(SIMT_SITE, mask, vote)
#define __any_sync(mask, vote) int(simt::ballot(SIMT_SITE, mask, vote) != 0)
#define __shfl_sync(mask, value, lane) simt::shuffle_as(SIMT_SITE, mask, value, lane)
#define __shfl_xor_sync(mask, value, flip) \
  simt::shuffle_as(SIMT_SITE, mask, value, simt::thread_index() ^ (flip))

inline void __threadfence() {
  simt::fence();
}
inline int atomicAdd(int* address, int value) {
  return simt::atomic_add(address, value);
}
inline unsigned __float_as_uint(float x) {
  return __builtin_bit_cast(unsigned, x);
}
inline int64_t __double_as_longlong(double x) {
  return __builtin_bit_cast(int64_t, x);
}
inline int __popc(unsigned bits) {
  return __builtin_popcount(bits);
}

inline int __ffs(unsigned bits) {
  return __builtin_ffs(bits);
}

// The hardware's are not correctly rounded, so these are up to three ulps off, and biased.
inline float roughly(float x) {
  return __builtin_bit_cast(float, __float_as_uint(x) & ~3u);
}
inline float __fdividef(float a, float b) {
  return roughly(a / b);
}
inline float rsqrtf(float x) {
  return roughly(1 / sqrtf(x));
}

namespace simt {

template <typename T>
T shuffle_as(const char* site, unsigned mask, T value, int lane) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = shuffle(site, mask, bits, lane);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

}  // namespace simt

enum cudaError_t { cudaSuccess, cudaErrorLaunchFailure };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount, cudaDevAttrMaxSharedMemoryPerBlockOptin };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaStream_t = struct CUstream_st*;

struct cudaFuncAttributes {};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

inline const char* cudaGetErrorString(cudaError_t) {
  return simt::last_fault();
}

inline cudaError_t cudaGetDevice(int* index) {
  *index = 0;
  return cudaSuccess;
}

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const simt::Machine& machine = simt::machine();
  *value =
      attribute == cudaDevAttrMultiProcessorCount ? machine.multiprocessors : machine.shared_bytes;
  return cudaSuccess;
}

template <typename Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel*) {
  return cudaSuccess;
}

template <typename Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int bytes) {
  simt::allow_shared(reinterpret_cast<void*>(kernel), bytes);
  return cudaSuccess;
}

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "too many bytes of kernel parameters");
  const auto call = [=] { kernel(arguments...); };
  const simt::Launch launch{reinterpret_cast<void*>(kernel),
                            [](const void* closure) { (*static_cast<decltype(&call)>(closure))(); },
                            &call,
                            sizeof(call),
                            config->gridDim.x,
                            config->blockDim.x,
                            config->dynamicSmemBytes,
                            config->stream};
  return simt::run(launch) ? cudaSuccess : cudaErrorLaunchFailure;
}
