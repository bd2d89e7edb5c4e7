// Runs CUDA kernels on the CPU: blocks one after another, and their threads as fibers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace simt {

constexpr int kWarp = 32;
constexpr int kMaxThreads = 1024;

// In which order blocks, warps and lanes take their turns. Rotating changes it with every launch.
enum class Order { kForward, kBackward, kShuffled, kRotating };

struct Machine {
  int multiprocessors = 132;
  int shared_bytes = 227 << 10;
  Order order = Order::kRotating;
  bool reports_races = true;
  int64_t launches = 0;
};

Machine& machine();

// Any other stream, the default one included, is a fault.
inline void* current_stream() {
  return &machine();
}

struct Launch {
  void* kernel;
  void (*call)(const void* closure);
  const void* closure;
  size_t closure_bytes;
  unsigned blocks, threads;
  size_t shared_bytes;
  void* stream;
};

void allow_shared(void* kernel, int bytes);
// Returns false after a fault, which last_fault() then describes.
bool run(const Launch& launch);
const char* last_fault();

// The rest is for running threads. `site` names a line of source.
[[gnu::const]] int thread_index();
[[gnu::const]] int block_index();
[[gnu::const]] int block_threads();
[[gnu::const]] int grid_blocks();

int block_barrier(const char* site, bool vote);  // Returns the number of votes.
void warp_barrier(const char* site);
unsigned ballot(const char* site, unsigned mask, bool vote);
uint64_t shuffle(const char* site, unsigned mask, uint64_t bits, int lane);
void fence();
int atomic_add(int* address, int value);

// Abandons the launch. `code` is the instruction to blame, if one is known.
[[noreturn]] void fault(const char* what, const char* where = "", const void* code = nullptr);

}  // namespace simt
