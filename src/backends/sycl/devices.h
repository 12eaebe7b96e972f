#pragma once

#include <sycl/sycl.hpp>

#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

namespace nearfield::gpu {

/// What kernels need to know about a device.
struct DeviceLimits {
  /// What the shared kernels need, beside sub-groups of 32 and float16.
  static constexpr int kTunedGroupSize = 512;
  static constexpr int kTunedLocalBytes = 64 << 10;

  int group_size;  ///< The largest, as a power of two up to `kTunedGroupSize`.
  int local_bytes;
  int processors;       ///< The parts of it that have local memory of their own.
  double launch_steps;  ///< Of a processor in one launch. See `LaunchShape`.
  int64_t cache_bytes;
  int64_t global_bytes;
  bool float64;
  bool runs_shared_kernels;
  bool multiplies_matrices;  ///< In all types and shapes of matrix_shapes.h.
};

/// One of `sycl::device::get_devices()`, whose order is also that of DLPack's device ids.
class DeviceState {
 public:
  explicit DeviceState(const sycl::device& device);

  [[nodiscard]] const sycl::device& device() const { return device_; }
  [[nodiscard]] const DeviceLimits& limits() const { return limits_; }

  /// In order, and in the platform's default context, where PyTorch's and DLPack's memory lives.
  const sycl::queue& default_queue();

  /// SYCL cannot wait for a device, so this keeps track of the queues that were given work.
  void note_use(const sycl::queue& queue);
  void wait_for_used_queues();

 private:
  struct UsedQueue {
    sycl::queue queue;
    std::vector<sycl::event> idle_after{};  ///< A barrier after our last command, or none yet.
  };

  sycl::device device_;
  DeviceLimits limits_;
  std::mutex mutex_;
  std::optional<sycl::queue> default_queue_;
  std::vector<UsedQueue> used_queues_;
};

int device_count();
DeviceState& device_at(int index);

/// The index of the device, or of the one that it is a part of, on which a foreign queue runs.
int index_of(const sycl::queue& queue);

}  // namespace nearfield::gpu
