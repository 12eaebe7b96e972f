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

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] void* stream() const { return stream_; }
  [[nodiscard]] int num_threads() const;

  /// An uninitialised row-major tensor on this device.
  [[nodiscard]] Tensor empty(Shape shape, DType dtype) const;

  /// Waits for the work queued on this context's stream.
  void synchronize() const;

 private:
  friend detail::ContextAccess;

  Device device_;
  void* stream_ = nullptr;
  Allocator allocator_;
  int num_threads_ = 0;
  std::shared_ptr<detail::SyclChain> sycl_chain_;
};

/// For nearfield/sycl.h and the SYCL plugin.
struct detail::ContextAccess {
  static auto& sycl_chain(auto& ctx) { return ctx.sycl_chain_; }
};

}  // namespace nearfield
