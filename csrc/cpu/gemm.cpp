// Shares a matrix product among threads.
#include "cpu/gemm.h"

#include "cpu/gemm_kernel.h"

namespace fcl::cpu {
namespace {

// A small result of a long sum is cut along the sum, so that each thread reads rows of its own.
// The number of slices follows from the shapes alone, which keeps the result reproducible.
Index slice_count(Index rows, Index cols, Index depth, double work) {
  const Index side = std::max(rows, cols);
  Index slices = 1;
  while (side <= 256 && slices < 16 && depth >= 3 * side * slices * slices &&
         work >= 2 * slices * kWorkPerThread) {
    slices *= 2;
  }
  return slices;
}

template <class T>
void multiply_in_slices(View<T> c, Input<T> a, Input<T> b, Product how, Index slices, double work) {
  Matrix<T> partial((slices - 1) * c.rows, c.cols);
  const auto result_of = [&](Index s) {
    return s == 0 ? c : partial.block((s - 1) * c.rows, 0, c.rows, c.cols);
  };
  const auto edge = [&](Index s) {
    return std::min(a.cols, round_up(a.cols * s / slices, kPanelCols<T>));
  };
  parallel_for(slices, work, [&](Index begin, Index end) {
    for (Index s = begin; s < end; ++s) {
      const Index k = edge(s), depth = edge(s + 1) - k;
      Product part = how;
      part.accumulate = how.accumulate && s == 0;
      multiply_share<T>(result_of(s), a.block(0, k, a.rows, depth), b.block(k, 0, depth, b.cols),
                        part, {0, c.rows, 0, 1});
    }
  });
  parallel_for(c.rows, 4.0 * partial.rows * c.cols, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Index cols = how.lower_only ? std::min(i + 1, c.cols) : c.cols;
      for (Index s = 1; s < slices; ++s) add_scaled(c.row(i), T{1}, result_of(s).row(i), cols);
    }
  });
}

}  // namespace

template <class T>
void gemm(View<T> c, Input<T> a, Input<T> b, Product how) {
  if (c.cols == 0) return;
  if (a.cols == 0 && !how.accumulate) return fill(c, 0);
  const bool triangular = how.a != Shape::kFull || how.b != Shape::kFull;
  const double work =
      static_cast<double>(c.rows) * c.cols * a.cols / (how.lower_only || triangular ? 2 : 1);
  if (work < 2 * kWorkPerThread) return multiply_share<T>(c, a, b, how, {0, c.rows, 0, 1});
  const Index slices = triangular ? 1 : slice_count(c.rows, c.cols, a.cols, work);
  if (slices > 1) return multiply_in_slices<T>(c, a, b, how, slices, work);

  const bool by_rows = c.rows + kTileRows > c.cols && !how.lower_only && how.a == Shape::kFull;
  const bool by_columns = !how.lower_only && how.b == Shape::kFull;
  const Index size = by_rows ? c.rows : c.cols, step = by_rows ? kTileRows : kPanelCols<T>;
  const Index units = ceil_div(size, step);
  const Index parts =
      std::min({units, Index{available_threads()}, static_cast<Index>(work / kWorkPerThread)});
  const auto edge = [&](Index part) { return std::min(size, units * part / parts * step); };
  parallel_for(parts, work, [&](Index begin, Index end) {
    const Index from = edge(begin), count = edge(end) - from;
    if (by_rows) {
      multiply_share<T>(c, a, b, how, {from, from + count, 0, 1});
    } else if (by_columns) {
      multiply_share<T>(c.block(0, from, c.rows, count), a, b.block(0, from, b.rows, count), how,
                        {0, c.rows, 0, 1});
    } else {
      for (Index part = begin; part < end; ++part)
        multiply_share<T>(c, a, b, how, {0, c.rows, part, parts});
    }
  });
}

template <class T>
void multiply_rows(View<T> c, Input<T> a, Input<T> b, Product how) {
  if (c.data != a.data) return gemm<T>(c, a, b, how);
  constexpr Index kRows = 32 * kTileRows;
  const double work = static_cast<double>(a.rows) * a.cols * a.cols;
  parallel_for(ceil_div(a.rows, kRows), work, [&](Index begin, Index end) {
    for (Index top = begin * kRows; top < std::min(a.rows, end * kRows); top += kRows) {
      const Index rows = std::min(kRows, a.rows - top);
      multiply_share<T>(c.block(top, 0, rows, c.cols), copy_of<T>(a.block(top, 0, rows, a.cols)), b,
                        how, {0, rows, 0, 1});
    }
  });
}

template void multiply_rows<float>(View<float>, Input<float>, Input<float>, Product);
template void multiply_rows<double>(View<double>, Input<double>, Input<double>, Product);
template void gemm<float>(View<float>, Input<float>, Input<float>, Product);
template void gemm<double>(View<double>, Input<double>, Input<double>, Product);

}  // namespace fcl::cpu
