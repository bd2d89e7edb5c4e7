// The first pass: each projection's range and sums of squares.
#include <functional>

#include "cpu/contrast/pass.h"
#include "cpu/tasks.h"

namespace fcl::cpu {
namespace {

// Sums of squares are kept by slab, so that their order does not depend on the threads.
constexpr Index kMostSlabs = 64;

template <class T>
void merge_spreads(View<double> total, Input<T> part) {
  const auto merge = [&](Spread kind, auto combine) {
    std::transform(total.row(kind), total.row(kind) + total.cols, part.row(kind), total.row(kind),
                   combine);
  };
  merge(kLeast, [](double a, double b) { return b < a ? b : a; });
  merge(kGreatest, [](double a, double b) { return greater(b, a); });
  merge(kSquares, std::plus<double>());
  merge(kClusterSquares, std::plus<double>());
}

}  // namespace

void clear_spreads(View<double> spreads) {
  fill(spreads, 0);
  std::fill_n(spreads.row(kLeast), spreads.cols, std::numeric_limits<double>::infinity());
  std::fill_n(spreads.row(kGreatest), spreads.cols, -std::numeric_limits<double>::infinity());
}

template <class T>
void add_spreads(View<double> spreads, GroupedRows<T> table, Axes<T> axes,
                 const double* cluster_means, View<T> kept) {
  constexpr int L = kLanes<T>;
  const Pass<T> pass(table, axes);
  const Scratch<T> means = per_axis<T>(axes, [&](Index j) { return cluster_means[j]; });
  const Index blocks = pass.blocks(), slabs = std::min(blocks, kMostSlabs);
  const Matrix<double> partial(slabs * kSpreadRows, axes.count);
  const auto of_slab = [&](Index s) {
    return partial.block(s * kSpreadRows, 0, kSpreadRows, partial.cols);
  };

  run_tasks(slabs, pass.work() / std::max<Index>(slabs, 1), [&](Index slab) {
    const View<double> sums = of_slab(slab);
    clear_spreads(sums);
    const Matrix<T> found(kSpreadRows, axes.count);
    const Index begin = blocks * slab / slabs, end = blocks * (slab + 1) / slabs;
    pass.for_each_block(begin, end, kept, [&](Input<T> projections, auto group_of, Input<T>) {
      for (Index j = 0; j < axes.count; j += L) {
        const Vec<T> mean = load(means.data() + j);
        const Mask<T> owners = pass.owners(j);
        Vec<T> least = load(projections.data + j), greatest = least, squares{}, cluster_squares{};
        const auto visit_row = [&](Index r, Vec<T>& all, Vec<T>& cluster) {
          const Vec<T> p = load(projections.row(r) + j);
          const Vec<T> offset = owners == group_of(r) ? p - mean : Vec<T>{};
          least = p < least ? p : least;
          greatest = greater(p, greatest);
          all += p * p;
          cluster += offset * offset;
        };
        // Odd rows have sums of their own, so that no addition waits for the last.
        Vec<T> odd_squares{}, odd_cluster_squares{};
        for (Index r = 0; r + 1 < projections.rows; r += 2) {
          visit_row(r, squares, cluster_squares);
          visit_row(r + 1, odd_squares, odd_cluster_squares);
        }
        if (projections.rows % 2) visit_row(projections.rows - 1, squares, cluster_squares);
        squares += odd_squares;
        cluster_squares += odd_cluster_squares;
        store(found.row(kLeast) + j, least);
        store(found.row(kGreatest) + j, greatest);
        store(found.row(kSquares) + j, squares);
        store(found.row(kClusterSquares) + j, cluster_squares);
      }
      merge_spreads<T>(sums, found);
    });
  });
  for (Index slab = 0; slab < slabs; ++slab) merge_spreads<double>(spreads, of_slab(slab));
}

#define FCL_INSTANTIATE(T) \
  template void add_spreads<T>(View<double>, GroupedRows<T>, Axes<T>, const double*, View<T>);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
