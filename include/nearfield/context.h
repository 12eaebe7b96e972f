#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "nearfield/device.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {
namespace detail {
struct ContextAccess;
struct SyclChain;
}  // namespace detail

/// Supplies memory for a row-major array on a context's device, aligned to at least 16 bytes, and
/// throws MemoryError if there is none. Only the thread that calls an op calls it. Scratch memory
/// is let go while kernels that use it are still queued, so on a GPU reuse has to be ordered on
/// the context's stream, as in the frameworks' caching allocators.
using Allocator = std::function<std::shared_ptr<void>(const Shape&, DType)>;

/// Runs CPU work on threads of the caller's, such as those of OpenMP. It calls `work` at the same
/// time on the calling thread and on at least `threads - 1` others, and returns true once all those
/// calls have returned. Or it returns false at once, and nearfield's own threads do the work.
using ThreadTeam = std::function<bool(int threads, const std::function<void()>& work)>;

/// Where an op runs: device, stream, allocator and thread count. Cheap to copy, and usable from
/// several threads. On a GPU an op returns once its work is queued, unless it says that it waits.
class NF_API Context {
 public:
  /// The device's default stream and nearfield's own allocator. Throws DeviceError if the device
  /// is not usable.
  explicit Context(Device device, void* stream = nullptr);

  /// With `num_threads` 0, ops use `get_num_threads()`.
  static Context cpu(int num_threads = 0);

  /// `stream` is a cudaStream_t. It has to outlive the tensors allocated through this context.
  static Context cuda(int index = 0, void* stream = nullptr) {
    return Context(Device::cuda(index), stream);
  }

  /// `queue` points to an in-order sycl::queue, which has to outlive the context; null means the
  /// default queue of sycl:0. nearfield/sycl.h has a context for any queue, with events.
  static Context sycl(void* queue = nullptr);

  /// A copy that takes results and scratch memory from `allocator`.
  [[nodiscard]] Context with_allocator(Allocator allocator) const {
    Context copy = *this;
    copy.allocator_ = std::move(allocator);
    return copy;
  }

  /// A copy that runs on `team`. Idle OpenMP threads spin for milliseconds, and would otherwise
  /// take the cores from an op that follows a parallel region.
  [[nodiscard]] Context with_team(ThreadTeam team) const {
    Context copy = *this;
    copy.team_ = std::move(team);
    return copy;
  }

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] void* stream() const { return stream_; }
  [[nodiscard]] int num_threads() const;
  [[nodiscard]] const ThreadTeam& team() const { return team_; }

  /// An uninitialised row-major tensor on this device.
  [[nodiscard]] Tensor empty(Shape shape, DType dtype) const;

  /// Waits for the work queued on this context's stream.
  void synchronize() const;

 private:
  friend detail::ContextAccess;

  Device device_;
  void* stream_ = nullptr;
  Allocator allocator_;
  ThreadTeam team_;
  int num_threads_ = 0;
  std::shared_ptr<detail::SyclChain> sycl_chain_;
};

/// For nearfield/sycl.h and the SYCL plugin.
struct detail::ContextAccess {
  static auto& sycl_chain(auto& ctx) { return ctx.sycl_chain_; }
};

}  // namespace nearfield
