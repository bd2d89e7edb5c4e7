// The count, mean and scatter of a set of rows, which grow as rows are added.
#pragma once

#include "cpu/view.h"

namespace fcl::cpu {

// The scatter is the sum of the centred rows' outer products; a constant column's is exactly zero.
struct Moments {
  Index* count;
  double* mean;
  View<double> scatter;
};

// Adds every row, and updates only the scatter's lower triangle.
template <class T>
void add_moments(Moments total, Input<T> rows);

// Adds the rows that `part` describes, to the lower triangle alone.
void merge(Moments total, Moments part);

// Adds row i to totals[groups[i]], and keeps the scatters symmetric.
template <class T>
void add_group_moments(const Moments* totals, Index group_count, Input<T> rows,
                       const Index* groups);

}  // namespace fcl::cpu
