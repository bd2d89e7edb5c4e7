#include "cpu/contrast/projections.h"

#include <cstdint>
#include <mutex>

#include "cpu/contrast/projector.h"
#include "cpu/contrast/tasks.h"
#include "cpu/contrast/tridiagonal_top.h"

namespace fcl::cpu {
namespace {

constexpr Index kBlockRows = 96;
// Sums of squares are kept by slab, so that their order does not depend on the threads.
constexpr Index kMostSlabs = 64;

template <class T>
using Cells = typename VectorOf<std::int32_t, 4 * kLanes<T>>::Type;
// An integer as wide as T, to compare in the same lanes.
template <class T>
using Tag = std::remove_reference_t<decltype(Mask<T>{}[0])>;

// A value for each axis, padded with zeros to whole vectors.
template <class Entry, class T, class Get>
Scratch<Entry> per_axis(const Axes<T>& axes, const Get& get) {
  const Index padded = round_up(axes.count, kLanes<T>);
  Scratch<Entry> values(padded);
  for (Index j = 0; j < padded; ++j) values[j] = j < axes.count ? static_cast<Entry>(get(j)) : 0;
  return values;
}

// One pass over a table.
template <class T>
class Pass {
 public:
  Pass(GroupedRows<T> table, Axes<T> axes)
      : table_(table),
        axes_(axes.count),
        projector_(axes),
        owners_(per_axis<Tag<T>>(axes, [&](Index j) { return axes.owners[j]; })) {}

  Index blocks() const { return ceil_div(table_.rows.rows, kBlockRows); }
  double work() const { return (table_.rows.cols + 16.0) * axes_ * table_.rows.rows; }
  Mask<T> owners(Index first_axis) const { return load(owners_.data() + first_axis); }

  // Calls visit(projections, groups) for each block of rows in the range.
  template <class Visit>
  void for_each_block(Index begin, Index end, const Visit& visit) const {
    const Matrix<T> block(kBlockRows, axes_);
    Tag<T> groups[kBlockRows];
    std::fill_n(groups, kBlockRows, table_.group);
    for (Index top = begin * kBlockRows; top < end * kBlockRows; top += kBlockRows) {
      const Index rows = std::min(kBlockRows, table_.rows.rows - top);
      const View<T> projections = block.block(0, 0, rows, block.padded_cols());
      if (table_.groups) std::copy_n(table_.groups + top, rows, groups);
      projector_.project(projections, table_.rows.block(top, 0, rows, table_.rows.cols));
      visit(projections, groups);
    }
  }

