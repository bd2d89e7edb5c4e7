#include "cpu/contrast/sparse.h"

#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "cpu/matrix.h"
#include "cpu/tasks.h"

namespace fcl::cpu {
namespace {

constexpr int kStep = 8;
// A run of this many non-zeros for each column repays bringing a panel into the cache.
constexpr Index kEntriesPerColumn = 32, kMostRunRows = 4096;
// Beside a panel that never leaves the cache, a run is short enough to stay there too.
constexpr Index kCachedRunEntries = 4096;
// A band of a panel fits any L2 cache, unless a row would have too few entries in each.
constexpr Index kBandBytes = 384 << 10, kLeastBandEntries = 96;

// A panel gives each column one line of lanes, which a non-zero touches.
template <class T, int Bytes>
struct PanelLine {
  static constexpr int kLanes = Bytes / sizeof(T);
  static constexpr int kPartBytes = std::min<int>(Bytes, kVectorBytes), kParts = Bytes / kPartBytes;

  typename VectorOf<T, kPartBytes>::Type parts[kParts];

  __attribute__((always_inline)) void add(T factor, const PanelLine& other) {
    for (int i = 0; i < kParts; ++i) parts[i] += factor * other.parts[i];
  }
  void add(const PanelLine& factors, const PanelLine& other) {
    for (int i = 0; i < kParts; ++i) parts[i] += factors.parts[i] * other.parts[i];
  }
  T* lanes() { return reinterpret_cast<T*>(parts); }
};

// Some of a table's rows, in a run of the order in which a pass takes them.
struct Slab {
  Index begin, end;
};

template <class Rows>
Index entries_of(const Rows& table) {
  Index entries = 0;
  for (Index i = 0; i < table.rows; ++i) entries += table.ends[i] - table.starts[i];
  return entries;
}

// How many non-zeros a slab should have. This follows from the table alone, and is enough to pay
// for clearing and adding up a panel.
Index slab_entries(Index entries, Index cols) {
  Index slabs = 1;
  const Index least = std::max(12 * cols, Index{1} << 16);
  // Once a few threads have work, longer runs save more than further runs would.
  while (2 * slabs * least * (slabs < 4 ? 1 : 8) <= entries) slabs *= 2;
  return ceil_div(entries, slabs);
}

// Cuts a run of `order` into slabs of about `size` non-zeros.
template <class Rows>
void add_slabs(std::vector<Slab>& slabs, const Rows& table, const Index* order, Slab run,
               Index size) {
  Index seen = 0;
  for (Index at = run.begin; at < run.end; ++at) {
    seen += table.ends[order[at]] - table.starts[order[at]];
    if (seen > size || at + 1 == run.end) {
      slabs.push_back({std::exchange(run.begin, at + 1), at + 1});
      seen = 0;
    }
  }
}

// The order of a pass and its slabs. No slab mixes a group that owns a lane with another group.
struct Route {
  template <class Rows>
  Route(const Rows& table, Index size, Owners owners = {}, Index lanes = 0) : order(table.rows) {
    // Each row goes with the first lane that its group owns, or after them all.
    std::vector<Index> firsts(table.rows, lanes), edges(lanes + 2);
    for (Index i = 0; i < table.rows; ++i) {
      if (lanes > 0) {
        firsts[i] = std::find(owners.lanes, owners.lanes + lanes, owners.rows[i]) - owners.lanes;
      }
      ++edges[firsts[i] + 1];
    }
    std::partial_sum(edges.begin(), edges.end(), edges.begin());
    std::vector<Index> next = edges;
    for (Index i = 0; i < table.rows; ++i) order[next[firsts[i]]++] = i;
    for (Index lane = lanes; lane >= 0; --lane) {
      add_slabs(slabs, table, order.data(), {edges[lane], edges[lane + 1]}, size);
    }
  }

