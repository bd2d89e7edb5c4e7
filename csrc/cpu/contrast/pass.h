// One pass over a table's projections, a block of rows at a time.
#pragma once

#include "cpu/contrast/projector.h"

namespace fcl::cpu {

inline constexpr Index kPassRows = 96;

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
class Pass {
 public:
  Pass(GroupedRows<T> table, Axes<T> axes)
      : table_(table),
        axes_(axes.count),
        projector_(axes),
        owners_(per_axis<Tag<T>>(axes, [&](Index j) { return axes.owners[j]; })) {}

  Index blocks() const { return ceil_div(table_.rows.rows, kPassRows); }
  double work() const { return (table_.rows.cols + 16.0) * axes_ * table_.rows.rows; }
  Mask<T> owners(Index first_axis) const { return load(owners_.data() + first_axis); }

  // Calls visit(projections, group_of, upcoming) for each block of rows in the range. The
  // projections have whole vectors of columns, and are written to `kept` where that is given.
  // `upcoming` is as many of the table's next rows, for a visit that has time to prefetch them.
  template <class Visit>
  void for_each_block(Index begin, Index end, View<T> kept, const Visit& visit) const {
    const Input<T> table = table_.rows;
    const Matrix<T> block(kPassRows, axes_);
    for (Index top = begin * kPassRows; top < end * kPassRows; top += kPassRows) {
      const Index rows = std::min(kPassRows, table.rows - top), cols = block.padded_cols();
      const View<T> room =
          kept.data ? kept.block(top, 0, rows, cols) : block.block(0, 0, rows, cols);
      const Input<T> projections = projector_.project(room, table.block(top, 0, rows, table.cols));
      const Input<T> upcoming =
          table.block(std::min(top + rows, table.rows - rows), 0, rows, table.cols);
      if (table_.groups) {
        Tag<T> groups[kPassRows];
        std::copy_n(table_.groups + top, rows, groups);
        visit(projections, [&](Index r) { return groups[r]; }, upcoming);
      } else {
        visit(projections, [group = Tag<T>(table_.group)](Index) { return group; }, upcoming);
      }
    }
  }

 private:
  GroupedRows<T> table_;
  Index axes_;
  Projector<T> projector_;
  Scratch<Tag<T>> owners_;
};

}  // namespace fcl::cpu
