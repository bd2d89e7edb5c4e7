// Working memory from a per-thread pool. malloc hands blocks of this size back to the system, and
// faulting them in again on every training step would cost more than the arithmetic.
#pragma once

#include <cstddef>
#include <utility>

#include "cpu/threads.h"

namespace fcl::cpu {

inline constexpr std::size_t kCacheLine = 64;

struct Block {
  void* memory = nullptr;
  std::size_t bytes = 0;
};

// For new memory that will all be written. A large matrix's column touches a page for each row, and
// the first write to each page faults.
void prefer_huge_pages(void* memory, std::size_t bytes);

Block acquire_block(std::size_t bytes);
void release_block(Block block) noexcept;

// An uninitialised array that starts on a cache line.
template <class T>
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(Index size) : block_(acquire_block(size * sizeof(T))) {}
  Scratch(Scratch&& other) noexcept : block_(std::exchange(other.block_, {})) {}
  Scratch& operator=(Scratch&& other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Scratch() { release_block(block_); }

  T* data() const { return static_cast<T*>(block_.memory); }
  T& operator[](Index i) const { return data()[i]; }

 private:
  Block block_;
};

}  // namespace fcl::cpu
