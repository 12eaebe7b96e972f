#pragma once

#include <sycl/sycl.hpp>

#include <cstdint>

#include "algorithms/portable.h"
#include "algorithms/scratch.h"
#include "backends/sycl/devices.h"
#include "backends/sycl/kernel.h"
#include "backends/sycl/stream.h"

namespace nearfield::gpu {

/// The executor of algorithms/portable.h on a SYCL queue.
class Executor : public ExecutorBase {
 public:
  static constexpr int64_t kSerialItems = 4;
  static constexpr int kExtremePasses = 2;
  static constexpr int kMostThreads = DeviceLimits::kTunedGroupSize;

  explicit Executor(const Context& ctx)
      : ExecutorBase(ctx, kScratchBlockBytes),
        stream_(ctx),
        limits_(&device_at(ctx.device().index).limits()) {}

  [[nodiscard]] const DeviceLimits& limits() const { return *limits_; }
  [[nodiscard]] int processors() const { return limits_->processors; }
  [[nodiscard]] int64_t cache_bytes() const { return limits_->cache_bytes; }
  [[nodiscard]] int most_shared_bytes() const { return limits_->local_bytes; }
  [[nodiscard]] double most_block_steps() const { return limits_->launch_steps; }

  /// For the shared kernels. Does nothing without blocks.
  template <class... Parameters, class... Arguments>
  void launch(const char* name, Submit<Parameters...> kernel, const LaunchShape& shape,
              const Arguments&... arguments) {
    const int64_t others = int64_t{shape.blocks.y} * shape.blocks.z;
    const int64_t most = larger<int64_t>(slice_size(shape.threads, shape.block_steps) / others, 1);
    for (int64_t first = 0; first < shape.blocks.x; first += most) {
      const BlockSlice slice{shape, static_cast<unsigned>(first),
                             static_cast<unsigned>(smaller(shape.blocks.x - first, most))};
      stream_.submit(name, [&](sycl::handler& group) { kernel(group, slice, arguments...); });
    }
  }

  /// An estimate, since SYCL only answers that for kernels with names.
  template <class Kernel>
  [[nodiscard]] int resident_blocks(Kernel /*kernel*/, int threads, int shared_bytes) const {
    return clamped(most_shared_bytes() / larger(shared_bytes, 1), 1, kMostThreads / threads);
  }

  /// For kernels that run with any size of sub-group: calls `kernel(sycl::nd_item<1>)`. Does
  /// nothing without groups.
  template <class Kernel>
  void launch_groups(const char* name, int64_t groups, int size, const Kernel& kernel) {
    if (groups == 0) return;
    const sycl::nd_range<1> range(groups * size, size);
    stream_.submit(name, [&](sycl::handler& group) { group.parallel_for(range, kernel); });
  }

  template <class Body>
  void for_each(const char* name, int64_t count, const Body& body, int64_t cost = 1) {
    // Few items should still reach every compute unit.
    for_each_in_blocks(count < kManyItems ? 64 : 256, name, count, body, cost);
  }

  template <class Body>
  void for_each_in_blocks(int threads, const char* name, int64_t count, const Body& body,
                          int64_t cost = 1) {
    const int size = smaller(limits().group_size, threads);
    const int64_t most = slice_size(size, kStepsPerNanosecond * size * cost) * size;
    for (int64_t first = 0; first < count; first += most) {
      launch_groups(name, ceil_div(smaller(count - first, most), size), size,
                    [=](sycl::nd_item<1> item) {
                      const int64_t i = first + static_cast<int64_t>(item.get_global_id(0));
                      if (i < count) body(i);
                    });
    }
  }

  void fill(void* data, int byte, int64_t bytes) {
    if (bytes > 0)
      stream_.submit("fill", [&](sycl::handler& group) { group.memset(data, byte, bytes); });
  }

  void zero(void* data, int64_t bytes) { fill(data, 0, bytes); }

  void prefix_sums(const int64_t* counts, int64_t* sums, int64_t count);

  /// Defined for uint32_t and uint64_t. May exchange the arrays for others.
  template <class Key>
  void sort_by_key(Scratch<Key>& keys, Scratch<int32_t>& values, int64_t count, int bits);

  void sort_segments(int64_t size, Scratch<uint64_t>& keys, Scratch<int32_t>& values, int64_t count,
                     int bits);

  void sort_runs(const int64_t* longest, Scratch<uint64_t>& keys, Scratch<int32_t>& values,
                 int64_t count, int bits);

  template <class T>
  T read(const T* value) {
    T host{};
    stream_.download(&host, value, sizeof host);
    return host;
  }

  static void atomic_min(int64_t* target, int64_t value) { improve<false>(target, value); }
  static void atomic_max(int64_t* target, int64_t value) { improve<true>(target, value); }

 private:
#ifdef NEARFIELD_SYCL_SANITIZE
  static constexpr int64_t kScratchBlockBytes = 0;  // shared blocks would hide overruns
#else
  static constexpr int64_t kScratchBlockBytes = 4 << 20;
#endif
  static constexpr int64_t kManyItems = 64 << 10;
  static constexpr double kStepsPerNanosecond = 8;  // of one CPU core

  /// How many groups go into one launch, so that no driver takes it for a hang.
  [[nodiscard]] int64_t slice_size(int group_size, double group_steps) const;

  /// Sorts on a device that cannot run the shared kernels.
  template <class Key>
  void sort_with_any_groups(Scratch<Key>& keys, Scratch<int32_t>& values, int64_t count, int bits);

  /// Not every device has 64-bit atomics, so this takes the two halves apart. When the high half
  /// changes, the low one starts again and may lose a value. A second pass brings that back.
  template <bool kRaise>
  static void improve(int64_t* target, int64_t value) {
    const auto better = [](auto a, auto b) { return kRaise ? a > b : a < b; };
    const auto offer = [](const auto& half, auto own) {
      return kRaise ? half.fetch_max(own) : half.fetch_min(own);
    };
    const Atomic<uint32_t> low(reinterpret_cast<uint32_t*>(target)[0]);
    const Atomic<int32_t> high(reinterpret_cast<int32_t*>(target)[1]);
    const auto own_low = static_cast<uint32_t>(value);
    const auto own_high = static_cast<int32_t>(value >> 32);
    // Looking first keeps a million work items from queueing up at one address.
    constexpr auto kLook = sycl::memory_order::relaxed;
    const int32_t seen = high.load(kLook);
    bool is_stale = better(own_high, seen) && better(own_high, offer(high, own_high));
    if (own_high == seen && better(own_low, low.load(kLook))) {
      offer(low, own_low);
      is_stale = high.load() != own_high;
    }
    if (is_stale) low.exchange(kRaise ? 0 : kLargest<uint32_t>);
  }

  template <class T>
  using Atomic = sycl::atomic_ref<T, sycl::memory_order::acq_rel, sycl::memory_scope::device,
                                  sycl::access::address_space::global_space>;

  Stream stream_;
  const DeviceLimits* limits_;
};

/// No kernel may wait for another work-group, so a short sort has no quicker way here.
using ShortSortExecutor = Executor;

}  // namespace nearfield::gpu
