// Threads of a block, as stacks that take turns on the calling thread.
#pragma once

#include <cstddef>

namespace simt::fibers {

// Makes the next resume(index) call `body` afresh. The body must end by yielding.
void restart(int index, void (*body)());
// Runs a fiber until it yields.
void resume(int index);
void yield();

// The running fiber, or -1.
extern int current;
bool on_a_stack(const void* address);

}  // namespace simt::fibers
