#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/cuda/executor.cuh"

namespace nearfield::gpu {

/// A number in the host's memory that a kernel writes. That spares the allocation, the clearing and
/// the copy back that one in device memory needs. A thread has one, so it has to be read
/// before the next is made.
class Mailbox {
 public:
  static constexpr int64_t kEmpty = -1;

  explicit Mailbox(const Executor& exec) : stream_(exec.stream()), slot_(thread_slot()) {
    *slot_ = kEmpty;
  }

  [[nodiscard]] int64_t* slot() const { return slot_; }

  /// Waits for all work on the executor's stream.
  [[nodiscard]] int64_t after_stream() const {
    check_cuda(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
    return *slot_;
  }

  /// Waits only for the number, which one thread writes once, so that the host goes on beside the
  /// rest of the work. A long wait is left to the runtime, which also reports failures.
  [[nodiscard]] int64_t on_arrival() const {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::milliseconds(1);
    const volatile int64_t* slot = slot_;
    while (*slot == kEmpty) {
      if (Clock::now() > deadline) return after_stream();
    }
    return *slot;
  }

 private:
  /// The slots of threads that have ended. Freeing one would break another thread's capture.
  struct Spares {
    std::mutex mutex;
    std::vector<void*> slots;
  };

  static Spares& spares() {
    static auto* all = new Spares;
    return *all;
  }

  static int64_t* thread_slot() {
    thread_local const std::unique_ptr<void, void (*)(void*)> memory(take(), [](void* slot) {
      const std::scoped_lock lock(spares().mutex);
      spares().slots.push_back(slot);
    });
    return static_cast<int64_t*>(memory.get());
  }

  static void* take() {
    const std::scoped_lock lock(spares().mutex);
    void* slot = nullptr;
    if (spares().slots.empty()) {
      check_cuda(cudaHostAlloc(&slot, sizeof(int64_t), cudaHostAllocPortable | cudaHostAllocMapped),
                 "cudaHostAlloc");
    } else {
      slot = spares().slots.back();
      spares().slots.pop_back();
    }
    return slot;
  }

  cudaStream_t stream_;
  int64_t* slot_;
};

}  // namespace nearfield::gpu
