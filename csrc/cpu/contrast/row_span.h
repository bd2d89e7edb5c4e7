// A table with few rows and many columns is solved in a basis of its rows.
#pragma once

#include "cpu/view.h"

namespace fcl::cpu {

// Fills `basis` with orthonormal rows whose span holds `rows`. It has at least as many rows as
// `rows` and at most as many as columns; the spare ones are arbitrary directions.
template <class T>
void row_basis(View<T> basis, Input<T> rows);

// products = left right^T, for operands of any strides.
template <class T>
void row_products(View<T> products, Input<T> left, Input<T> right);

}  // namespace fcl::cpu
