// The private operators under fcl::cpca_sweep, fcl::ccpca and CCPCA, in float32 or float64.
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

// ccPCA's results, for the leading shape [] of one cluster or [clusters].
template <class T>
struct Paths {
  template <class... Leading>
  Paths(Index q, Index d, Leading... c)
      : best({c...}),
        overlap({c..., q}),
        variance({c..., q}),
        components({c..., q, d}),
        values({c..., q}),
        rows((q * ... * c)),
        cols(d) {}

  cpu::CcpcaPaths<T> arrays() const {
    return {best.data, overlap.data, variance.data,
            cpu::contiguous_view(components.data, rows, cols), values.data};
  }
  auto tensors() const {
    return std::tuple(best.tensor, overlap.tensor, variance.tensor, components.tensor,
                      values.tensor);
  }

  Output<Index> best, overlap;
  Output<T> variance, components, values;
  Index rows, cols;
};

template <class T>
Tensor tensor_of(const std::vector<T>& entries, std::initializer_list<Index> shape) {
  const Output<T> output(shape);
  std::copy(entries.begin(), entries.end(), output.data);
  return output.tensor;
}

// One cluster, whose rest plays the part of noise.
auto ccpca(Tensor target, Tensor rest, Tensor grid, double gamma, int64_t scaling) {
  const std::vector<double> alphas = alphas_of(grid);
  return with_type_of(target, [&](auto type) {
    using T = decltype(type);
    const cpu::Input<T> cluster = row_matrix<T>(target);
    const cpu::Input<T> others = row_matrix<T>(rest, kAnySize, cluster.cols);
    require(cluster.rows >= 1 && others.rows >= 2 && cluster.cols >= 1);
    const Paths<T> paths(alphas.size(), cluster.cols);
    cpu::ccpca<T>(paths.arrays(), {{cluster, nullptr, 0}, {others, nullptr, 1}}, 1, alphas.data(),
                  gamma, static_cast<cpu::Scaling>(scaling));
    return paths.tensors();
  });
}

// All clusters. After the paths come what an estimator keeps: the groups' counts and means, the
// columns' means and variances, and the covariances' lower triangles.
auto ccpca_of_groups(Tensor table, Tensor row_groups, int64_t clusters, Tensor grid, double gamma,
                     int64_t scaling) {
  const std::vector<double> alphas = alphas_of(grid);
  return with_type_of(table, [&](auto type) {
    using T = decltype(type);
    const cpu::Input<T> rows = row_matrix<T>(table);
    const Index d = rows.cols, *groups = groups_of(row_groups, rows.rows, clusters + 1);
    require(clusters >= 1 && d >= 1);
    const Paths<T> paths(alphas.size(), d, Index{clusters});
    const cpu::ClusterPencils<T> found =
        cpu::ccpca<T>(paths.arrays(), {{rows, groups}}, clusters, alphas.data(), gamma,
                      static_cast<cpu::Scaling>(scaling));
    const Index size = found.varying.size();
    return std::tuple_cat(paths.tensors(),
                          std::tuple(tensor_of(found.counts, {clusters + 1}),
                                     tensor_of(found.means, {clusters + 1, d}),
                                     tensor_of(found.mean, {d}), tensor_of(found.variance, {d}),
                                     tensor_of(found.covariances, {clusters + 1, size, size})));
  });
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(fcl, m) {
  m.def("_cpca_sweep(Tensor target, Tensor background, Tensor alphas, int k) -> (Tensor, Tensor)");
  m.def(
      "_ccpca(Tensor target, Tensor rest, Tensor alphas, float gamma, int scaling) "
      "-> (Tensor, Tensor, Tensor, Tensor, Tensor)");
  m.def(
      "_ccpca_of_groups(Tensor rows, Tensor groups, int clusters, Tensor alphas, float gamma, "
      "int scaling) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, "
      "Tensor)");
}

STABLE_TORCH_LIBRARY_IMPL(fcl, CPU, m) {
  m.impl("_cpca_sweep", TORCH_BOX(&cpca_sweep));
  m.impl("_ccpca", TORCH_BOX(&ccpca));
  m.impl("_ccpca_of_groups", TORCH_BOX(&ccpca_of_groups));
}

}  // namespace fcl::ops
