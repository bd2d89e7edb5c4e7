#include "cpu/fisher/fisher.h"

#include "cpu/fisher/objectives.h"
#include "cpu/retry.h"

namespace fcl::cpu {
namespace {

// Calls solve(form, results) in T and, where that cannot be trusted, in float64.
template <class T, class Solve>
bool solve_form(Embeddings<T> z, Pencil pencil, View<T> results, View<T> gradient,
                const Solve& solve) {
  if (z.weights && !z.weights->finite) {
    fill(results, std::numeric_limits<T>::quiet_NaN());
    fill(gradient, std::numeric_limits<T>::quiet_NaN());
    return true;
  }
  return solve_with_retry<T>(z.views, results, gradient, [&](auto views, auto out, auto gradient) {
    using U = ElementOf<decltype(out)>;
    if (z.rank() > 0) {
      return with_form<U>({views, z.classes, z.weights}, pencil, gradient,
                          [&](auto form) { return solve(form, out); });
    }
    // One class has no spectrum.
    fill(out, 0);
    fill(gradient, 0);
    return std::all_of(views.begin(), views.end(), all_finite<const U>);
  });
}

// Writes the values where they are wanted, and else the gradient.
template <class T>
bool spectrum(Embeddings<T> z, Pencil pencil, View<T> values, const T* grad, View<T> gradient) {
  const Index rank = z.rank();
  return solve_form(z, pencil, values, gradient, [&](auto& form, auto values) {
    using U = ElementOf<decltype(values)>;
    auto reduced = form.reduce();
    if (!reduced) return false;
    const SymmetricEigen<U> eigen(std::move(*reduced));
    const Eigenpairs<U> pairs = eigen.pairs(eigen.size() - rank, rank, grad != nullptr);
    if (grad == nullptr) {
      // Rounding can take a null eigenvalue below zero, where users' logarithms would fail.
      for (Index i = 0; i < rank; ++i) values.data[i] = std::max(pairs.values[i], U{0});
    } else {
      const Scratch<U> slopes(rank);
      std::copy_n(grad, rank, slopes.data());
      form.backward(pairs, slopes.data());
    }
    return true;
  });
}

}  // namespace

template <class T>
bool fisher_loss(Embeddings<T> z, Pencil pencil, Criterion criterion, T& loss, View<T> gradient) {
  return solve_form(z, pencil, contiguous_view(&loss, 1, 1), gradient, [&](auto& form, auto out) {
    const auto result = loss_of(form, z.rank(), criterion);
    if (result) *out.data = *result;
    return result && std::isfinite(*result);
  });
}

template <class T>
void scale_gradient(T factor, Input<T> gradient, View<T> target) {
  parallel_for(target.rows, 8.0 * target.rows * target.cols, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i)
      scaled_copy(target.row(i), factor, gradient.row(i), target.cols);
  });
}

template <class T>
bool fisher_spectrum(Embeddings<T> z, Pencil pencil, T* values) {
  return spectrum<T>(z, pencil, contiguous_view(values, 1, z.rank()), nullptr, {});
}

template <class T>
bool fisher_spectrum_backward(const T* grad, Embeddings<T> z, Pencil pencil, View<T> gradient) {
  return spectrum<T>(z, pencil, {}, grad, gradient);
}

template <class T>
bool is_finite(const T* row, Index size) {
  return all_finite(contiguous_view(row, 1, size));
}

#define FCL_INSTANTIATE(T)                                                     \
  template bool fisher_loss<T>(Embeddings<T>, Pencil, Criterion, T&, View<T>); \
  template bool is_finite<T>(const T*, Index);                                 \
  template void scale_gradient<T>(T, Input<T>, View<T>);                       \
  template bool fisher_spectrum<T>(Embeddings<T>, Pencil, T*);                 \
  template bool fisher_spectrum_backward<T>(const T*, Embeddings<T>, Pencil, View<T>);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
