#include "cpu/threads.h"

#include <torch/csrc/stable/macros.h>
#include <torch/csrc/stable/ops.h>

#include <exception>
#include <mutex>

namespace fcl::cpu {
namespace {

thread_local bool inside_parallel_loop = false;

}  // namespace

int available_threads() {
  return inside_parallel_loop ? 1 : static_cast<int>(torch::stable::get_num_threads());
}

void run_in_parallel(Index count, void (*body)(const void*, Index, Index), const void* context) {
  // torch's C interface would replace an exception's message with "API call failed".
  std::exception_ptr failure;
  std::mutex failure_lock;
  torch::stable::parallel_for(0, count, 1, [&](Index begin, Index end) {
    inside_parallel_loop = true;
    try {
      body(context, begin, end);
    } catch (...) {
      const std::lock_guard<std::mutex> guard(failure_lock);
      failure = std::current_exception();
    }
    inside_parallel_loop = false;
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace fcl::cpu
