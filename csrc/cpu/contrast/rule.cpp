#include "cpu/contrast/rule.h"

#include "cpu/matrix.h"

namespace fcl::cpu {
namespace {

// A projection's variance is rounding noise below this many epsilons of its terms' variances.
constexpr double kNoSpread = 16;

}  // namespace

template <class T>
void lay_bins(Index* bins, double* widths, T* variance, const AxisSums& sums) {
  const double count = sums.rows, scott = 3.5 / std::cbrt(count);
  const double rounding = kNoSpread * kEpsilon<T>;
  for (Index i = 0; i < sums.spreads.cols; ++i) {
    const double mean = sums.means[i], noise = rounding * sums.terms[i];
    const double spread = (sums.spreads(kSquares, i) - count * mean * mean) / (count - 1);
    const double range = sums.spreads(kGreatest, i) - sums.spreads(kLeast, i);
    const bool has_spread = spread > noise && range > 0;
    widths[i] = has_spread ? scott * std::sqrt(spread) : 1;
    bins[i] = 1 + (has_spread ? static_cast<Index>(range / widths[i]) : 0);
    // Equal rows differ from their mean by rounding, which must not decide who is eligible.
    const double squares = sums.spreads(kClusterSquares, i);
    const bool cluster_varies = has_spread && squares > rounding * noise * count;
    variance[i] = cluster_varies ? squares / sums.cluster_rows[i] / (range * range) : 0;
  }
}

void sum_overlaps(Index* overlap, Index axes, const Index* counts, const Index* starts) {
  for (Index i = 0; i < axes; ++i) {
    overlap[i] = 0;
    for (Index bin = starts[i]; bin < starts[i + 1]; ++bin) {
      overlap[i] += std::min(counts[2 * bin], counts[2 * bin + 1]);
    }
  }
}

// An axis without spread overlaps fully in its one bin, and so never displaces the first alpha.
template <class T>
Index choose_alpha(const Index* overlap, const T* variance, Index q, double gamma) {
  Index best = 0;
  for (Index i = 1; i < q; ++i) {
    if (variance[i] >= gamma * variance[0] && overlap[i] < overlap[best]) best = i;
  }
  return best;
}

#define FCL_INSTANTIATE(T)                                         \
  template void lay_bins<T>(Index*, double*, T*, const AxisSums&); \
  template Index choose_alpha<T>(const Index*, const T*, Index, double);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
