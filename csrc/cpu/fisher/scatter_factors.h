// Embeddings as the factors of their scatter matrices, S_W = W^T W and S_B = B^T B, and the way
// back. Nothing else knows how many views there are, or whether there are labels or weights.
//
// A reflection turns a sample's V rows into V - 1 contrasts, which are rows of W, and their mean.
// Without labels the centred means are the rows of B. With labels each mean, less that of its
// class, is one more row of W, and the classes' means give B. Each row is scaled by the root
// of its sample's or class's weight.
#pragma once

#include "cpu/fisher/fisher.h"
#include "cpu/matrix.h"

namespace fcl::cpu {

// Where the gradients of W and B go; both empty when none is wanted. They may be W and B
// themselves, so writing them is the last step.
template <class T>
struct Gradients {
  View<T> within, between;

  bool wanted() const { return within.rows > 0; }
};

template <class T>
class ScatterFactors {
 public:
  ScatterFactors(Embeddings<T> z, bool normalize, View<T> gradient);

  Input<T> within() const { return within_of(rows_); }
  // A row fewer than there are classes, which leaves no null eigenvalue to skip.
  Input<T> between() const { return between_of(rows_, class_rows_); }
  Gradients<T> gradients() const;
  // W W^T, plus a term that is zero on W's range. Deviations from a class's mean sum to zero, and
  // with the ridge alone in that direction a solve would magnify its rounding.
  Matrix<T> within_row_products() const;

  // A row of the embeddings, and the way from it to their mean.
  Input<T> mean() const { return mean_; }

  // Turns the factors' gradients, and that of the mean if there is one, into the views'.
  void backward(const T* of_mean = nullptr) const;

 private:
  View<T> within_of(View<T> rows) const;
  View<T> between_of(View<T> rows, View<T> class_rows) const;
  // A group is a class, or without labels all samples.
  Index group_count() const { return z_.classes ? z_.classes->count() : 1; }
  Index group_of(Index sample) const { return z_.classes ? z_.classes->of(sample) : 0; }
  double class_size(Index number) const {
    if (z_.weights) return z_.weights->of_class(number);
    return z_.classes ? z_.classes->size(number) : 1;
  }
  T weight_of(Index sample) const { return z_.weights ? T(z_.weights->of_sample(sample)) : 1; }
  T root_of(Index sample) const { return z_.weights ? std::sqrt(weight_of(sample)) : 1; }

  void reflect(Index begin, Index end, const T* origin, View<double> sums);
  Matrix<T> find_centres(View<double> sums);
  Matrix<T> find_pulls() const;
  void reflect_back(Index begin, Index end, Input<T> pulls) const;

  Embeddings<T> z_;
  bool normalize_;
  // What turns a sample's sum, and its views' differences, into rows of the factors.
  double mean_weight_, last_class_share_;
  T contrast_weight_, centring_;
  // Each holds V blocks of n rows: the contrasts, and then the means.
  View<T> gradient_, rows_;
  Matrix<T> storage_, mean_;
  // With labels, B and its gradient.
  Matrix<T> class_rows_, class_gradient_;
  // A row for each view.
  Matrix<T> inverse_norms_;
};

}  // namespace fcl::cpu
