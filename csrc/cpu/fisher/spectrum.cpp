#include "cpu/fisher/fisher.h"
#include "cpu/fisher/form.h"
#include "cpu/retry.h"

namespace fcl::cpu {
namespace {

// Writes the values where `values` is not null, and the gradients where `grad` is not.
template <class T, class Given>
bool try_spectrum(Input<T> z1, Input<T> z2, Pencil pencil, T* values, const Given* grad,
                  Gradients<T> gradients) {
  const Index rank = rank_of(z1);
  return with_form(z1, z2, pencil, gradients, [&](auto form) {
    auto reduced = form.reduce();
    if (!reduced) return false;
    const SymmetricEigen<T> eigen(std::move(*reduced));
    const Eigenpairs<T> pairs = eigen.pairs(eigen.size() - rank, rank, grad != nullptr);
    if (grad == nullptr) {
      // Rounding can take a null eigenvalue below zero, where users' logarithms would fail.
      for (Index i = 0; i < rank; ++i) values[i] = std::max(pairs.values[i], T{0});
    } else {
      const Scratch<T> slopes(rank);
      std::copy_n(grad, rank, slopes.data());
      form.backward(pairs, slopes.data(), gradients);
    }
    return true;
  });
}

}  // namespace

template <class T>
bool fisher_spectrum(Input<T> z1, Input<T> z2, Pencil pencil, T* values) {
  const View<T> row = contiguous_view(values, 1, rank_of(z1));
  return solve_with_retry<T>(z1, z2, row, {}, [&](auto z1, auto z2, auto row, auto) {
    return try_spectrum<ElementOf<decltype(row)>, T>(z1, z2, pencil, row.data, nullptr, {});
  });
}

template <class T>
bool fisher_spectrum_backward(const T* grad, Input<T> z1, Input<T> z2, Pencil pencil, View<T> g1,
                              View<T> g2) {
  return solve_with_retry<T>(z1, z2, g1, g2, [&](auto z1, auto z2, auto g1, auto g2) {
    return try_spectrum<ElementOf<decltype(g1)>>(z1, z2, pencil, nullptr, grad, {g1, g2});
  });
}

#define FCL_INSTANTIATE(T)                                          \
  template bool fisher_spectrum<T>(Input<T>, Input<T>, Pencil, T*); \
  template bool fisher_spectrum_backward<T>(const T*, Input<T>, Input<T>, Pencil, View<T>, View<T>);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
