// a U = (b + reg I) U diag(values), and its backward.
#pragma once

#include "cpu/view.h"

namespace fcl::cpu {

// Reads the lower triangles. Returns false where b + reg I does not factor.
template <class T>
bool generalized_eigh(Input<T> a, Input<T> b, double reg, T* values, View<T> vectors);

// grad_vectors is empty where only the values were used.
template <class T>
void generalized_eigh_backward(const T* grad_values, Input<T> grad_vectors, const T* values,
                               Input<T> vectors, View<T> grad_a, View<T> grad_b);

}  // namespace fcl::cpu
