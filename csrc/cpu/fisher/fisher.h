// The Fisher loss and spectrum of one pair of views, each n x d.
// All return false where S_W + reg I does not factor even in float64.
#pragma once

#include "cpu/view.h"

namespace fcl::cpu {

enum class Objective { kMargin, kTrace, kPillai, kLogdet };

struct Pencil {
  double reg;
  bool normalize;
};

struct Criterion {
  Objective objective;
  double margin;
  bool average;
};

// g1 and g2 are empty where no gradient is wanted.
template <class T>
bool fisher_loss(Input<T> z1, Input<T> z2, Pencil pencil, Criterion criterion, T& loss, View<T> g1,
                 View<T> g2);

// target = factor * gradient, which is all that the loss's backward has left to do.
template <class T>
void scale_gradient(T factor, Input<T> gradient, View<T> target);

template <class T>
bool fisher_spectrum(Input<T> z1, Input<T> z2, Pencil pencil, T* values);

template <class T>
bool fisher_spectrum_backward(const T* grad, Input<T> z1, Input<T> z2, Pencil pencil, View<T> g1,
                              View<T> g2);

}  // namespace fcl::cpu