  std::vector<Index> order;
  std::vector<Slab> slabs;
};

template <class Column>
void check_columns(const Column* first, const Column* last, Index cols) {
  std::make_unsigned_t<Column> greatest = 0;
  for (const Column* at = first; at < last; ++at) {
    greatest = std::max<decltype(greatest)>(greatest, *at);
  }
  if (first < last && greatest >= static_cast<std::uint64_t>(cols)) {
    throw std::invalid_argument("a sparse matrix has a column number outside its shape");
  }
}

// Calls body(line, first lane, lanes) for each group of lanes. A whole cache line serves the most
// vectors at a time; for a few, a part of one keeps more columns in the nearest cache.
template <class T, class Body>
void for_each_panel(Index count, const Body& body) {
  constexpr Index kMostLanes = kCacheLine / sizeof(T);
  for (Index first = 0; first < count; first += kMostLanes) {
    const Index lanes = std::min(kMostLanes, count - first);
    if (lanes * sizeof(T) <= 16) {
      body(PanelLine<T, 16>{}, first, lanes);
    } else if (lanes * sizeof(T) <= 32) {
      body(PanelLine<T, 32>{}, first, lanes);
    } else {
      body(PanelLine<T, kCacheLine>{}, first, lanes);
    }
  }
}

template <class Line, class T>
void fill_panel(Line* panel, Input<T> weights) {
  if (weights.rows < Line::kLanes) std::fill_n(panel, weights.cols, Line{});
  const View<T> lanes = contiguous_view(panel->lanes(), weights.cols, Line::kLanes);
  copy<T>(lanes.block(0, 0, weights.cols, weights.rows), weights.transposed());
}

// Calls visit(chain, column, value) for some entries, and meanwhile fetches as many from `ahead`
// on.
template <int Chains, class Rows, class Visit>
__attribute__((always_inline)) inline void for_each_entry(const Rows& table, Index at, Index last,
                                                          Index ahead, const Visit& visit) {
  const auto* columns = table.columns;
  const auto* values = table.values;
  for (; at + kStep <= last; at += kStep, ahead += kStep) {
    __builtin_prefetch(columns + ahead, 0, 2);
    __builtin_prefetch(values + ahead, 0, 2);
#pragma GCC unroll 8
    for (int i = 0; i < kStep; ++i) visit(i % Chains, columns[at + i], values[at + i]);
  }
  for (; at < last; ++at) visit(0, columns[at], values[at]);
}

// A run of rows that meets a panel one band of columns at a time, so that the band stays in cache.
template <class Line, class Rows>
class Run {
 public:
  // Takes as many of the `most` listed rows as repay bringing a panel into the cache.
  Run(const Rows& table, const Index* rows, Index most) : table_(table), rows_(rows), most_(most) {
    const Index panel_bytes = table.cols * sizeof(Line);
    const Index enough =
        panel_bytes <= kBandBytes ? kCachedRunEntries : kEntriesPerColumn * table.cols;
    Index entries = 0;
    for (; count < std::min(most, kMostRunRows) && entries <= enough; ++count) {
      entries += table.ends[rows[count]] - table.starts[rows[count]];
    }
    bands_ = std::clamp<Index>(entries / count / kLeastBandEntries, 1,
                               ceil_div(panel_bytes, kBandBytes));
    cuts_.resize((bands_ + 1) * count);
    along = Scratch<Line>(count);
  }

