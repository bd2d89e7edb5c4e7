// ccPCA for one cluster in one call. fcl_ext/_sweep/clusters.py chains the same kernels in
// steps, for many clusters and for tables that are large, wide or not on the CPU.
#pragma once

#include "cpu/view.h"

namespace fcl::cpu {

enum class Scaling { kPooled, kSeparate, kNone };

// An entry, or a row of `components`, for each alpha.
template <class T>
struct CcpcaPath {
  Index* overlap;
  T* variance;
  View<T> components;
  T* values;
};

// Returns the index of the chosen alpha. Throws std::invalid_argument for input that is not finite.
template <class T>
Index ccpca(CcpcaPath<T> path, Input<T> target, Input<T> rest, const double* alphas, double gamma,
            Scaling scaling);

}  // namespace fcl::cpu
