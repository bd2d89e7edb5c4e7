// The objectives, numbered as in fcl_ext/_arguments.py. The build makes a switch that leaves one
// out an error.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace fcl {

enum class Objective { kMargin, kTrace, kPillai, kLogdet };

inline Objective objective_numbered(std::int64_t number) {
  switch (const auto objective = static_cast<Objective>(number)) {
    case Objective::kMargin:
    case Objective::kTrace:
    case Objective::kPillai:
    case Objective::kLogdet:
      return objective;
  }
  throw std::runtime_error("there is no objective number " + std::to_string(number));
}

struct Criterion {
  Objective objective;
  double margin;
  bool average;
};

// Eigenvalues below this share of the largest are null directions, which cannot anchor the margin.
constexpr double kNullShare = 1e-5;

}  // namespace fcl
