#include "cpu/fisher/scatter.h"

#include <numeric>

#include "cpu/fisher/scatter_factors.h"
#include "cpu/gemm.h"

namespace fcl::cpu {
namespace {

template <class T>
void multiply_out(Input<T> w, Input<T> b, Product how, View<T> within, View<T> between) {
  symmetric_gemm<T>(within, w.transposed(), w, how);
  symmetric_gemm<T>(between, b.transposed(), b, how);
  if (std::isfinite(trace(within) + trace(between))) return;
  fill(within, std::numeric_limits<T>::quiet_NaN());
  fill(between, std::numeric_limits<T>::quiet_NaN());
}

template <class T>
Matrix<T> plus_transpose(Input<T> square) {
  Matrix<T> sum = copy_of<T>(square.transposed());
  add_scaled<T>(sum, 1, square);
  return sum;
}

template <class T>
struct ClassFactors {
  // Each row less its class's mean.
  Matrix<T> deviations;
  // Each class's mean less the overall one, times the square root of its size.
  Matrix<T> offsets;
};

template <class T>
ClassFactors<T> class_factors(Input<T> z, const Classes& classes) {
  const Index d = z.cols;
  ClassFactors<T> factors{Matrix<T>(z.rows, d), Matrix<T>(classes.count(), d)};
  const auto size_of = [&](Index c) { return classes.starts[c + 1] - classes.starts[c]; };
  // Means are kept in float64, so that a large one does not swallow the spread.
  Matrix<double> means(classes.count(), d);
  parallel_for(classes.count(), 20.0 * z.rows * d, [&](Index begin, Index end) {
    for (Index c = begin; c < end; ++c) {
      const Index* members = &classes.members[classes.starts[c]];
      const Index size = size_of(c);
      double* mean = means.row(c);
      std::fill_n(mean, d, 0.0);
      for (Index m = 0; m < size; ++m) {
        const T* row = z.row(members[m]);
        for (Index j = 0; j < d; ++j) mean[j] += row[j];
      }
      for (Index j = 0; j < d; ++j) mean[j] /= size;
      for (Index m = 0; m < size; ++m) {
        const T* row = z.row(members[m]);
        T* deviation = factors.deviations.row(members[m]);
        for (Index j = 0; j < d; ++j) deviation[j] = static_cast<T>(row[j] - mean[j]);
      }
    }
  });

  const Scratch<double> overall(d);
  std::fill_n(overall.data(), d, 0.0);
  for (Index c = 0; c < classes.count(); ++c) {
    add_scaled(overall.data(), static_cast<double>(size_of(c)) / z.rows, means.row(c), d);
  }
  for (Index c = 0; c < classes.count(); ++c) {
    const double root = std::sqrt(size_of(c));
    T* offset = factors.offsets.row(c);
    for (Index j = 0; j < d; ++j) offset[j] = static_cast<T>(root * (means.row(c)[j] - overall[j]));
  }
  return factors;
}

}  // namespace

template <class T>
void scatter(Input<T> z1, Input<T> z2, View<T> within, View<T> between) {
  const ScatterFactors<T> factors(z1, z2, false);
  multiply_out<T>(factors.within(), factors.between(), {}, within, between);
}

template <class T>
void scatter_backward(Input<T> grad_within, Input<T> grad_between, Input<T> z1, Input<T> z2,
                      View<T> g1, View<T> g2) {
  const ScatterFactors<T> factors(z1, z2, false);
  const Gradients<T> gradients{g1, g2};
  gemm<T>(gradients.of_within(), factors.within(), plus_transpose<T>(grad_within));
  gemm<T>(gradients.of_between(), factors.between(), plus_transpose<T>(grad_between));
  factors.backward(gradients);
}

Classes::Classes(const Index* labels, Index rows) : members(rows) {
  std::iota(members.begin(), members.end(), 0);
  std::stable_sort(members.begin(), members.end(),
                   [&](Index i, Index j) { return labels[i] < labels[j]; });
  for (Index m = 0; m < rows; ++m) {
    if (m == 0 || labels[members[m]] != labels[members[m - 1]]) starts.push_back(m);
  }
  starts.push_back(rows);
}

template <class T>
void class_scatter(Input<T> z, const Classes& classes, View<T> within, View<T> between) {
  const ClassFactors<T> factors = class_factors<T>(z, classes);
  multiply_out<T>(factors.deviations, factors.offsets, Product{}.times(2.0 / z.rows), within,
                  between);
}

// The means' own gradients vanish, since deviations from a mean sum to zero.
template <class T>
void class_scatter_backward(Input<T> grad_within, Input<T> grad_between, Input<T> z,
                            const Classes& classes, View<T> grad) {
  const ClassFactors<T> factors = class_factors<T>(z, classes);
  const Product how = Product{}.times(2.0 / z.rows);
  gemm<T>(grad, factors.deviations, plus_transpose<T>(grad_within), how);
  const Matrix<T> pulls = product<T>(factors.offsets, plus_transpose<T>(grad_between), how);
  for (Index c = 0; c < classes.count(); ++c) {
    const Index begin = classes.starts[c], end = classes.starts[c + 1];
    const T share = static_cast<T>(1 / std::sqrt(end - begin));
    for (Index m = begin; m < end; ++m) {
      add_scaled(grad.row(classes.members[m]), share, pulls.row(c), z.cols);
    }
  }
}

#define FCL_INSTANTIATE(T)                                                                     \
  template void scatter<T>(Input<T>, Input<T>, View<T>, View<T>);                              \
  template void scatter_backward<T>(Input<T>, Input<T>, Input<T>, Input<T>, View<T>, View<T>); \
  template void class_scatter<T>(Input<T>, const Classes&, View<T>, View<T>);                  \
  template void class_scatter_backward<T>(Input<T>, Input<T>, Input<T>, const Classes&, View<T>);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
