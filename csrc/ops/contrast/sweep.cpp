// The private operators under fcl::cpca_sweep and fcl::ccpca. All take float32 or float64.
#include "cpu/contrast/sweep.h"

#include "cpu/contrast/ccpca.h"
#include "ops/contrast/arrays.h"

namespace fcl::ops {
namespace {

std::vector<double> alphas_of(const Tensor& tensor) {
  return with_type_of(tensor, [&](auto type) {
    using T = decltype(type);
    require_array<T>(tensor, {kAnySize});
    const T* data = static_cast<const T*>(tensor.const_data_ptr());
    const Index stride = tensor.stride(0);
    std::vector<double> alphas(tensor.size(0));
    require(!alphas.empty());
    for (std::size_t i = 0; i < alphas.size(); ++i) alphas[i] = data[i * stride];
    return alphas;
  });
}

std::tuple<Tensor, Tensor> cpca_sweep(Tensor target, Tensor background, Tensor grid, int64_t k) {
  const std::vector<double> alphas = alphas_of(grid);
  return with_type_of(target, [&](auto type) {
    using T = decltype(type);
    const cpu::Input<T> a = row_matrix<T>(target);
    const Index q = alphas.size(), d = a.rows;
    require(a.cols == d && 1 <= k && k <= d);
    const Output<T> values({q, k}), vectors({q, k, d});
    cpu::cpca_sweep<T>(a, row_matrix<T>(background, d, d), alphas.data(),
                       cpu::contiguous_view(values.data, q, k),
                       cpu::contiguous_view(vectors.data, q * k, d));
    return std::tuple(values.tensor, vectors.tensor);
  });
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> ccpca(Tensor target, Tensor rest, Tensor grid,
                                                         double gamma, int64_t scaling) {
  const std::vector<double> alphas = alphas_of(grid);
  return with_type_of(target, [&](auto type) {
    using T = decltype(type);
    const cpu::Input<T> cluster = row_matrix<T>(target);
    const Index q = alphas.size(), d = cluster.cols;
    const cpu::Input<T> others = row_matrix<T>(rest, kAnySize, d);
    require(cluster.rows >= 1 && others.rows >= 2 && d >= 1);
    const Output<Index> best({}), overlap({q});
    const Output<T> variance({q}), components({q, d}), values({q});
    *best.data = cpu::ccpca<T>(
        {overlap.data, variance.data, cpu::contiguous_view(components.data, q, d), values.data},
        cluster, others, alphas.data(), gamma, static_cast<cpu::Scaling>(scaling));
    return std::tuple(best.tensor, overlap.tensor, variance.tensor, components.tensor,
                      values.tensor);
  });
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(fcl, m) {
  m.def("_cpca_sweep(Tensor target, Tensor background, Tensor alphas, int k) -> (Tensor, Tensor)");
  m.def(
      "_ccpca(Tensor target, Tensor rest, Tensor alphas, float gamma, int scaling) "
      "-> (Tensor, Tensor, Tensor, Tensor, Tensor)");
}

STABLE_TORCH_LIBRARY_IMPL(fcl, CPU, m) {
  m.impl("_cpca_sweep", TORCH_BOX(&cpca_sweep));
  m.impl("_ccpca", TORCH_BOX(&ccpca));
}

}  // namespace fcl::ops
