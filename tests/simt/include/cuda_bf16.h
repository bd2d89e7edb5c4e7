#pragma once

#include <torch/headeronly/util/BFloat16.h>

using __nv_bfloat16 = torch::headeronly::BFloat16;
inline __nv_bfloat16 __ushort_as_bfloat16(uint16_t bits) {
  return {bits, __nv_bfloat16::from_bits()};
}
inline float __bfloat162float(__nv_bfloat16 x) {
  return x;
}
inline __nv_bfloat16 __float2bfloat16(float x) {
  return x;
}
