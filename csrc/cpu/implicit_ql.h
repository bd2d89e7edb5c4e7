// Eigenvectors of a tridiagonal matrix by the implicit QL iteration. It is slower than twisted
// factorisations, but its vectors are orthogonal however closely the eigenvalues tie.
#pragma once

#include "cpu/tridiagonal.h"

namespace fcl::cpu {

// The unit eigenvectors first, first + 1, ... in ascending order of eigenvalue, in columns.
Matrix<double> ql_vectors(const Tridiagonal& matrix, Index first, Index count);

}  // namespace fcl::cpu
