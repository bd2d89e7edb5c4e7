// Projects a block of rows on many axes.
#pragma once

#include "cpu/contrast/projections.h"
#include "cpu/matrix.h"

namespace fcl::cpu {

template <class T>
class Projector {
 public:
  explicit Projector(const Axes<T>& axes);

  // The width of `out` is the number of axes, rounded up to whole vectors.
  // Returns `out`, or the rows where those are projections of that width already.
  Input<T> project(View<T> out, Input<T> rows) const;

 private:
  const T* origin_;
  // An axis in each column; empty where the rows are projections.
  Matrix<T> weights_;
};

}  // namespace fcl::cpu
