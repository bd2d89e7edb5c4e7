// From the summed moments to the result and the slopes. Trace, Pillai and logdet need Cholesky
// factors alone.
#pragma once

#include "cuda/fisher/eigen_objectives.cuh"
#include "cuda/fisher/whiten.cuh"

namespace fcl::cuda {

template <typename T>
FCL_DEVICE T trace(const Block<T>& block, Matrix<T> a) {
  return block_sum(thread() < block.order ? a[thread()][thread()] : T(0), block.temporary());
}

// The trace of the product of two symmetric matrices.
template <typename T>
FCL_DEVICE T inner_product(const Block<T>& block, Matrix<T> a, Matrix<T> b) {
  Quad<T> sums{};
  for_each_quad(block.size, block.size, [&](int i, int j) {
    const Quad<T> x = load_quad(a[i] + j), y = load_quad(b[i] + j);
    unrolled<4>([&](int c) { sums[c] += x[c] * y[c]; });
  });
  return block_sum((sums[0] + sums[1]) + (sums[2] + sums[3]), block.temporary());
}

template <typename T>
FCL_DEVICE bool write_loss(const Plan<T>& plan, int64_t problem, T total) {
  if (thread() == 0)
    write_result(plan.output(plan.task.result), problem, plan.weight(plan.rank()) * total);
  return is_finite(total);
}

// For tall inputs. With A = S_W + ridge and T = A + S_B the three are tr(A^-1 S_B), tr(T^-1 S_B)
// and log det T - log det A. Square 0 holds the inverse factor of A, or for Pillai of T, and
// square 1 holds S_B, or for logdet S_W + S_B.
template <typename T>
FCL_DEVICE bool pencil_objective(const Block<T>& block, const Record<T>& record, int64_t problem) {
  const Plan<T>& plan = record.plan;
  const Slopes<T> slopes = record.slopes();
  const int size = block.size, k = thread();
  const T weight = plan.weight(plan.rank());

  if (plan.task.objective == Objective::kLogdet) {
    const T before = k < block.order ? block.pivots()[k] : T(0);
    __syncthreads();
    if (!invert_factor(block, block[1], plan.ridge())) return false;
    const T growth =
        k < block.order ? (block.pivots()[k] - before) / (before + plan.ridge()) : T(0);
    if (plan.with_gradient()) {
      assign_symmetric(slopes.within, size, [&](int i, int j) {
        const Tile<T> total = inverse_tile(block[1], size, i, j) * weight;
        slopes.between.store_mirrored(i, j, total);
        return total + inverse_tile(block[0], size, i, j) * -weight;
      });
    }
    return write_loss(plan, problem, block_sum(log1p(growth), block.temporary()));
  }

  // Through the factor twice, since the inverse itself loses digits on embeddings of low rank.
  const Matrix<T> x = block[0], whitened = block[1];
  whiten_symmetric(block, x, whitened, block[2]);
  if (plan.with_gradient()) {
    const T feedback = plan.task.objective == Objective::kPillai ? T(1) : T(0);
    assign(block[2], size, [&](int i, int j) { return product(whitened, x, i, j, j, size); });
    assign_symmetric(slopes.within, size, [&](int i, int j) {
      const Tile<T> within = product(transposed(x), block[2], i, j, i, size) * -weight;
      slopes.between.store_mirrored(i, j, inverse_tile(x, size, i, j) * weight + within * feedback);
      return within;
    });
  }
  return write_loss(plan, problem, trace(block, whitened));
}

// For wide inputs, with K in square 0 and N = (I + K)^-1: tr K, tr(N K) and -log det N. Leaves the
// derivative with respect to K in square 2.
template <typename T>
FCL_DEVICE bool standard_objective(const Block<T>& block, const Record<T>& record,
                                   int64_t problem) {
  const Plan<T>& plan = record.plan;
  const int size = block.size, k = thread();
  const T weight = plan.weight(plan.rank());

  if (plan.task.objective == Objective::kTrace) {
    assign(block[2], size, [&](int i, int j) {
      Tile<T> tile;
      for_each_entry([&](int r, int c) { tile[r][c] = i + r == j + c ? weight : T(0); });
      return tile;
    });
    return write_loss(plan, problem, trace(block, block[0]));
  }

  const bool pillai = plan.task.objective == Objective::kPillai;
  copy(block[2], size, block[0]);
  // Pillai's derivative is N^2, whose errors grow as the square of N's.
  const T limit = pillai && sizeof(T) == sizeof(float) ? T(100) : Limits<T>::kCondition;
  if (!invert_factor(block, block[2], T(1), limit)) return false;
  const Matrix<T> inverse = block[1];
  assign_symmetric(inverse, size, [&](int i, int j) { return inverse_tile(block[2], size, i, j); });
  assign_symmetric(block[2], size, [&](int i, int j) {
    return (pillai ? product(inverse, inverse, i, j, 0, size) : inverse.tile(i, j)) * weight;
  });
  if (pillai) return write_loss(plan, problem, inner_product(block, inverse, block[0]));
  const T pivot = k < block.order ? block.pivots()[k] : T(0);
  return write_loss(plan, problem, block_sum(log1p(pivot), block.temporary()));
}

// From F in square 2: the slopes F / ridge and -F E^T / ridge, which both multiply R^T.
template <typename T>
FCL_DEVICE void write_wide_slopes(const Block<T>& block, const Record<T>& record) {
  const T scale = 1 / record.plan.ridge();
  const Slopes<T> slopes = record.slopes();
  copy(block[1], block.size, record.basis());
  assign(slopes.between, block.size, [&](int i, int j) {
    slopes.within.store(j, i,
                        product(block[1], block[2], i, j, 0, block.size).transposed() * -scale);
    return block[2].tile(i, j) * scale;
  });
}

// NaN in the slopes becomes NaN in every entry of the gradients.
template <typename T>
FCL_DEVICE void write_failure(const Block<T>& block, const Record<T>& record, int64_t problem) {
  const Plan<T>& plan = record.plan;
  const int count = plan.task.objective == Objective::kSpectrum ? plan.rank() : 1;
  if (plan.task.result && thread() < count) {
    write_result(plan.output(plan.task.result), problem * count + thread(), T(NAN));
  }
#pragma unroll 1
  for (int which = 0; which < 3; ++which) fill(record.square(which), block.size, T(NAN));
}

enum class Outcome { kSolved, kFailed, kLeftToAnother };

template <typename T>
FCL_DEVICE Outcome solve(const Block<T>& block, const Record<T>& record, int64_t problem,
                         int part) {
  const Plan<T>& plan = record.plan;
  const Moments<T> moments = record.moments();
  const Objective objective = plan.task.objective;
  if (!plan.wide()) moments.load_mean(block);
  assign_symmetric(block[0], block.size, [&](int i, int j) {
    const Tile<T> within = moments.total_within(i, j);
    if (plan.whitens()) return within;
    const Tile<T> between = moments.total_between(block, i, j);
    block[1].store_mirrored(i, j, between + within * T(objective == Objective::kLogdet));
    return within + between * T(objective == Objective::kPillai);
  });
  // All parts agree on this, so one speaks for them.
  if (!invert_factor(block, block[0], plan.ridge())) {
    return part == 0 ? Outcome::kFailed : Outcome::kLeftToAnother;
  }

  bool solved;
  if (!plan.whitens()) {
    solved = pencil_objective(block, record, problem);
  } else {
    if (!whiten(block, record, problem, part)) return Outcome::kLeftToAnother;
    solved = plan.needs_eigenvalues() ? eigen_objective(block, record, problem)
                                      : standard_objective(block, record, problem);
    if (solved && plan.wide() && plan.with_gradient()) write_wide_slopes(block, record);
  }
  return solved ? Outcome::kSolved : Outcome::kFailed;
}

}  // namespace fcl::cuda
