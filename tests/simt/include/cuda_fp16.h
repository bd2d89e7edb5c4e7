#pragma once

#include <torch/headeronly/util/Half.h>

using __half = torch::headeronly::Half;
inline __half __ushort_as_half(uint16_t bits) {
  return {bits, __half::from_bits()};
}
inline float __half2float(__half x) {
  return x;
}
inline __half __float2half(float x) {
  return x;
}
