// The second pass: each projection's histogram, for the cluster and for the rest.
#include <atomic>
#include <cstdint>
#include <mutex>

#include "cpu/contrast/pass.h"

namespace fcl::cpu {
namespace {

constexpr Index kMostRuns = 64;

template <class T>
using Cells = typename VectorOf<std::int32_t, 4 * kLanes<T>>::Type;

// The bins of a vector of axes. A cluster's counts lie `plane` beyond the rest's.
template <class T>
struct Binning {
  Vec<T> low, scale, last;
  Mask<T> owners;
  Cells<T> start;
  std::int32_t plane;
};

// Counts the leading lanes. The arguments are copies, which need not be read again after a count.
template <class T, int Counted, class GroupOf>
void count_strip(std::uint32_t* counts, Input<T> strip, Binning<T> bins, GroupOf group_of,
                 Input<T> upcoming) {
  Cells<T> cells[kPassRows];
  const auto locate = [&](Index r) {
    // Clamped so that even NaN, from rows changed since the last pass, lands in a bin.
    const Vec<T> place = (greater(load(strip.row(r)), bins.low) - bins.low) * bins.scale;
    const Cells<T> bin = __builtin_convertvector(place < bins.last ? place : bins.last, Cells<T>);
    const Cells<T> inside = __builtin_convertvector(bins.owners == group_of(r), Cells<T>);
    cells[r] = bin + (bins.start + (inside & bins.plane));
  };
  const auto count = [&](Index r) {
    __builtin_prefetch(upcoming.row(r));
    // Loads limit this loop, so one fetches two cells.
    for (int i = 0; i < Counted; i += 2) {
      std::uint64_t pair;
      std::memcpy(&pair, reinterpret_cast<const char*>(cells + r) + 4 * i, sizeof pair);
      ++counts[pair & 0xffffffff];
      ++counts[pair >> 32];
    }
  };
  // Locating runs ahead of counting, so the vector and scalar units work at the same time.
  const Index ahead = std::min<Index>(strip.rows, 16);
  for (Index r = 0; r < ahead; ++r) locate(r);
  for (Index r = ahead; r < strip.rows; ++r) {
    locate(r);
    count(r - ahead);
  }
  for (Index r = strip.rows - ahead; r < strip.rows; ++r) count(r);
}

}  // namespace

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

  // Counts add up in any order, so each thread takes the next run of blocks when it comes free.
  const Index blocks = pass.blocks(), run = ceil_div(blocks, kMostRuns);
  std::atomic<Index> next{0};
  std::mutex counts_lock;
  parallel_for(blocks, pass.work(), [&](Index, Index) {
    const Scratch<std::uint32_t> own(2 * plane);
    std::fill_n(own.data(), 2 * plane, 0);
    const auto count_block = [&](Input<T> projections, auto group_of, Input<T> upcoming) {
      for (Index j = 0; j < axes.count; j += L) {
        Binning<T> binning{load(&lows[j]), load(&scales[j]), load(&lasts[j]), pass.owners(j), {},
                           plane};
        std::memcpy(&binning.start, &starts[j], sizeof binning.start);
        // The default 40 axes end in half a vector of AVX-512.
        using GroupOf = decltype(group_of);
        const auto count = axes.count - j > L / 2 ? count_strip<T, L, GroupOf>
                                                  : count_strip<T, std::max(L / 2, 2), GroupOf>;
        count(own.data(), projections.block(0, j, projections.rows, L), binning, group_of,
              upcoming.block(0, std::min(j, upcoming.cols - 1), upcoming.rows, 1));
      }
    };
    for (Index begin; (begin = next.fetch_add(run)) < blocks;) {
      pass.for_each_block(begin, std::min(begin + run, blocks), {}, count_block);
    }
    const std::lock_guard<std::mutex> guard(counts_lock);
    for (Index bin = 0; bin < bin_count; ++bin) {
      counts[2 * bin] += own[bin];
      counts[2 * bin + 1] += own[plane + bin];
    }
  });
}

template void add_histograms<float>(Index*, GroupedRows<float>, Axes<float>, Bins);
template void add_histograms<double>(Index*, GroupedRows<double>, Axes<double>, Bins);

}  // namespace fcl::cpu