  // Sets `along` to the rows times the panel. It comes first, since it also cuts and checks them.
  // Not inlined, which would compile its unrolled loops for every caller.
  __attribute__((noinline)) void project(const Line* panel) {
    constexpr int kChains = std::max(4 / Line::kParts, 2);
    for (Index i = 0; i < count; ++i) cuts_[i] = table_.starts[rows_[i]];
    for (Index band = 0; band < bands_; ++band) {
      const Index edge = table_.cols * (band + 1) / bands_;
      for (Index i = 0; i < count; ++i) {
        const Index first = cuts_[band * count + i], end = table_.ends[rows_[i]];
        Index last = band + 1 == bands_ ? end : first;
        while (last + kStep <= end && table_.columns[last + kStep - 1] < edge) last += kStep;
        cuts_[(band + 1) * count + i] = last;
        check_columns(table_.columns + first, table_.columns + last, table_.cols);
        Line chains[kChains] = {};
        if (band > 0) chains[0] = along[i];
        for_each_entry<kChains>(
            table_, first, last, ahead(band, i),
            [&](int chain, Index column, auto value) { chains[chain].add(value, panel[column]); });
        for (int chain = 1; chain < kChains; ++chain) chains[0].add(1, chains[chain]);
        along[i] = chains[0];
      }
    }
  }

  // Adds the rows, each times its line of `along`.
  void add_to(Line* share) const {
    for (Index band = 0; band < bands_; ++band) {
      for (Index i = 0; i < count; ++i) {
        for_each_entry<1>(table_, cuts_[band * count + i], cuts_[(band + 1) * count + i],
                          ahead(band, i), [share, own = along[i]](int, Index column, auto value) {
                            share[column].add(value, own);
                          });
      }
    }
  }

  Index count = 0;
  Scratch<Line> along;

 private:
  Index ahead(Index band, Index i) const {
    if (bands_ == 1) return table_.starts[rows_[std::min(i + 2, most_ - 1)]];
    return cuts_[band * count + std::min(i + 2, count - 1)];
  }

