#include "cpu/fisher/classes.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace fcl::cpu {
namespace {

[[noreturn]] void refuse(const Index* labels, Index limit) {
  Index row = 0;
  while (labels[row] >= 0 && labels[row] < limit) ++row;
  const std::string bound =
      labels[row] < 0 ? "at least 0" : "below num_classes=" + std::to_string(limit);
  throw std::runtime_error("labels must be " + bound + ", but got " + std::to_string(labels[row]) +
                           " in row " + std::to_string(row));
}

}  // namespace

Classes::Classes(const Index* labels, Index samples, Index limit) : keys_(labels) {
  Index least = 0, largest = 0;
  for (Index i = 0; i < samples; ++i) {
    least = std::min(least, labels[i]);
    largest = std::max(largest, labels[i]);
  }
  if (least < 0 || largest >= limit) refuse(labels, limit);

  // Labels too large to index a table are replaced by their ranks.
  if (largest / 4 > samples) {
    std::vector<Index> sorted(labels, labels + samples);
    std::sort(sorted.begin(), sorted.end());
    for (Index i = 0; i < samples; ++i) {
      ranks_.push_back(std::lower_bound(sorted.begin(), sorted.end(), labels[i]) - sorted.begin());
    }
    keys_ = ranks_.data();
    largest = samples - 1;
  }
  numbers_.resize(largest + 1);
  for (Index i = 0; i < samples; ++i) ++numbers_[keys_[i]];
  for (Index& entry : numbers_) {
    if (entry > 0) sizes_.push_back(entry);
    entry = count() - 1;
  }
}

}  // namespace fcl::cpu
