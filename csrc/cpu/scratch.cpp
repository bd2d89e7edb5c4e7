#include "cpu/scratch.h"

#include <array>
#include <cstdint>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace fcl::cpu {
namespace {

// A block that is kept or rounded up would hide its misuse from AddressSanitizer.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kPooled = false;
#else
constexpr bool kPooled = true;
#endif

constexpr std::size_t kMostBytesKept = std::size_t{32} << 20;
constexpr int kMostBlocksKept = 48;
constexpr std::align_val_t kAlignment{kCacheLine};

Block allocate(std::size_t bytes) {
  void* memory = ::operator new(bytes, kAlignment);
  prefer_huge_pages(memory, bytes);
  return {memory, bytes};
}

class Pool {
 public:
  ~Pool() {
    while (count_ > 0) drop_oldest();
  }

  Block acquire(std::size_t bytes) {
    // The most recently used block that fits is the likeliest to be in cache.
    for (int i = count_ - 1; i >= 0; --i) {
      if (blocks_[i].bytes >= bytes && blocks_[i].bytes <= bytes + bytes / 4) return take(i);
    }
    return allocate(bytes);
  }

  void release(Block block) {
    if (!kPooled || block.bytes > kMostBytesKept)
      return ::operator delete(block.memory, kAlignment);
    while (count_ == kMostBlocksKept || bytes_ + block.bytes > kMostBytesKept) drop_oldest();
    blocks_[count_++] = block;
    bytes_ += block.bytes;
  }

 private:
  Block take(int index) {
    const Block block = blocks_[index];
    --count_;
    for (int i = index; i < count_; ++i) blocks_[i] = blocks_[i + 1];
    bytes_ -= block.bytes;
    return block;
  }

  void drop_oldest() { ::operator delete(take(0).memory, kAlignment); }

  std::array<Block, kMostBlocksKept> blocks_;
  int count_ = 0;
  std::size_t bytes_ = 0;
};

// A variable with a destructor costs two look-ups in a shared library, and a plain pointer one.
Pool& pool() {
  static thread_local Pool* known = nullptr;
  if (known != nullptr) return *known;
  static thread_local Pool own;
  return *(known = &own);
}

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  if (bytes < 2 * kHugePage) return;
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(memory) % kHugePage;
  madvise(static_cast<char*>(memory) + before, (bytes - before) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
#endif
}

Block acquire_block(std::size_t bytes) {
  return pool().acquire(kPooled ? (bytes / kCacheLine + 1) * kCacheLine : bytes);
}

void release_block(Block block) noexcept {
  if (block.memory != nullptr) pool().release(block);
}

}  // namespace fcl::cpu
