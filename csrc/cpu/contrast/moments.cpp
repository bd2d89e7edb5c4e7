#include "cpu/contrast/moments.h"

#include <numeric>
#include <vector>

#include "cpu/contrast/centre.h"
#include "cpu/gemm.h"
#include "cpu/tasks.h"

namespace fcl::cpu {
namespace {

// Products are summed in the rows' type over a block, and blocks in float64.
constexpr Index kBlockRows = 256;
constexpr Index kOriginSamples = 16;
// Slabs of rows go to threads, each with sums of its own. Their number follows from the shape
// alone, so that the order of the additions does too.
constexpr Index kMostSlabs = 32, kLeastSlabBlocks = 4, kMostSlabEntries = 1 << 21;

// The listed rows of a table, or all of them.
template <class T>
struct Members {
  Input<T> table;
  const Index* list;
  Index count;

  const T* row(Index i) const { return table.row(list ? list[i] : i); }
};

// Near enough to the mean that nothing cancels, and exactly the value of a constant column.
template <class Work, class T>
Scratch<Work> origin_of(const Members<T>& members) {
  const Index d = members.table.cols, samples = std::min(kOriginSamples, members.count);
  const T* first = members.row(0);
  Scratch<Work> origin(d);
  std::fill_n(origin.data(), d, Work{0});
  for (Index s = 1; s < samples; ++s) {
    const T* row = members.row(s * members.count / samples);
    for (Index j = 0; j < d; ++j) origin[j] += Work{row[j]} - first[j];
  }
  for (Index j = 0; j < d; ++j) origin[j] = first[j] + origin[j] / samples;
  return origin;
}

// Its arguments are copies, which the compiler need not read again after every store.
template <class Work, class T>
void centre_rows(View<Work> block, Members<T> members, Index first, const Work* origin) {
  for (Index r = 0; r < block.rows; ++r) {
    __builtin_prefetch(members.row(std::min(first + r + 32, members.count - 1)));
    centre_row(block.row(r), members.row(first + r), origin, block.cols);
  }
}

// The lower triangle of the sum of z z^T, for z = (row - origin, 1): its last row is the sum of z.
template <class Work, class T>
Matrix<double> slab_sums(const Members<T>& members, const Work* origin, Index begin, Index end) {
  const Index d = members.table.cols, height = std::min(kBlockRows, end - begin);
  Matrix<double> sums(d + 1, d + 1);
  Matrix<Work> block(height, d + 1), products(d + 1, block.padded_cols());
  for (Index r = 0; r < height; ++r) block(r, d) = 1;
  for (Index top = begin; top < end; top += kBlockRows) {
    const Index rows = std::min(kBlockRows, end - top);
    parallel_for(rows, 4.0 * rows * d, [&](Index from, Index to) {
      centre_rows<Work>(block.block(from, 0, to - from, d), members, top + from, origin);
    });
    const Input<Work> padded = block.block(0, 0, rows, block.padded_cols());
    gemm<Work>(products, padded.block(0, 0, rows, d + 1).transposed(), padded, Product{}.lower());
    for_each_triangle_row(d + 1, [&](Index i) {
      double* __restrict target = sums.row(i);
      const Work* source = products.row(i);
      if (top == begin) std::fill_n(target, i + 1, 0.0);
      for (Index j = 0; j <= i; ++j) target[j] += source[j];
    });
  }
  return sums;
}

template <class Work, class T>
Matrix<double> sums_about(const Members<T>& members, const Work* origin) {
  const Index size = members.table.cols + 1, blocks = ceil_div(members.count, kBlockRows);
  const Index most =
      std::min({kMostSlabs, blocks / kLeastSlabBlocks, kMostSlabEntries / size / size});
  // An odd number would leave one of two threads waiting, and a few would leave most of many.
  const Index slabs = most < 8 ? 1 : most / 8 * 8;
  std::vector<Matrix<double>> sums(slabs);
  run_tasks(slabs, (size * size / 2 + 32.0) * members.count / slabs, [&](Index slab) {
    const auto edge = [&](Index s) {
      return std::min(members.count, blocks * s / slabs * kBlockRows);
    };
    sums[slab] = slab_sums(members, origin, edge(slab), edge(slab + 1));
  });
  for (Index slab = 1; slab < slabs; ++slab) {
    for (Index i = 0; i < size; ++i) add_scaled(sums[0].row(i), 1.0, sums[slab].row(i), i + 1);
  }
  return std::move(sums[0]);
}

// Whether some column's squares overflowed float32, or may have underflowed.
bool left_range(Input<double> sums, const float* origin) {
  const Index d = sums.rows - 1;
  for (Index j = 0; j < d; ++j) {
    const bool may_vary = sums(d, j) != 0 || (origin[j] != 0 && std::abs(origin[j]) < 1e-10f);
    if (!std::isfinite(sums(j, j)) || (sums(j, j) < 1e-25 && may_vary)) return true;
  }
  return false;
}

template <class Work, class T>
void add_members(Moments total, const Members<T>& members) {
  if (members.count == 0) return;
  const Index d = members.table.cols;
  const Scratch<Work> origin = origin_of<Work>(members);
  const Matrix<double> sums = sums_about(members, origin.data());
  if constexpr (std::is_same_v<Work, float>) {
    if (left_range(sums, origin.data())) return add_members<double>(total, members);
  }

  // Move the sums to their own mean, then merge as Chan, Golub and LeVeque do.
  const double added = members.count, before = *total.count, share = added / (before + added);
  const double* first_order = sums.row(d);
  const Scratch<double> step(d);
  for (Index j = 0; j < d; ++j) {
    step[j] = (origin[j] - total.mean[j]) + first_order[j] / added;
    total.mean[j] += share * step[j];
  }
  for_each_triangle_row(d, [&](Index i) {
    double* __restrict target = total.scatter.row(i);
    const double own = first_order[i] / added, between = before * share * step[i];
    for (Index j = 0; j <= i; ++j) {
      target[j] += (sums.row(i)[j] - own * first_order[j]) + between * step[j];
    }
  });
  *total.count += members.count;
}

}  // namespace

template <class T>
void add_moments(Moments total, Input<T> rows) {
  add_members<T, T>(total, {rows, nullptr, rows.rows});
}

void merge(Moments total, Moments part) {
  if (*part.count == 0) return;
  const Index d = total.scatter.rows;
  const double before = *total.count, share = *part.count / (before + *part.count);
  for_each_triangle_row(d, [&](Index i) {
    double* __restrict target = total.scatter.row(i);
    const double between = before * share * (part.mean[i] - total.mean[i]);
    for (Index j = 0; j <= i; ++j)
      target[j] += part.scatter.row(i)[j] + between * (part.mean[j] - total.mean[j]);
  });
  for (Index j = 0; j < d; ++j) total.mean[j] += share * (part.mean[j] - total.mean[j]);
  *total.count += *part.count;
}

template <class T>
void add_group_moments(const Moments* totals, Index group_count, Input<T> rows,
                       const Index* groups) {
  std::vector<Index> ends(group_count + 1);
  for (Index i = 0; i < rows.rows; ++i) ++ends[groups[i] + 1];
  const Index largest = *std::max_element(ends.begin(), ends.end());
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  const Scratch<Index> sorted(rows.rows);
  for (Index i = 0; i < rows.rows; ++i) sorted[ends[groups[i]]++] = i;

  const auto add = [&](Index group) {
    const Index begin = group > 0 ? ends[group - 1] : 0;
    if (begin == ends[group]) return;
    add_members<T, T>(totals[group], {rows, sorted.data() + begin, ends[group] - begin});
    mirror_lower(totals[group].scatter);
  };
  // Threads take whole groups only where none is large enough to keep the others waiting.
  if (2 * largest * available_threads() <= rows.rows) {
    return run_tasks(group_count, 0.5 * largest * rows.cols * rows.cols, add);
  }
  for (Index group = 0; group < group_count; ++group) add(group);
}

#define FCL_INSTANTIATE(T)                         \
  template void add_moments<T>(Moments, Input<T>); \
  template void add_group_moments<T>(const Moments*, Index, Input<T>, const Index*);
FCL_INSTANTIATE(float)
FCL_INSTANTIATE(double)

}  // namespace fcl::cpu
