#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "algorithms/portable.h"
#include "nearfield/context.h"

namespace nearfield {

/// Device memory that may be let go as soon as the kernels that use it are queued.
template <class T>
using Scratch = std::shared_ptr<T>;

/// The part of an executor that all back ends share: its Context, and scratch memory from it.
class ExecutorBase {
 public:
  /// See `find_extremes`.
  static constexpr int kExtremePasses = 1;
  static constexpr bool kIsCpu = false;

  /// Small requests share blocks of `block_bytes`: a call into a framework's allocator costs as
  /// much as a launch.
  ExecutorBase(const Context& ctx, int64_t block_bytes) : ctx_(&ctx), block_bytes_(block_bytes) {}

  [[nodiscard]] const Context& context() const { return *ctx_; }

  /// Serves the next few requests, of `bytes` in all, from one block.
  void reserve(int64_t bytes) {
    room_ = bytes + (16 * kAlignment);
    used_ = 0;
    block_ = allocate(room_);
  }

  /// Gives each later request memory of its own, so that one that is kept holds on to no other.
  void stop_sharing() {
    block_bytes_ = 0;
    block_ = nullptr;
  }

  /// Aligned to 256 bytes.
  template <class T>
  Scratch<T> scratch(int64_t count) {
    const int64_t bytes =
        ceil_div(count * static_cast<int64_t>(sizeof(T)), kAlignment) * kAlignment;
    if (block_ == nullptr || bytes > room_) {
      if (bytes > block_bytes_ / 4) return std::static_pointer_cast<T>(allocate(bytes));
      reserve(block_bytes_);
    }
    void* data = static_cast<std::byte*>(block_.get()) + used_;
    used_ += bytes;
    room_ -= bytes;
    return {block_, static_cast<T*>(data)};
  }

 protected:
  /// The bits above those of a segment's keys, for a back end that sorts all segments as one.
  static int segment_bits(int64_t size, int64_t count) {
    return count > size ? static_cast<int>(std::bit_width<uint64_t>((count - 1) / size)) : 0;
  }

 private:
  static constexpr int64_t kAlignment = 256;

  [[nodiscard]] std::shared_ptr<void> allocate(int64_t bytes) const {
    const Tensor memory = ctx_->empty({bytes + kAlignment}, uint8);
    const size_t skipped = -reinterpret_cast<uintptr_t>(memory.data()) % kAlignment;
    return {memory.owner(), memory.data<std::byte>() + skipped};
  }

  const Context* ctx_;
  int64_t block_bytes_;
  std::shared_ptr<void> block_;
  int64_t used_ = 0;
  int64_t room_ = 0;
};

/// `for_each` for a body whose atomics need all 64 bits. A back end that has only 32 runs it twice.
template <class Exec, class Body>
void find_extremes(Exec& exec, const char* name, int64_t count, const Body& body,
                   int64_t cost = 1) {
  for (int pass = 0; pass < Exec::kExtremePasses; ++pass) exec.for_each(name, count, body, cost);
}

/// Null for an absent tensor.
template <class T>
T* data_or_null(const std::optional<Tensor>& tensor) {
  return tensor ? tensor->data<T>() : nullptr;
}

}  // namespace nearfield
