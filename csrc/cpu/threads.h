// The numerical cores' one link to their host: csrc/ops defines these over torch's thread pool.
#pragma once

#include <cstdint>

namespace fcl::cpu {

using Index = std::int64_t;

// The threads that a parallel_for started here would use: 1 inside another.
int available_threads();

void run_in_parallel(Index count, void (*body)(const void*, Index, Index), const void* context);

// Waking the pool costs about as much as this many vectorised multiply-adds.
inline constexpr double kWorkWorthThreads = 5e5;

// Calls body(begin, end) on disjoint ranges that cover [0, count), at most one for each thread.
// `work` estimates the whole loop's multiply-adds. An exception in a body reaches the caller.
template <class Body>
void parallel_for(Index count, double work, const Body& body) {
  if (count < 2 || work < kWorkWorthThreads || available_threads() < 2) {
    if (count > 0) body(Index{0}, count);
    return;
  }
  const auto call = [](const void* context, Index begin, Index end) {
    (*static_cast<const Body*>(context))(begin, end);
  };
  run_in_parallel(count, call, &body);
}

}  // namespace fcl::cpu
