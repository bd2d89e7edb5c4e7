#include "cpu/fisher/objectives.h"
#include "cpu/retry.h"

namespace fcl::cpu {
namespace {

template <class T>
Matrix<T> symmetric_part(Input<T> square) {
  Matrix<T> part = copy_of<T>(square.transposed());
  for (Index i = 0; i < part.rows; ++i) {
    T* row = part.row(i);
    const T* other = square.row(i);
    for (Index j = 0; j < part.cols; ++j) row[j] = row[j] / 2 + other[j] / 2;
  }
  return part;
}

}  // namespace

template <class T>
bool spectral_loss(Input<T> a, Input<T> b, Index rank, double reg, Criterion criterion, T& loss,
                   View<T> gradient) {
  const Index d = a.rows;
  const auto attempt = [&](auto pencil, auto out, auto gradient) {
    using U = ElementOf<decltype(out)>;
    if (rank == 0) {
      fill(out, 0);
      fill(gradient, 0);
      return all_finite(pencil[0]) && all_finite(pencil[1]);
    }
    Gradients<U> gradients;
    if (gradient.rows > 0) gradients = {gradient.block(d, 0, d, d), gradient.block(0, 0, d, d)};
    const Matrix<U> between = symmetric_part<U>(pencil[0]);
    FeatureForm<U> form(between, symmetric_part<U>(pencil[1]), reg, gradients);
    const auto result = loss_of(form, rank, criterion);
    if (result) *out.data = *result;
    return result && std::isfinite(*out.data);
  };
  const Input<T> pencil[] = {a, b};
  return solve_with_retry<T>({pencil, 2}, contiguous_view(&loss, 1, 1), gradient, attempt);
}

template bool spectral_loss<float>(Input<float>, Input<float>, Index, double, Criterion, float&,
                                   View<float>);
template bool spectral_loss<double>(Input<double>, Input<double>, Index, double, Criterion, double&,
                                    View<double>);

}  // namespace fcl::cpu
