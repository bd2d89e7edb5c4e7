// ucontext sets each stack up once. Switches use _longjmp, as swapcontext makes a system call.
#include "fibers.h"

#include <setjmp.h>
#include <ucontext.h>

#include <cstdint>

#include "emulator.h"

namespace simt::fibers {
namespace {

// The odd cache line keeps the stacks' tops from sharing cache sets.
constexpr size_t kStackBytes = (64 << 10) + 64;
alignas(64) char stacks[kMaxThreads][kStackBytes];

struct Fiber {
  jmp_buf start, paused;
  void (*body)();
  bool exists, fresh;
} all[kMaxThreads];

jmp_buf scheduler;

void enter() {
  if (_setjmp(all[current].start) == 0) _longjmp(scheduler, 1);
  all[current].body();
}

void create(int index) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {};
  context.uc_stack.ss_sp = stacks[index];
  context.uc_stack.ss_size = kStackBytes;
  context.uc_link = nullptr;
  makecontext(&context, enter, 0);
  current = index;
  if (_setjmp(scheduler) == 0) setcontext(&context);
  current = -1;
}

}  // namespace

int current = -1;

void restart(int index, void (*body)()) {
  if (!all[index].exists) create(index);
  all[index].exists = all[index].fresh = true;
  all[index].body = body;
}

void resume(int index) {
  current = index;
  if (_setjmp(scheduler) == 0) {
    Fiber& fiber = all[current];
    const bool fresh = fiber.fresh;
    fiber.fresh = false;
    _longjmp(fresh ? fiber.start : fiber.paused, 1);
  }
  current = -1;
}

void yield() {
  if (_setjmp(all[current].paused) == 0) _longjmp(scheduler, 1);
}

bool on_a_stack(const void* address) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(stacks) <
         sizeof(stacks);
}

}  // namespace simt::fibers
