#include "cpu/bisection.h"

#include <cstdint>

namespace fcl::cpu {
namespace {

using Real = Vec<double>;
using Bits = Vec<std::uint64_t>;

constexpr int L = kLanes<double>;
// Three independent recurrences hide the latency of each one's multiply-add.
constexpr int kChains = 3;
constexpr int kGroup = kChains * L;
// A step shrinks the terms by at most the least square below, 1e-34, so eight cannot underflow.
constexpr Index kStepsPerRescale = 8;
constexpr double kLeastSquare = kResolution * kResolution / 128;

// Scales both by the power of two that brings the larger to about 1.
inline void rescale(Real& first, Real& second) {
  constexpr std::uint64_t kExponent = 0x7ff0000000000000, kOne = 0x3ff0000000000000;
  const Real a = Real(Bits(first) & kExponent), b = Real(Bits(second) & kExponent);
  const Real factor = Real(2 * kOne - Bits(a > b ? a : b));
  first *= factor;
  second *= factor;
}

// Lanes that share a bracket spread their probes over it, and each learns from all of them.
template <class Count>
void multisect(double* low, double* high, const Index* wanted, const Count& count) {
  double probes[kGroup];
  Index counts[kGroup];
  int run_end[kGroup];
  for (int begin = 0, end; begin < kGroup; begin = end) {
    for (end = begin + 1; end < kGroup && low[end] == low[begin];) ++end;
    run_end[begin] = end;
    const double step = (high[begin] - low[begin]) / (end - begin + 1);
    for (int i = begin; i < end; ++i) probes[i] = low[begin] + step * (i - begin + 1);
  }
  count(probes, counts);
  for (int begin = 0; begin < kGroup; begin = run_end[begin]) {
    for (int i = begin, above = begin; i < run_end[begin]; ++i) {
      while (above < run_end[begin] && counts[above] <= wanted[i]) ++above;
      if (above > begin) low[i] = probes[above - 1];
      if (above < run_end[begin]) high[i] = probes[above];
    }
  }
}

template <class Count>
void bisect(double* low, double* high, const Index* wanted, const Count& count) {
  double probes[kGroup];
  Index counts[kGroup];
  for (int i = 0; i < kGroup; i += L) store(probes + i, (load(low + i) + load(high + i)) * 0.5);
  count(probes, counts);
  for (int i = 0; i < kGroup; i += L) {
    const auto is_below = load(counts + i) > load(wanted + i);
    store(low + i, is_below ? load(low + i) : load(probes + i));
    store(high + i, is_below ? load(probes + i) : load(high + i));
  }
}

}  // namespace

Brackets::Brackets(Index first, Index count) : first(first), count(count), low(count), high(count) {
  std::fill_n(low.data(), count, -1.0);
  std::fill_n(high.data(), count, 1.0);
}

Bisection::Bisection(const Tridiagonal& matrix)
    : size_(matrix.size), diagonal_(matrix.diagonal.data()), squares_(matrix.size) {
  for (Index i = 0; i < size_; ++i) {
    squares_[i] = std::max(matrix.coupling[i] * matrix.coupling[i], kLeastSquare);
  }
}

// Counts the sign changes among the leading minors of T - x I. Unlike the usual recurrence on their
// ratios, this one has no division. A zero of either sign gives one change between its neighbours.
void Bisection::count(const double* probes, Index* counts) const {
  Real x[kChains], minor[kChains], previous[kChains];
  Bits changes[kChains];
  for (int k = 0; k < kChains; ++k) {
    x[k] = load(probes + k * L);
    minor[k] = broadcast(1.0);
    previous[k] = Real{};
    changes[k] = Bits{};
  }
  const auto step = [&](Index i) {
    for (int k = 0; k < kChains; ++k) {
      const Real next = (diagonal_[i] - x[k]) * minor[k] - squares_[i] * previous[k];
      changes[k] += (Bits(next) ^ Bits(minor[k])) >> 63;
      previous[k] = minor[k];
      minor[k] = next;
    }
  };
  Index i = 0;
  for (; i + kStepsPerRescale <= size_; i += kStepsPerRescale) {
#pragma GCC unroll 8
    for (Index j = 0; j < kStepsPerRescale; ++j) step(i + j);
    for (int k = 0; k < kChains; ++k) rescale(minor[k], previous[k]);
  }
  for (; i < size_; ++i) step(i);
  for (int k = 0; k < kChains; ++k) store(counts + k * L, Vec<Index>(changes[k]));
}

Index Bisection::count_below(double bound) const {
  if (std::abs(bound) >= 1) return bound > 0 ? size_ : 0;
  double probes[kGroup];
  Index counts[kGroup];
  std::fill_n(probes, kGroup, bound);
  count(probes, counts);
  return counts[0];
}

void Bisection::narrow_group(Brackets& brackets, Index start, double relative,
                             const double* widths) const {
  const Index members = std::min<Index>(kGroup, brackets.count - start);
  double low[kGroup], high[kGroup], enough[kGroup];
  Index wanted[kGroup], member[kGroup];
  for (int i = 0; i < kGroup; ++i) {
    member[i] = start + i * members / kGroup;  // A small group gives each member several lanes.
    low[i] = brackets.low[member[i]];
    high[i] = brackets.high[member[i]];
    wanted[i] = brackets.first + member[i];
    enough[i] = std::max(kResolution, widths ? widths[member[i]] : 0);
  }
  const auto counter = [this](const double* probes, Index* counts) { count(probes, counts); };
  // 54 halvings reach the resolution; the bound only guards against rounding's ties.
  bool shared = true;
  for (int pass = 0; pass < 64; ++pass) {
    int open = 0;
    for (int i = 0; i < kGroup; ++i) {
      open |= high[i] - low[i] > std::max(enough[i], relative * std::abs(low[i]));
    }
    if (!open) break;
    shared = shared && std::adjacent_find(low, low + kGroup) != low + kGroup;
    shared ? multisect(low, high, wanted, counter) : bisect(low, high, wanted, counter);
  }
  for (int i = 0; i < kGroup; ++i) {
    brackets.low[member[i]] = low[i];
    brackets.high[member[i]] = high[i];
  }
}

void Bisection::narrow(Brackets& brackets, double relative, const double* widths) const {
  const double work = (widths ? 100.0 : 300.0) * size_ * brackets.count;
  parallel_for(ceil_div(brackets.count, kGroup), work, [&](Index begin, Index end) {
    for (Index group = begin; group < end; ++group) {
      narrow_group(brackets, group * kGroup, relative, widths);
    }
  });
}

}  // namespace fcl::cpu
