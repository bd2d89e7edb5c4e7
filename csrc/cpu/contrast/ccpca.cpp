#include "cpu/contrast/ccpca.h"

#include <stdexcept>
#include <string>
#include <vector>

#include "cpu/contrast/moments.h"
#include "cpu/contrast/projections.h"
#include "cpu/contrast/sweep.h"
#include "cpu/matrix.h"
#include "cpu/tasks.h"

namespace fcl::cpu {
namespace {

// A projection's variance is rounding noise below this many epsilons of its terms' variances.
constexpr double kNoSpread = 16;

// From this many columns on, reading the first pass's projections back beats forming them again.
constexpr Index kLeastKeptCols = 32;
constexpr double kMostKeptBytes = 24 << 20;

using Numbers = std::vector<double>;

// The whole table's columns, and the covariances of those that vary.
template <class T>
struct Standardised {
  Numbers mean, cluster_mean, variance, scale;
  std::vector<Index> varying;
  Matrix<T> whole, rest;
};

// A deviation that T could not divide by counts as none.
template <class T>
bool varies(double variance) {
  return std::sqrt(variance) > std::numeric_limits<T>::min();
}

template <class T>
Matrix<T> covariance(Moments moments, const Numbers& scale, const std::vector<Index>& columns) {
  const Index size = columns.size();
  const Scratch<double> weights(size);
  for (Index i = 0; i < size; ++i)
    weights[i] = 1 / (scale[columns[i]] * std::sqrt(*moments.count - 1));
  Matrix<T> lower(size, size);
  for_each_triangle_row(size, [&](Index i) {
    const double* scatter = moments.scatter.row(columns[i]);
    for (Index j = 0; j <= i; ++j) {
      lower.row(i)[j] = static_cast<T>(scatter[columns[j]] * weights[i] * weights[j]);
    }
  });
  return lower;
}

template <class T>
Standardised<T> standardise(Input<T> target, Input<T> rest, Scaling scaling) {
  const Index d = target.cols;
  Standardised<T> result{Numbers(d), Numbers(d), Numbers(d), Numbers(d), {}, {}, {}};
  const Matrix<double> rest_scatter(d, d), scatter(d, d);
  Index rest_count = 0, count = 0;
  Numbers rest_mean(d), rest_scale(d);
  const Moments others{&rest_count, rest_mean.data(), rest_scatter};
  const Moments whole{&count, result.mean.data(), scatter};

  for_each_triangle_row(d, [&](Index i) { std::fill_n(rest_scatter.row(i), i + 1, 0.0); });
  add_moments<T>(others, rest);
  for_each_triangle_row(d,
                        [&](Index i) { std::copy_n(rest_scatter.row(i), i + 1, scatter.row(i)); });
  std::copy_n(others.mean, d, whole.mean);
  count = rest_count;
  add_moments<T>(whole, target, result.cluster_mean.data());

  const auto scale_for = [&](double variance) {
    return scaling != Scaling::kNone && varies<T>(variance) ? std::sqrt(variance) : 1;
  };
  for (Index j = 0; j < d; ++j) {
    if (!std::isfinite(scatter(j, j))) {
      throw std::invalid_argument("column " + std::to_string(j) +
                                  " (counting from 0) holds NaN, infinity or values too large to "
                                  "square; fill or drop them first");
    }
    result.variance[j] = scatter(j, j) / count;
    result.scale[j] = scale_for(result.variance[j]);
    rest_scale[j] = scaling == Scaling::kSeparate ? scale_for(rest_scatter(j, j) / rest_count)
                                                  : result.scale[j];
    if (varies<T>(result.variance[j])) result.varying.push_back(j);
  }
  result.whole = covariance<T>(whole, result.scale, result.varying);
  result.rest = covariance<T>(others, rest_scale, result.varying);
  return result;
}

// Fills the path's values and components, signed to put the cluster on the high side.
template <class T>
void find_components(CcpcaPath<T> path, const Standardised<T>& table, const double* alphas) {
  const Index q = path.components.rows, size = table.varying.size();
  fill(path.components, 0);
  std::fill_n(path.values, q, T{0});
  if (size == 0) return;
  const Matrix<T> vectors(q, size);
  cpca_sweep<T>(table.whole, table.rest, alphas, contiguous_view(path.values, q, 1), vectors);
  Numbers offsets;
  for (const Index j : table.varying)
    offsets.push_back((table.cluster_mean[j] - table.mean[j]) / table.scale[j]);
  for (Index i = 0; i < q; ++i) {
    double side = 0;
    for (Index j = 0; j < size; ++j) side += vectors(i, j) * offsets[j];
    for (Index j = 0; j < size; ++j) {
      path.components(i, table.varying[j]) = side < 0 ? -vectors(i, j) : vectors(i, j);
    }
  }
}

// Fills the path's overlaps and variances, and returns which projections have spread.
template <class T>
std::vector<bool> measure(CcpcaPath<T> path, const Standardised<T>& table, Input<T> target,
                          Input<T> rest) {
  const Index q = path.components.rows, d = target.cols;
  const double count = target.rows + rest.rows;
  const std::vector<T> origin(table.mean.begin(), table.mean.end());
  const Matrix<T> weights(q, d);
  Numbers means(q), cluster_means(q), terms(q);
  for (Index j = 0; j < d; ++j) {
    for (Index i = 0; i < q; ++i) {
      const double weight = weights(i, j) = static_cast<T>(path.components(i, j) / table.scale[j]);
      means[i] += weight * (table.mean[j] - origin[j]);
      cluster_means[i] += weight * (table.cluster_mean[j] - origin[j]);
      terms[i] += weight * table.variance[j] * weight;
    }
  }
  const std::vector<Index> owners(q, 0);
  Axes<T> axes{q, origin.data(), weights, owners.data()};
  GroupedRows<T> parts[] = {{target, nullptr, 0}, {rest, nullptr, 1}};

  const Matrix<double> spreads(kSpreadRows, q);
  clear_spreads(spreads);
  const Index width = round_up(q, kLanes<T>);
  const bool keep = d >= kLeastKeptCols && count * width * sizeof(T) <= kMostKeptBytes;
  const Scratch<T> memory(keep ? (target.rows + rest.rows) * width : 0);
  T* unused = memory.data();
  for (auto& part : parts) {
    const View<T> kept = keep ? contiguous_view(unused, part.rows.rows, width) : View<T>{};
    add_spreads<T>(spreads, part, axes, cluster_means.data(), kept);
    if (keep) part.rows = kept.block(0, 0, kept.rows, q);
    unused += kept.rows * width;
  }
  if (keep) axes.weights = {};

  std::vector<bool> has_spread(q);
  std::vector<Index> starts(q + 1, 0);
  Numbers widths(q, 1);
  const double scott = 3.5 / std::cbrt(count);
  for (Index i = 0; i < q; ++i) {
    const double variance = (spreads(kSquares, i) - count * means[i] * means[i]) / (count - 1);
    const double range = spreads(kGreatest, i) - spreads(kLeast, i);
    const bool spread = has_spread[i] = variance > kNoSpread * kEpsilon<T> * terms[i] && range > 0;
    if (spread) widths[i] = scott * std::sqrt(variance);
    starts[i + 1] = starts[i] + 1 + (spread ? static_cast<Index>(range / widths[i]) : 0);
    // Equal rows differ from their mean by rounding, which must not decide who is eligible.
    const double squares = spreads(kClusterSquares, i), rounding = kNoSpread * kEpsilon<T>;
    const bool cluster_varies = spread && squares > rounding * rounding * count * terms[i];
    path.variance[i] = cluster_varies ? squares / target.rows / (range * range) : 0;
  }

  std::vector<Index> counts(2 * starts[q]);
  const Bins bins{spreads.row(kLeast), widths.data(), starts.data()};
  for (const auto& part : parts) add_histograms<T>(counts.data(), part, axes, bins);
  for (Index i = 0; i < q; ++i) {
    path.overlap[i] = 0;
    for (Index bin = starts[i]; bin < starts[i + 1]; ++bin) {
      path.overlap[i] += std::min(counts[2 * bin], counts[2 * bin + 1]);
    }
  }
  return has_spread;
}

}  // namespace

template <class T>
Index ccpca(CcpcaPath<T> path, Input<T> target, Input<T> rest, const double* alphas, double gamma,
            Scaling scaling) {
  const Standardised<T> table = standardise<T>(target, rest, scaling);
  find_components(path, table, alphas);
  const std::vector<bool> has_spread = measure<T>(path, table, target, rest);
  Index best = 0;
  for (Index i = 1; i < path.components.rows; ++i) {
    const bool eligible = has_spread[i] && path.variance[i] >= gamma * path.variance[0];
    if (eligible && path.overlap[i] < path.overlap[best]) best = i;
  }
  return best;
}

#define FCL_INSTANTIATE(T) \
  template Index ccpca<T>(CcpcaPath<T>, Input<T>, Input<T>, const double*, double, Scaling);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
