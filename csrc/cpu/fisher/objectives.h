// From a form of the problem to the loss and the gradients of W and B.
#pragma once

#include "cpu/fisher/form.h"

namespace fcl::cpu {

// Gives nothing where the result could not be trusted in the form's type.
template <template <class> class AnyForm, class T>
std::optional<double> loss_of(AnyForm<T>& form, Index rank, Criterion criterion);

}  // namespace fcl::cpu
