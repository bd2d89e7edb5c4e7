// Chosen eigenvalues of a tridiagonal matrix, by Sturm counts with one probe in each vector lane.
#pragma once

#include "cpu/tridiagonal.h"

namespace fcl::cpu {

// The narrowest interval that the counts can tell apart.
inline constexpr double kResolution = kEpsilon<double> / 2;

// Intervals that hold the eigenvalues first, first + 1, ... in ascending order.
struct Brackets {
  Brackets(Index first, Index count);

  double middle(Index i) const { return (low[i] + high[i]) / 2; }
  double width(Index i) const { return high[i] - low[i]; }

  Index first, count;
  Scratch<double> low, high;
};

class Bisection {
 public:
  explicit Bisection(const Tridiagonal& matrix);

  Index count_below(double bound) const;

  // Narrows each bracket to `relative` times its eigenvalue, or to widths[i] where those are given.
  void narrow(Brackets& brackets, double relative, const double* widths = nullptr) const;

 private:
  void count(const double* probes, Index* counts) const;
  void narrow_group(Brackets& brackets, Index start, double relative, const double* widths) const;

  Index size_;
  const double* diagonal_;
  Scratch<double> squares_;
};

}  // namespace fcl::cpu
