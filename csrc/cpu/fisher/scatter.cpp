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
void scatter(Embeddings<T> z, View<T> within, View<T> between) {
  const ScatterFactors<T> factors(z, false, {});
  symmetric_gemm<T>(within, factors.within().transposed(), factors.within());
  symmetric_gemm<T>(between, factors.between().transposed(), factors.between());
  if (std::isfinite(trace(within) + trace(between))) return;
  fill(within, std::numeric_limits<T>::quiet_NaN());
  fill(between, std::numeric_limits<T>::quiet_NaN());
}

template <class T>
void scatter_backward(Input<T> grad_within, Input<T> grad_between, Embeddings<T> z,
                      View<T> gradient) {
  const ScatterFactors<T> factors(z, false, gradient);
  multiply_rows<T>(factors.gradients().within, factors.within(), plus_transpose<T>(grad_within));
  multiply_rows<T>(factors.gradients().between, factors.between(), plus_transpose<T>(grad_between));
  factors.backward();
}

#define FCL_INSTANTIATE(T)                                   \
  template void scatter<T>(Embeddings<T>, View<T>, View<T>); \
  template void scatter_backward<T>(Input<T>, Input<T>, Embeddings<T>, View<T>);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
