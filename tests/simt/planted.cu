// A kernel that reverses an array, with one fault at a time planted for the emulator to find.
#include "cuda/block/layout.cuh"
#include "memory.h"

namespace fcl::cuda {
namespace {

constexpr int kCount = 64;

enum Fault {
  kNone,
  kMissingBarrier,
  kDivergentBarrier,
  kDivergentShuffle,
  kSharedOverrun,
  kOutputOverrun,
  kInputOverrun,
  kUnwrittenRead,
  kUnwrittenOutput,
  kMisaligned,
  kRaceOfBlocks,
  kDefaultStream,
};

__global__ void reverse_kernel(const float* in, float* out, int fault) {
  float* const stage = reinterpret_cast<float*>(shared_memory);
  const int i = thread();
  if (fault != kUnwrittenRead || i != 5) {
    stage[i + (fault == kSharedOverrun)] = in[i + (fault == kInputOverrun)];
  }
  if (fault == kDivergentShuffle && i % 2 == 0) team_sum(i, kWarp);
  if (fault == kDivergentBarrier && i >= kWarp) return;
  if (fault != kMissingBarrier) __syncthreads();
  if (fault == kMisaligned) out[i] = load_quad(stage + 1)[0];
  // Only the second warp reads from the other, so a missing barrier is harmless in one order.
  if (fault != kUnwrittenOutput || i != 5) {
    out[i + (fault == kOutputOverrun)] = i < kWarp ? in[kCount - 1 - i] : stage[kCount - 1 - i];
  }
}

}  // namespace

// Returns what the emulator reports, if anything.
extern "C" [[gnu::visibility("default")]] const char* simt_reverse(const float* in, float* out,
                                                                   int fault) {
  simt::memory::add_input(in, kCount * sizeof(float));
  simt::memory::add_output(out, kCount * sizeof(float), sizeof(float));
  const Context context{fault == kDefaultStream ? nullptr : simt::current_stream(), {}};
  const Grid grid{fault == kRaceOfBlocks ? 2 : 1, kCount, kCount * sizeof(float)};
  try {
    launch(context, grid, reverse_kernel, in, out, fault);
  } catch (const std::runtime_error&) {
    // The text is returned below.
  }
  simt::memory::forget_buffers();
  return simt::last_fault();
}

}  // namespace fcl::cuda
