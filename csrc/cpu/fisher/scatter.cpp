#include "cpu/fisher/scatter_factors.h"
#include "cpu/gemm.h"

namespace fcl::cpu {
namespace {

template <class T>
Matrix<T> plus_transpose(Input<T> square) {
  Matrix<T> sum = copy_of<T>(square.transposed());
  add_scaled<T>(sum, 1, square);
  return sum;
}

}  // namespace

template <class T>
void scatter(Embeddings<T> z, bool normalize, View<T> within, View<T> between, View<T> mean) {
  const ScatterFactors<T> factors(z, normalize, {});
  convert(mean, factors.mean());
  symmetric_gemm<T>(within, factors.within().transposed(), factors.within());
  symmetric_gemm<T>(between, factors.between().transposed(), factors.between());
  if (std::isfinite(trace(within) + trace(between))) return;
  fill(within, std::numeric_limits<T>::quiet_NaN());
  fill(between, std::numeric_limits<T>::quiet_NaN());
}

template <class T>
void scatter_backward(Input<T> grad_within, Input<T> grad_between, Input<T> shift, Embeddings<T> z,
                      bool normalize, View<T> gradient) {
  const ScatterFactors<T> factors(z, normalize, gradient);
  multiply_rows<T>(factors.gradients().within, factors.within(), plus_transpose<T>(grad_within));
  const Matrix<T> slopes = plus_transpose<T>(grad_between);
  multiply_rows<T>(factors.gradients().between, factors.between(), slopes);
  if (shift.rows == 0) return factors.backward();
  factors.backward(product<T>(shift, slopes, Product{}.times(2)).data);
}

#define FCL_INSTANTIATE(T)                                                  \
  template void scatter<T>(Embeddings<T>, bool, View<T>, View<T>, View<T>); \
  template void scatter_backward<T>(Input<T>, Input<T>, Input<T>, Embeddings<T>, bool, View<T>);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
