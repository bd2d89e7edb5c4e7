// ccPCA's rule as private operators, for the fits that pass over their rows in steps.
#include "cpu/contrast/rule.h"

#include "ops/contrast/arrays.h"

namespace fcl::ops {
namespace {

void lay_bins(Tensor spreads, Tensor means, Tensor terms, Tensor cluster_rows, int64_t rows,
              Tensor bins, Tensor widths, Tensor variance) {
  const Index m = means.numel();
  require(rows >= 2);
  const double* first_pass = array_of<const double>(spreads, {cpu::kSpreadRows, m});
  const cpu::AxisSums sums{rows, cpu::contiguous_view(first_pass, cpu::kSpreadRows, m),
                           array_of<const double>(means, {m}), array_of<const double>(terms, {m}),
                           array_of<const Index>(cluster_rows, {m})};
  with_type_of(variance, [&](auto type) {
    using T = decltype(type);
    cpu::lay_bins<T>(array_of<Index>(bins, {m}), array_of<double>(widths, {m}),
                     array_of<T>(variance, {m}), sums);
  });
}

Tensor sum_overlaps(Tensor counts, Tensor starts) {
  const Index m = starts.numel() - 1;
  const Index* edges = starts_of(starts, m);
  const Output<Index> overlap({m});
  cpu::sum_overlaps(overlap.data, m, array_of<const Index>(counts, {edges[m], 2}), edges);
  return overlap.tensor;
}

Tensor choose_alphas(Tensor overlap, Tensor variance, double gamma) {
  const Index* overlaps = array_of<const Index>(overlap, {kAnySize, kAnySize});
  const Index clusters = overlap.size(0), q = overlap.size(1);
  const Output<Index> best({clusters});
  with_type_of(variance, [&](auto type) {
    using T = decltype(type);
    const T* variances = array_of<const T>(variance, {clusters, q});
    for (Index c = 0; c < clusters; ++c) {
      best.data[c] = cpu::choose_alpha<T>(overlaps + c * q, variances + c * q, q, gamma);
    }
  });
  return best.tensor;
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(fcl, m) {
  m.def(
      "_lay_bins(Tensor spreads, Tensor means, Tensor terms, Tensor cluster_rows, int rows, "
      "Tensor(a!) bins, Tensor(b!) widths, Tensor(c!) variance) -> ()");
  m.def("_sum_overlaps(Tensor counts, Tensor starts) -> Tensor");
  m.def("_choose_alphas(Tensor overlap, Tensor variance, float gamma) -> Tensor");
}

STABLE_TORCH_LIBRARY_IMPL(fcl, CPU, m) {
  m.impl("_lay_bins", TORCH_BOX(&lay_bins));
  m.impl("_sum_overlaps", TORCH_BOX(&sum_overlaps));
  m.impl("_choose_alphas", TORCH_BOX(&choose_alphas));
}

}  // namespace fcl::ops
