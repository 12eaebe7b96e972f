#pragma once

#include <sycl/sycl.hpp>

#include <cstdint>

#include "algorithms/portable.h"
#include "algorithms/scratch.h"
#include "backends/sycl/devices.h"
#include "backends/sycl/stream.h"

namespace nearfield::xpu {

struct LaunchShape {
  int64_t groups;  ///< Times `group_size`, below 2^31.
  int group_size;
};

/// The executor of algorithms/portable.h on a SYCL queue.
class Executor : public ExecutorBase {
 public:
  static constexpr int64_t kSerialItems = 4;

  explicit Executor(const Context& ctx)
      : ExecutorBase(ctx, kScratchBlockBytes),
        stream_(ctx),
        limits_(&device_at(ctx.device().index).limits()) {}

  [[nodiscard]] const DeviceLimits& limits() const { return *limits_; }

  /// For tuned kernels: calls `kernel(sycl::nd_item<1>)`. Does nothing without groups. Work-groups
  /// may run one after the other, so none may wait for another.
  template <class Kernel>
  void launch(const char* name, LaunchShape shape, const Kernel& kernel) {
    if (shape.groups == 0) return;
    stream_.submit(name, [&](sycl::handler& group) { group.parallel_for(range(shape), kernel); });
  }

  /// Likewise with `count` elements of local memory per group: calls `kernel(item, T*)`.
  template <class T, class Kernel>
  void launch_with_local(const char* name, LaunchShape shape, int count, const Kernel& kernel) {
    if (shape.groups == 0) return;
    stream_.submit(name, [&](sycl::handler& group) {
      const sycl::local_accessor<T> local(count, group);
      group.parallel_for(range(shape), [=](sycl::nd_item<1> item) { kernel(item, &local[0]); });
    });
  }

  template <class Body>
  void for_each(const char* name, int64_t count, const Body& body, int64_t /*cost*/ = 1) {
    // Few items should still reach every compute unit.
    const int size = smaller(limits().group_size, count < kManyItems ? 64 : 256);
    for (int64_t first = 0; first < count; first += kMaxLaunchItems) {
      const int64_t groups = ceil_div(smaller(count - first, kMaxLaunchItems), size);
      launch(name, {.groups = groups, .group_size = size}, [=](sycl::nd_item<1> item) {
        const int64_t i = first + static_cast<int64_t>(item.get_global_id(0));
        if (i < count) body(i);
      });
    }
  }

  void zero(void* data, int64_t bytes) {
    if (bytes > 0)
      stream_.submit("zero", [&](sycl::handler& group) { group.memset(data, 0, bytes); });
  }

  void prefix_sums(const int64_t* counts, int64_t* sums, int64_t count);

  /// Defined for uint32_t and uint64_t. May exchange the arrays for others.
  template <class Key>
  void sort_by_key(Scratch<Key>& keys, Scratch<int32_t>& values, int64_t count, int bits);

  void sort_segments(int64_t size, Scratch<uint64_t>& keys, Scratch<int32_t>& values, int64_t count,
                     int bits) {
    sort_by_key(keys, values, count, bits + segment_bits(size, count));
  }

  void sort_runs(const int64_t* /*longest*/, Scratch<uint64_t>& keys, Scratch<int32_t>& values,
                 int64_t count, int bits) {
    sort_by_key(keys, values, count, bits);
  }

  template <class T>
  T read(const T* value) {
    T host{};
    stream_.download(&host, value, sizeof host);
    return host;
  }

  // Looking first keeps a million work items from queueing up at one address.
  static void atomic_min(int64_t* target, int64_t value) {
    const Atomic shared(*target);
    if (value < shared.load()) shared.fetch_min(value);
  }

  static void atomic_max(int64_t* target, int64_t value) {
    const Atomic shared(*target);
    if (value > shared.load()) shared.fetch_max(value);
  }

 private:
  using Atomic = sycl::atomic_ref<int64_t, sycl::memory_order::relaxed, sycl::memory_scope::device,
                                  sycl::access::address_space::global_space>;

#ifdef NEARFIELD_SYCL_SANITIZE
  static constexpr int64_t kScratchBlockBytes = 0;  // shared blocks would hide overruns
#else
  static constexpr int64_t kScratchBlockBytes = 4 << 20;
#endif
  static constexpr int64_t kManyItems = 64 << 10;
  static constexpr int64_t kMaxLaunchItems = 1 << 30;  // DPC++ keeps ids in an int

  static sycl::nd_range<1> range(LaunchShape shape) {
    return {static_cast<size_t>(shape.groups * shape.group_size),
            static_cast<size_t>(shape.group_size)};
  }

  Stream stream_;
  const DeviceLimits* limits_;
};

}  // namespace nearfield::xpu
