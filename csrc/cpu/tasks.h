// Two ways to share uneven work between threads.
#pragma once

#include <algorithm>
#include <atomic>

#include "cpu/threads.h"

namespace fcl::cpu {

// Calls task(index) for each index below `count`, on whichever thread comes free. `work`
// estimates one task's multiply-adds. A few large tasks run one after another instead, so that
// their own loops get the threads.
template <class Task>
void run_tasks(Index count, double work, const Task& task) {
  const Index threads = count * work < kWorkWorthThreads ? 1 : available_threads();
  const bool in_turn = work > 1e8 && 2 * count <= threads;
  std::atomic<Index> next{0};
  parallel_for(in_turn ? 1 : std::min(count, threads), count * work, [&](Index, Index) {
    for (Index index = next++; index < count; index = next++) task(index);
  });
}

// Calls visit(i) for each row of a triangle. Threads take long and short rows in pairs.
template <class Visit>
void for_each_triangle_row(Index size, const Visit& visit) {
  parallel_for((size + 1) / 2, 4.0 * size * size, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) visit(i);
    for (Index i = std::max(size - end, (size + 1) / 2); i < size - begin; ++i) visit(i);
  });
}

}  // namespace fcl::cpu
