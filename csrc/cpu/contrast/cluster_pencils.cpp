#include "cpu/contrast/cluster_pencils.h"

#include <stdexcept>
#include <string>

#include "cpu/contrast/moments.h"
#include "cpu/matrix.h"
#include "cpu/tasks.h"

namespace fcl::cpu {
namespace {

// The moments of several sets of rows, all empty at first.
struct Sets {
  Sets(Index sets, Index d) : d(d), counts(sets), means(sets * d), scatters(sets * d, d) {
    fill(scatters, 0);
  }
  Moments operator[](Index set) {
    return {&counts[set], &means[set * d], scatters.block(set * d, 0, d, d)};
  }

  Index d;
  std::vector<Index> counts;
  std::vector<double> means;
  Matrix<double> scatters;
};

// A deviation that T could not divide by counts as none.
template <class T>
bool varies(double variance) {
  return std::sqrt(variance) > std::numeric_limits<T>::min();
}

template <class T>
double scale_of(Moments moments, Index column, Scaling scaling) {
  const double variance = moments.scatter(column, column) / *moments.count;
  return scaling != Scaling::kNone && varies<T>(variance) ? std::sqrt(variance) : 1;
}

template <class T>
void write_covariance(ClusterPencils<T>& table, Index index, Moments moments, Moments scaled_as,
                      Scaling scaling) {
  const std::vector<Index>& columns = table.varying;
  const Index size = columns.size();
  const Scratch<double> weights(size);
  for (Index i = 0; i < size; ++i)
    weights[i] = 1 / (scale_of<T>(scaled_as, columns[i], scaling) * std::sqrt(*moments.count - 1));
  const View<T> covariance = contiguous_view(table.covariances.data(), size, size, index);
  for_each_triangle_row(size, [&](Index i) {
    const double* scatter = moments.scatter.row(columns[i]);
    for (Index j = 0; j <= i; ++j)
      covariance.row(i)[j] = static_cast<T>(scatter[columns[j]] * weights[i] * weights[j]);
  });
}

}  // namespace

template <class T>
ClusterPencils<T> cluster_pencils(const std::vector<GroupedRows<T>>& parts, Index clusters,
                                  Scaling scaling) {
  const Index d = parts[0].rows.cols;
  Sets groups(clusters + 1, d), rests(clusters, d);
  for (const GroupedRows<T>& part : parts) {
    if (!part.groups) {
      add_moments<T>(groups[part.group], part.rows);
      continue;
    }
    std::vector<Moments> totals;
    for (Index group = 0; group <= clusters; ++group) totals.push_back(groups[group]);
    add_group_moments<T>(totals.data(), clusters + 1, part.rows, part.groups);
  }
  ClusterPencils<T> table{0, groups.counts, groups.means, {}, {}, {}, {}, {}};

  // A rest is the groups before its cluster and those after; subtracting would cancel digits.
  for (Index cluster = 1; cluster < clusters; ++cluster) {
    merge(rests[cluster], rests[cluster - 1]);
    merge(rests[cluster], groups[cluster - 1]);
  }
  const Moments whole = groups[clusters];
  for (Index cluster = clusters - 1; cluster >= 0; --cluster) {
    merge(rests[cluster], whole);
    merge(whole, groups[cluster]);
  }

  table.rows = *whole.count;
  table.mean.assign(whole.mean, whole.mean + d);
  table.variance = table.scale = table.mean;
  for (Index j = 0; j < d; ++j) {
    if (!std::isfinite(whole.scatter(j, j))) {
      throw std::invalid_argument("column " + std::to_string(j) +
                                  " (counting from 0) holds NaN, infinity or values too large to "
                                  "square; fill or drop them first");
    }
    table.variance[j] = whole.scatter(j, j) / table.rows;
    table.scale[j] = scale_of<T>(whole, j, scaling);
    if (varies<T>(table.variance[j])) table.varying.push_back(j);
  }
  table.covariances.resize((clusters + 1) * table.varying.size() * table.varying.size());
  write_covariance(table, 0, whole, whole, scaling);
  for (Index cluster = 0; cluster < clusters; ++cluster) {
    const Moments rest = rests[cluster];
    write_covariance(table, 1 + cluster, rest, scaling == Scaling::kSeparate ? rest : whole,
                     scaling);
  }
  return table;
}

#define FCL_INSTANTIATE(T) \
  template ClusterPencils<T> cluster_pencils<T>(const std::vector<GroupedRows<T>>&, Index, Scaling);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
