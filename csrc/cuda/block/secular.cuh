// The eigenvalues of diag(d) + rho z z^T, as roots of 1 + sum_j weight_j / (d_j - x).
//
// LAPACK deflates close poles and small weights, which is a serial scan and saves a block no time.
// Here pole j is moved up by j * spacing instead, and weights have a floor. Both changes are far
// below one ulp of the matrix, and afterwards all roots are simple and strictly interlaced.
#pragma once

#include "cuda/block/team.cuh"

namespace fcl::cuda {

// As an offset from the nearer pole, which gives the root's distance to every pole in full.
template <typename T>
struct Root {
  int pole;
  T offset;
};

// Indices first to last - 1, ascending and scaled to about one. A team works on each root.
template <typename T>
struct Secular {
  const T* poles;
  const T* weights;
  int first, last;
  T spacing;
  int team;

  FCL_DEVICE int own_first() const { return first + thread() % team; }

  // Pole j less pole k. The two terms share their sign, so nothing cancels.
  FCL_DEVICE T gap(int j, int k) const { return (poles[j] - poles[k]) + T(j - k) * spacing; }

  FCL_DEVICE T pole_less_root(int j, Root<T> root) const { return gap(j, root.pole) - root.offset; }

  // The function, mirrored so that it rises with the distance from the root's pole; that distance
  // times the slope due to the poles behind and ahead; and the size of the terms.
  struct Sample {
    T value, behind, ahead, size;
  };

  FCL_DEVICE Sample sample(int pole, T side, T distance, bool wanted) const {
    Sample sum{};
    if (wanted) {
      const T base = poles[pole], step = T(team) * spacing;
      T lift = T(own_first() - pole) * spacing;
#pragma unroll 4
      for (int j = own_first(); j < last; j += team, lift += step) {
        const T inverse = quick_reciprocal(side * ((poles[j] - base) + lift) - distance);
        const T term = weights[j] * inverse, slope = term * (inverse * distance);
        sum.value += term;
        sum.size += fabs(term);
        sum.behind += inverse < 0 ? slope : T(0);
        sum.ahead += inverse < 0 ? T(0) : slope;
      }
    }
    sum = team_reduce_sample(sum);
    sum.value += side;
    sum.size += 1;
    return sum;
  }

  FCL_DEVICE Sample team_reduce_sample(Sample sum) const {
    for (int step = team / 2; step > 0; step /= 2) {
      sum.value += __shfl_xor_sync(kWholeWarp, sum.value, step);
      sum.behind += __shfl_xor_sync(kWholeWarp, sum.behind, step);
      sum.ahead += __shfl_xor_sync(kWholeWarp, sum.ahead, step);
      sum.size += __shfl_xor_sync(kWholeWarp, sum.size, step);
    }
    return sum;
  }

  // Li's "middle way": gathers the poles behind and ahead into the two nearest, matching value and
  // slopes. Returns that model's root over the distance, which is `share` of the way across.
  static FCL_DEVICE T model_ratio(const Sample& at, T share) {
    const T ahead = at.ahead * (1 - share);
    const T a = (at.value + at.behind) * share - ahead, b = a + at.value * (1 - share) + at.behind;
    const T root = sqrt(fabs(b * b - 4 * a * at.behind));
    return b > 0 ? 2 * at.behind / (b + root) : (b - root) / (2 * a);
  }

  // Root i, which lies above pole i. No root lies more than `reach` above the last pole.
  FCL_DEVICE Root<T> root(int i, T reach, bool wanted) const {
    constexpr T kEpsilon = Limits<T>::kEpsilon;
    // Past the trusted steps every other one halves the bracket's logarithm, which bounds the loop.
    constexpr int kTrustedSteps = 12, kMaxSteps = kTrustedSteps + 2 * 8 * sizeof(T);

    const bool inner = wanted && i + 1 < last;
    const T width = inner ? gap(i + 1, i) : T(INFINITY);
    T distance = inner ? width / 2 : reach, low = Limits<T>::kMin * 16, high = distance, side = 1;
    int pole = i;
    bool searching = wanted;
    for (int step = 0; step < kMaxSteps && __any_sync(kWholeWarp, searching); ++step) {
      Sample at = sample(pole, side, distance, searching);
      if (!searching) continue;
      if (step == 0 && inner && at.value < 0) {
        at = {-at.value, at.ahead, at.behind, at.size};
        pole = i + 1;
        side = -1;
      }
      low = at.value < 0 ? distance : low;
      high = at.value < 0 ? high : distance;

      const T ratio = model_ratio(at, distance / width), proposal = distance * ratio;
      // The model converges quadratically, so a step this short leaves only rounding.
      const bool close = (ratio - 1) * (ratio - 1) <= kEpsilon / 4;
      const bool level = fabs(at.value) <= kEpsilon * at.size || high - low <= kEpsilon * high;
      const bool inside = proposal > low && proposal < high;
      searching = !close && !level;
      if (close || (searching && inside && (step < kTrustedSteps || step % 2 == 1))) {
        distance = proposal;
      } else if (searching) {
        distance = sqrt(low) * sqrt(high);
      }
    }
    return {pole, side * distance};
  }

  // Gu and Eisenstat's |z_j|, up to a common factor: that for which the computed roots are exact.
  // Eigenvectors made from it are orthogonal however tightly the roots cluster.
  FCL_DEVICE T exact_entry(int j, const int* root_poles, const T* root_offsets, bool wanted) const {
    T square = 1;
    for (int i = own_first(); wanted && i < last; i += team) {
      square *= quick_divide(pole_less_root(j, {root_poles[i], root_offsets[i]}),
                             i == j ? T(-1) : gap(j, i));
    }
    return sqrt(team_reduce(square, team, [](T a, T b) { return a * b; }));
  }
};

}  // namespace fcl::cuda