 private:
  GroupedRows<T> table_;
  Index axes_;
  Projector<T> projector_;
  Scratch<Tag<T>> owners_;
};

void merge_spread(View<double> spreads, Index j, double least, double greatest, double squares,
                  double cluster_squares) {
  spreads(kLeast, j) = std::min(spreads(kLeast, j), least);
  spreads(kGreatest, j) = std::max(spreads(kGreatest, j), greatest);
  spreads(kSquares, j) += squares;
  spreads(kClusterSquares, j) += cluster_squares;
}

}  // namespace

void clear_spreads(View<double> spreads) {
  fill(spreads, 0);
  std::fill_n(spreads.row(kLeast), spreads.cols, std::numeric_limits<double>::infinity());
  std::fill_n(spreads.row(kGreatest), spreads.cols, -std::numeric_limits<double>::infinity());
}

template <class T>
void add_spreads(View<double> spreads, GroupedRows<T> table, Axes<T> axes,
                 const double* cluster_means) {
  constexpr int L = kLanes<T>;
  const Pass<T> pass(table, axes);
  const Scratch<T> means = per_axis<T>(axes, [&](Index j) { return cluster_means[j]; });
  const Index blocks = pass.blocks(), slabs = std::min(blocks, kMostSlabs);
  const Matrix<double> partial(slabs * kSpreadRows, round_up(axes.count, L));
  const auto of_slab = [&](Index s) {
    return partial.block(s * kSpreadRows, 0, kSpreadRows, partial.cols);
  };

  run_tasks(slabs, pass.work() / std::max<Index>(slabs, 1), [&](Index slab) {
    const View<double> sums = of_slab(slab);
    clear_spreads(sums);
    const Index begin = blocks * slab / slabs, end = blocks * (slab + 1) / slabs;
    pass.for_each_block(begin, end, [&](Input<T> projections, const Tag<T>* groups) {
      for (Index j = 0; j < axes.count; j += L) {
        const Vec<T> mean = load(means.data() + j);
        const Mask<T> owners = pass.owners(j);
        Vec<T> least = load(projections.data + j), greatest = least, squares{}, cluster_squares{};
        const auto visit_row = [&](Index r, Vec<T>& all, Vec<T>& cluster) {
          const Vec<T> p = load(projections.row(r) + j);
          const Vec<T> offset = owners == groups[r] ? p - mean : Vec<T>{};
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
        for (int i = 0; i < L; ++i) {
          merge_spread(sums, j + i, least[i], greatest[i], squares[i], cluster_squares[i]);
        }
      }
    });
  });
  for (Index slab = 0; slab < slabs; ++slab) {
    const View<double> sums = of_slab(slab);
    for (Index j = 0; j < axes.count; ++j) {
      merge_spread(spreads, j, sums(kLeast, j), sums(kGreatest, j), sums(kSquares, j),
                   sums(kClusterSquares, j));
    }
  }
}

template <class T>
void add_histograms(Index* counts, GroupedRows<T> table, Axes<T> axes, Bins bins) {
  constexpr int L = kLanes<T>;
  const Pass<T> pass(table, axes);
  // A thread's counts are 32-bit, the rest's before the cluster's, so that they stay in L1.
  const Index bin_count = bins.starts[axes.count];
  const std::int32_t plane = bin_count + L;
  const auto lows = per_axis<T>(axes, [&](Index j) { return bins.lows[j]; });
  const auto scales = per_axis<T>(axes, [&](Index j) { return 1 / bins.widths[j]; });
  const auto lasts = per_axis<T>(axes, [&](Index j) {
    const Index last = bins.starts[j + 1] - bins.starts[j] - 1;
    return last < (1 << 24) ? last : last & ~Index{31};  // What float32 holds without rounding up.
  });
  const auto starts = per_axis<std::int32_t>(axes, [&](Index j) { return bins.starts[j]; });
  // Each lane of padding counts into a spare bin of its own.
  for (Index j = axes.count; j % L != 0; ++j) starts[j] = bin_count + j % L;

  std::mutex counts_lock;
  parallel_for(pass.blocks(), pass.work(), [&](Index begin, Index end) {
    const Scratch<std::uint32_t> own(2 * plane);
    std::fill_n(own.data(), 2 * plane, 0);
    pass.for_each_block(begin, end, [&](Input<T> projections, const Tag<T>* groups) {
      Cells<T> cells[kBlockRows];
      for (Index j = 0; j < axes.count; j += L) {
        const Vec<T> low = load(&lows[j]), scale = load(&scales[j]), last = load(&lasts[j]);
        const Mask<T> owners = pass.owners(j);
        Cells<T> start;
        std::memcpy(&start, &starts[j], sizeof start);
        const auto locate = [&](Index r) {
          // Clamped so that even NaN, from rows changed since the last pass, lands in a bin.
          const Vec<T> place = greater((load(projections.row(r) + j) - low) * scale, Vec<T>{});
          const Cells<T> bin = __builtin_convertvector(place < last ? place : last, Cells<T>);
          cells[r] = start + bin + (__builtin_convertvector(owners == groups[r], Cells<T>) & plane);
        };
        std::uint32_t* const totals = own.data();
        const auto count = [&](Index r) {
          for (int i = 0; i < L; ++i) ++totals[cells[r][i]];
        };
        // Locating runs ahead of counting, so the vector and scalar units work at the same time.
        const Index rows = projections.rows, ahead = std::min<Index>(rows, 8);
        for (Index r = 0; r < ahead; ++r) locate(r);
        for (Index r = ahead; r < rows; ++r) {
          locate(r);
          count(r - ahead);
        }
        for (Index r = rows - ahead; r < rows; ++r) count(r);
      }
    });
    const std::lock_guard<std::mutex> guard(counts_lock);
    for (Index bin = 0; bin < bin_count; ++bin) {
      counts[2 * bin] += own[bin];
      counts[2 * bin + 1] += own[plane + bin];
    }
  });
}

#define FCL_INSTANTIATE(T)                                                            \
  template void add_spreads<T>(View<double>, GroupedRows<T>, Axes<T>, const double*); \
  template void add_histograms<T>(Index*, GroupedRows<T>, Axes<T>, Bins);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
