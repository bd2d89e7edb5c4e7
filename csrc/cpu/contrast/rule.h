// ccPCA's rule for choosing alpha (Algorithm 1 of the paper's supplement): the bins of each
// projection, the overlap in them, and the choice. Every route comes through these functions.
#pragma once

#include "cpu/contrast/projections.h"

namespace fcl::cpu {

// What is known of each axis before its rows are counted.
struct AxisSums {
  Index rows;
  Input<double> spreads;      // from add_spreads
  const double* means;        // of all rows' projections
  const double* terms;        // the summed variances of a projection's terms
  const Index* cluster_rows;  // of the axis's cluster
};

// Gives each axis its number of bins, their width by Scott's rule, and its cluster's variance once
// the projections span [0, 1]. An axis whose spread is only T's rounding has one bin.
template <class T>
void lay_bins(Index* bins, double* widths, T* variance, const AxisSums& sums);

// Each axis's rows that can be paired across the cluster and the rest, from add_histograms' counts.
void sum_overlaps(Index* overlap, Index axes, const Index* counts, const Index* starts);

// The first of a cluster's q alphas of least overlap, among those that keep enough variance.
template <class T>
Index choose_alpha(const Index* overlap, const T* variance, Index q, double gamma);

}  // namespace fcl::cpu
