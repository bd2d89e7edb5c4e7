// Labels as class numbers. The glue in csrc/ops includes this, so it holds no vector code.
#pragma once

#include <vector>

#include "cpu/threads.h"

namespace fcl::cpu {

// Numbers the labels that are present from 0. Its size does not depend on the labels' values.
class Classes {
 public:
  // The labels must outlive this. Throws unless they are from 0 to below `limit`.
  Classes(const Index* labels, Index samples, Index limit);
  Classes(const Classes&) = delete;

  Index count() const { return static_cast<Index>(sizes_.size()); }
  Index size(Index number) const { return sizes_[number]; }
  Index of(Index sample) const { return numbers_[keys_[sample]]; }

 private:
  const Index* keys_;
  std::vector<Index> ranks_, numbers_, sizes_;
};

}  // namespace fcl::cpu
