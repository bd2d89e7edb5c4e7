// The one step that reads the caller's rows.
#pragma once

#include "cpu/simd.h"

namespace fcl::cpu {

// target = row - origin
template <class Work, class T>
inline void centre_row(Work* __restrict target, const T* row, const Work* origin, Index size) {
  constexpr int L = kLanes<T>;
  if constexpr (std::is_same_v<Work, T>) {
    if (size >= L) {
      // The last vector overlaps the one before, which spares short rows a scalar tail.
      for (Index j = 0; j < size - L; j += L) store(target + j, load(row + j) - load(origin + j));
      return store(target + size - L, load(row + size - L) - load(origin + size - L));
    }
  }
  for (Index j = 0; j < size; ++j) target[j] = row[j] - origin[j];
}

}  // namespace fcl::cpu
