// Checks every load and store that a kernel makes.
#pragma once

#include "emulator.h"

namespace simt::memory {

// Every byte of fresh memory. Huge but finite, so that it passes neither for a result nor for NaN.
constexpr unsigned char kPoison = 0x7b;

// Kernels may touch only what is declared here. An output is poisoned.
void add_input(const void* data, size_t bytes);
void add_output(void* data, size_t bytes, size_t element_bytes);
void forget_buffers();

void start_launch(const Launch& launch);
void start_block();
void pass_block_barrier();
void pass_warp_barrier(int warp);

}  // namespace simt::memory