  const Rows& table_;
  const Index* rows_;
  Index most_, bands_;
  std::vector<Index> cuts_;  // [bands + 1, count]
};

// Calls body(run, its rows) for the runs of a slab, each projected on the panel.
template <class Line, class Rows, class Body>
void for_each_run(const Rows& table, const Route& route, Slab slab, const Line* panel,
                  const Body& body) {
  for (Index at = slab.begin; at < slab.end;) {
    Run<Line, Rows> run(table, &route.order[at], slab.end - at);
    run.project(panel);
    body(run, &route.order[at]);
    at += run.count;
  }
}

template <class Line, class T>
void add_panel(View<T> totals, Line* panel) {
  for (Index first = 0; first < totals.cols; first += 64) {
    const Index last = std::min(first + 64, totals.cols);
    for (Index lane = 0; lane < totals.rows; ++lane) {
      T* row = totals.row(lane);
      for (Index j = first; j < last; ++j) row[j] += panel[j].lanes()[lane];
    }
  }
}

}  // namespace

template <class T, class Value, class Column>
void project_sparse(View<T> projections, SparseRows<Value, Column> table, Input<T> weights) {
  const Index size = slab_entries(entries_of(table), table.cols);
  const Route route(table, size);
  for_each_panel<T>(weights.rows, [&](auto line, Index first, Index lanes) {
    using Line = decltype(line);
    const Scratch<Line> panel(table.cols);
    fill_panel<Line, T>(panel.data(), weights.block(first, 0, lanes, table.cols));
    run_tasks(route.slabs.size(), 32.0 * size, [&](Index slab) {
      for_each_run(table, route, route.slabs[slab], panel.data(),
                   [&](auto& run, const Index* rows) {
                     for (Index i = 0; i < run.count; ++i) {
                       std::copy_n(run.along[i].lanes(), lanes, projections.row(rows[i]) + first);
                     }
                   });
    });
  });
}

template <class T, class Value, class Column>
void add_sparse_scatter(View<T> totals, View<T> factors, SparseRows<Value, Column> table,
                        Input<T> weights, const T* centres, Owners owners) {
  const Index d = table.cols, size = slab_entries(entries_of(table), d);
  const Index sides = owners.lanes ? 2 : 1;
  for_each_panel<T>(weights.rows, [&](auto line, Index first, Index lanes) {
    using Line = decltype(line);
    const Route route = owners.lanes
                            ? Route(table, size, {owners.rows, owners.lanes + first}, lanes)
                            : Route(table, size);
    const Index slabs = route.slabs.size(), wave = std::min<Index>(slabs, available_threads());
    const Scratch<Line> panel(d), shares(wave * d), sums(sides * d);
    fill_panel<Line, T>(panel.data(), weights.block(first, 0, lanes, d));
    std::fill_n(sums.data(), sides * d, Line{});
    // For each task, a 1 in the lanes that its slab's group does not own, and then in the others.
    const Scratch<Line> masks(2 * wave);
    for (Index done = 0; done < slabs; done += wave) {
      const Index count = std::min(wave, slabs - done);
      run_tasks(count, 64.0 * size, [&](Index task) {
        const Slab slab = route.slabs[done + task];
        Line* share = shares.data() + task * d;
        std::fill_n(share, d, Line{});
        for_each_run(table, route, slab, panel.data(), [&](auto& run, const Index* rows) {
          for (Index i = 0; i < run.count; ++i) {
            T *own = factors.row(rows[i]) + first, *along = run.along[i].lanes();
            for (Index lane = 0; lane < lanes; ++lane) {
              along[lane] = own[lane] *= along[lane] - centres[first + lane];
            }
          }
          run.add_to(share);
        });
        masks[2 * task] = masks[2 * task + 1] = Line{};
        for (Index lane = 0; lane < lanes; ++lane) {
          const bool is_own =
              owners.lanes && owners.rows[route.order[slab.begin]] == owners.lanes[first + lane];
          masks[2 * task + is_own].lanes()[lane] = 1;
        }
      });
      parallel_for(d, 64.0 * count * d, [&](Index begin, Index end) {
        for (Index j = begin; j < end; ++j) {
          for (Index task = 0; task < count; ++task) {
            for (Index side = 0; side < sides; ++side) {
              sums[side * d + j].add(masks[2 * task + side], shares[task * d + j]);
            }
          }
        }
      });
    }
    for (Index side = 0; side < sides; ++side) {
      add_panel<Line, T>(totals.block(side * weights.rows + first, 0, lanes, d),
                         sums.data() + side * d);
    }
  });
}

template <class Value, class Column>
void add_sparse_moments(double* sums, SparseRows<Value, Column> table, const double* origin) {
  // Each thread takes columns of its own.
  parallel_for(table.cols, 32.0 * entries_of(table), [&](Index begin, Index end) {
    const auto first_from = [&](Index row, Index column) {
      const Column *first = table.columns + table.starts[row],
                   *last = table.columns + table.ends[row];
      return column == 0            ? first
             : column == table.cols ? last
                                    : std::lower_bound(first, last, column);
    };
    for (Index i = 0; i < table.rows; ++i) {
      const Column *first = first_from(i, begin), *last = first_from(i, end);
      check_columns(first, last, table.cols);
      for (const Column* at = first; at < last; ++at) {
        const double distance = table.values[at - table.columns] - origin[*at];
        double* own = sums + 3 * Index{*at};
        own[0] += 1;
        own[1] += distance;
        own[2] += distance * distance;
      }
    }
  });
}

#define FCL_INSTANTIATE_PRODUCTS(T, Value, Column)                                        \
  template void project_sparse(View<T>, SparseRows<Value, Column>, Input<T>);             \
  template void add_sparse_scatter(View<T>, View<T>, SparseRows<Value, Column>, Input<T>, \
                                   const T*, Owners);
#define FCL_INSTANTIATE(Value, Column)            \
  FCL_INSTANTIATE_PRODUCTS(float, Value, Column)  \
  FCL_INSTANTIATE_PRODUCTS(double, Value, Column) \
  template void add_sparse_moments(double*, SparseRows<Value, Column>, const double*);
FCL_INSTANTIATE(float, std::int32_t)
FCL_INSTANTIATE(float, std::int64_t)
FCL_INSTANTIATE(double, std::int32_t)
FCL_INSTANTIATE(double, std::int64_t)

}  // namespace fcl::cpu
