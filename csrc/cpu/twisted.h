// Eigenvectors of a tridiagonal matrix from twisted factorisations (Parlett and Dhillon, 1997):
// O(n) work a vector, with one vector in each lane.
#pragma once

#include "cpu/bisection.h"

namespace fcl::cpu {

// Writes a unit column for each bracket, whose error is about its width over the gap to the next
// eigenvalue. Returns whether every residual is as small as its bracket promises.
template <class T>
bool twisted_vectors(const Tridiagonal& matrix, const Brackets& brackets, View<T> vectors);

}  // namespace fcl::cpu
