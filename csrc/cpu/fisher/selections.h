// The losses that select eigenvalues: the top ones, and for the margin those near the least.
#pragma once

#include "cpu/fisher/form.h"

namespace fcl::cpu {

// What the sum of phi(v) over so many eigenvalues is multiplied by.
inline double weight_of(Criterion criterion, Index count) {
  return criterion.average ? -1.0 / count : -1.0;
}

template <template <class> class AnyForm, class T>
std::optional<double> top_loss(AnyForm<T>& form, Criterion criterion);

template <template <class> class AnyForm, class T>
std::optional<double> margin_loss(AnyForm<T>& form, Index rank, Criterion criterion);

}  // namespace fcl::cpu
