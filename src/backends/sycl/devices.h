#pragma once

#include <sycl/sycl.hpp>

#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

namespace nearfield::xpu {

/// What kernels need to know about a device. The CPU device accepts sizes that no GPU does, so
/// launches take theirs from here.
struct DeviceLimits {
  int group_size;  ///< A work-group size that suits most kernels: a power of two, at most 256.
  int64_t local_bytes;
  int64_t global_bytes;
  bool float64;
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

}  // namespace nearfield::xpu
