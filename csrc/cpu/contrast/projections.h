// Statistics of rows projected on many axes. Rows go through in blocks that stay in cache.
// Each call adds to its result, so a table may come in any number of chunks.
#pragma once

#include "cpu/view.h"

namespace fcl::cpu {

template <class T>
struct GroupedRows {
  Input<T> rows;
  // Each row's group, or null where all are in `group`.
  const Index* groups;
  Index group = 0;
};

// Axis j takes a row to (row - origin) . weights.row(j), and its cluster is the group owners[j].
// Where `weights` has no data, the rows are the projections already.
template <class T>
struct Axes {
  Index count;
  const T* origin;
  Input<T> weights;
  const Index* owners;
};

// The rows of the [4, axes] result of add_spreads.
enum Spread { kLeast, kGreatest, kSquares, kClusterSquares, kSpreadRows };

void clear_spreads(View<double> spreads);

// kClusterSquares sums the squared distances of the cluster's projections from `cluster_means`.
// `kept`, if given, gets the projections; its rows need room for whole vectors.
template <class T>
void add_spreads(View<double> spreads, GroupedRows<T> table, Axes<T> axes,
                 const double* cluster_means, View<T> kept = {});

// The limits of one call, within which bins' numbers and counts fit 32 bits.
inline constexpr Index kMostBins = Index{1} << 29, kMostRows = Index{1} << 31;

// Axis j has the bins [starts[j], starts[j + 1]), each widths[j] wide, from lows[j] on.
struct Bins {
  const double *lows, *widths;
  const Index* starts;
};

// `counts` holds two numbers a bin: the rest's and the cluster's.
template <class T>
void add_histograms(Index* counts, GroupedRows<T> table, Axes<T> axes, Bins bins);

}  // namespace fcl::cpu
