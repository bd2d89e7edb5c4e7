// Two views as the factors of their scatter matrices, S_W = W^T W and S_B = B^T B.
#pragma once

#include "cpu/matrix.h"

namespace fcl::cpu {

// Where the gradients go, both n x d, or both empty when none is wanted. They first hold the
// gradients of W and (in their first n - 1 rows) of B, and then those of the views.
template <class T>
struct Gradients {
  View<T> first, second;

  bool wanted() const { return first.rows > 0; }
  View<T> of_within() const { return first; }
  View<T> of_between() const { return second.block(0, 0, second.rows - 1, second.cols); }
};

template <class T>
class ScatterFactors {
 public:
  ScatterFactors(Input<T> z1, Input<T> z2, bool normalize);

  // n x d
  Input<T> within() const { return within_; }
  // (n - 1) x d: centring leaves rank n - 1, and a row fewer leaves no null eigenvalue to skip.
  Input<T> between() const { return between_.block(0, 0, between_.rows - 1, between_.cols); }

  // Turns the factors' gradients into the views', in place.
  void backward(Gradients<T> gradients) const;

 private:
  Input<T> z1_, z2_;
  bool normalize_;
  Matrix<T> within_, between_;
  // A row for each view.
  Matrix<T> inverse_norms_;
};

}  // namespace fcl::cpu
