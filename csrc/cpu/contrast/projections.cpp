#include "cpu/contrast/projections.h"

#include <cstdint>
#include <mutex>

#include "cpu/contrast/centre.h"
#include "cpu/contrast/tasks.h"
#include "cpu/contrast/tridiagonal_top.h"
#include "cpu/gemm.h"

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

template <class T>
class Projector {
 public:
  Projector(GroupedRows<T> table, Axes<T> axes)
      : table_(table),
        axes_(axes),
        columns_(axes.weights.data ? copy_of<T>(axes.weights.transposed()) : Matrix<T>()),
        owners_(per_axis<Tag<T>>(axes, [&](Index j) { return axes.owners[j]; })) {}

  Index blocks() const { return ceil_div(table_.rows.rows, kBlockRows); }
  double work() const { return (columns_.rows + 16.0) * axes_.count * table_.rows.rows; }
  Mask<T> owners(Index first_axis) const { return load(owners_.data() + first_axis); }

  // Calls visit(projections, groups) for each block of rows in the range.
  template <class Visit>
  void for_each_block(Index begin, Index end, const Visit& visit) const {
    const Index d = columns_.rows;
    const Matrix<T> centred(kBlockRows, d), projections(kBlockRows, axes_.count);
    const Index padded = projections.padded_cols();
    Tag<T> groups[kBlockRows];
    std::fill_n(groups, kBlockRows, table_.group);
    for (Index top = begin * kBlockRows; top < end * kBlockRows; top += kBlockRows) {
      const Index rows = std::min(kBlockRows, table_.rows.rows - top);
      const Input<T> source = table_.rows.block(top, 0, rows, table_.rows.cols);
      if (table_.groups) std::copy_n(table_.groups + top, rows, groups);
      if (axes_.weights.data) {
        for (Index r = 0; r < rows; ++r) centre_row(centred.row(r), source.row(r), axes_.origin, d);
        gemm<T>(projections.block(0, 0, rows, padded), centred.block(0, 0, rows, d),
                columns_.block(0, 0, d, padded));
      } else {
        convert(projections.block(0, 0, rows, axes_.count), source);
      }
      visit(Input<T>(projections.block(0, 0, rows, axes_.count)), groups);
    }
  }

 private:
  GroupedRows<T> table_;
  Axes<T> axes_;
  Matrix<T> columns_;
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
  const Projector<T> projector(table, axes);
  const Scratch<T> means = per_axis<T>(axes, [&](Index j) { return cluster_means[j]; });
  const Index blocks = projector.blocks(), slabs = std::min(blocks, kMostSlabs);
  const Matrix<double> partial(slabs * kSpreadRows, round_up(axes.count, L));
  const auto of_slab = [&](Index s) {
    return partial.block(s * kSpreadRows, 0, kSpreadRows, partial.cols);
  };

  run_tasks(slabs, projector.work() / std::max<Index>(slabs, 1), [&](Index slab) {
    const View<double> sums = of_slab(slab);
    clear_spreads(sums);
    const Index begin = blocks * slab / slabs, end = blocks * (slab + 1) / slabs;
    projector.for_each_block(begin, end, [&](Input<T> projections, const Tag<T>* groups) {
      for (Index j = 0; j < axes.count; j += L) {
        const Vec<T> mean = load(means.data() + j);
        const Mask<T> owners = projector.owners(j);
        Vec<T> least = load(projections.data + j), greatest = least, squares{}, cluster_squares{};
        for (Index r = 0; r < projections.rows; ++r) {
          const Vec<T> p = load(projections.row(r) + j);
          const Vec<T> offset = owners == groups[r] ? p - mean : Vec<T>{};
          least = p < least ? p : least;
          greatest = greater(p, greatest);
          squares += p * p;
          cluster_squares += offset * offset;
        }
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
  const Projector<T> projector(table, axes);
  const Index cell_count = 2 * bins.starts[axes.count];
  const auto lows = per_axis<T>(axes, [&](Index j) { return bins.lows[j]; });
  const auto scales = per_axis<T>(axes, [&](Index j) { return 1 / bins.widths[j]; });
  const auto lasts = per_axis<T>(axes, [&](Index j) {
    const Index last = bins.starts[j + 1] - bins.starts[j] - 1;
    return last < (1 << 24) ? last : last & ~Index{31};  // What float32 holds without rounding up.
  });
  const auto starts = per_axis<std::int32_t>(axes, [&](Index j) { return 2 * bins.starts[j]; });

  std::mutex counts_lock;
  parallel_for(projector.blocks(), projector.work(), [&](Index begin, Index end) {
    const Scratch<Index> own(cell_count);
    std::fill_n(own.data(), cell_count, 0);
    projector.for_each_block(begin, end, [&](Input<T> projections, const Tag<T>* groups) {
      Cells<T> cells[kBlockRows];
      for (Index j = 0; j < axes.count; j += L) {
        const Vec<T> low = load(&lows[j]), scale = load(&scales[j]), last = load(&lasts[j]);
        const Mask<T> owners = projector.owners(j);
        Cells<T> start;
        std::memcpy(&start, &starts[j], sizeof start);
        for (Index r = 0; r < projections.rows; ++r) {
          // Clamped so that even NaN, from rows changed since the last pass, lands in a bin.
          const Vec<T> place = greater((load(projections.row(r) + j) - low) * scale, Vec<T>{});
          const Cells<T> bin = __builtin_convertvector(place < last ? place : last, Cells<T>);
          cells[r] = start + bin + bin - __builtin_convertvector(owners == groups[r], Cells<T>);
        }
        Index* const totals = own.data();
        if (j + L <= axes.count) {
          for (Index r = 0; r < projections.rows; ++r) {
            for (int i = 0; i < L; ++i) ++totals[cells[r][i]];
          }
        } else {
          for (Index r = 0; r < projections.rows; ++r) {
            for (int i = 0; i < axes.count - j; ++i) ++totals[cells[r][i]];
          }
        }
      }
    });
    const std::lock_guard<std::mutex> guard(counts_lock);
    for (Index cell = 0; cell < cell_count; ++cell) counts[cell] += own[cell];
  });
}

#define FCL_INSTANTIATE(T)                                                            \
  template void add_spreads<T>(View<double>, GroupedRows<T>, Axes<T>, const double*); \
  template void add_histograms<T>(Index*, GroupedRows<T>, Axes<T>, Bins);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
