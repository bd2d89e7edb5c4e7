// The covariances that ccPCA contrasts: a whole table's, and that of each cluster's rest.
#pragma once

#include <vector>

#include "cpu/contrast/projections.h"

namespace fcl::cpu {

enum class Scaling { kPooled, kSeparate, kNone };

template <class T>
struct ClusterPencils {
  Index rows;
  std::vector<Index> counts;                  // of each group
  std::vector<double> means;                  // [groups, d]
  std::vector<double> mean, variance, scale;  // of the whole table's columns
  std::vector<Index> varying;
  // Lower triangles, of the standardised columns that vary: the whole table's, then each rest's.
  std::vector<T> covariances;

  Input<T> covariance(Index index) const {
    return contiguous_view(covariances.data(), varying.size(), varying.size(), index);
  }
};

template <class T>
ClusterPencils<T> cluster_pencils(const std::vector<GroupedRows<T>>& parts, Index clusters,
                                  Scaling scaling);

}  // namespace fcl::cpu
