#include "backends/sycl/devices.h"

#include <link.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <deque>
#include <string_view>

#include "backends/sycl/matrix_shapes.h"
#include "backends/sycl/stream.h"

namespace nearfield::gpu {
namespace {

namespace info = sycl::info::device;

/// A few tenths of a second for a core of an Intel GPU. Drivers allow a launch two seconds or more.
constexpr size_t kLaunchSteps = size_t{1} << 31;

/// A variable of the environment can lower a limit, so that any device can stand in for a smaller.
int64_t at_most(const char* variable, size_t limit) {
  const char* setting = std::getenv(variable);
  return static_cast<int64_t>(
      setting == nullptr ? limit : std::min(limit, std::strtoul(setting, nullptr, 10)));
}

/// On Intel's GPUs, a compute unit is one of the vector engines of a core.
int count_processors(const sycl::device& device) {
  using EnginesOfCore = sycl::ext::intel::info::device::gpu_eu_count_per_subslice;
  const uint32_t engines = device.has(sycl::aspect::ext_intel_gpu_eu_count_per_subslice)
                               ? device.get_info<EnginesOfCore>()
                               : 1;
  return static_cast<int>(std::max(device.get_info<info::max_compute_units>() / engines, 1U));
}

DeviceLimits limits_of(const sycl::device& device) {
  const size_t group_size =
      std::min<size_t>(device.get_info<info::max_work_group_size>(), DeviceLimits::kTunedGroupSize);
  DeviceLimits limits{
      .group_size = static_cast<int>(std::bit_floor<uint64_t>(
          std::max<int64_t>(at_most("NEARFIELD_SYCL_GROUP_SIZE", group_size), 1))),
      .local_bytes = static_cast<int>(
          at_most("NEARFIELD_SYCL_LOCAL_BYTES", device.get_info<info::local_mem_size>())),
      .processors = count_processors(device),
      .launch_steps = 1 + static_cast<double>(at_most("NEARFIELD_SYCL_LAUNCH_STEPS", kLaunchSteps)),
      .cache_bytes = static_cast<int64_t>(device.get_info<info::global_mem_cache_size>()),
      .global_bytes = static_cast<int64_t>(device.get_info<info::global_mem_size>()),
      .float64 = device.has(sycl::aspect::fp64) && at_most("NEARFIELD_SYCL_FLOAT64", 1) == 1,
      .runs_shared_kernels = false,
      .multiplies_matrices = has_matrix_shapes(device)};
  limits.runs_shared_kernels =
      std::ranges::count(device.get_info<info::sub_group_sizes>(), 32) > 0 &&
      device.has(sycl::aspect::fp16) && limits.group_size == DeviceLimits::kTunedGroupSize &&
      limits.local_bytes >= DeviceLimits::kTunedLocalBytes;
  return limits;
}

std::deque<DeviceState>& all_devices() {
  // Never destroyed: the SYCL runtime may shut down first.
  static auto* const states = check_sycl("listing devices", [] {
    const std::vector<sycl::device> found = sycl::device::get_devices();
    return new std::deque<DeviceState>(found.begin(), found.end());
  });
  return *states;
}

/// A queue made by another copy of the runtime means nothing to ours, and using it would crash.
void require_one_runtime() {
  std::vector<std::string_view> runtimes;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* found) {
        const std::string_view path = library->dlpi_name;
        if (path.find("/libsycl.so.") != std::string_view::npos) {
          static_cast<decltype(runtimes)*>(found)->push_back(path);
        }
        return 0;
      },
      &runtimes);
  if (runtimes.size() > 1) {
    throw DeviceError(text("cannot share a queue between two SYCL runtimes, ", runtimes[0], " and ",
                           runtimes[1], ": build nearfield with the oneAPI version of the caller"));
  }
}

}  // namespace

DeviceState::DeviceState(const sycl::device& device)
    : device_(device), limits_(limits_of(device)) {}

const sycl::queue& DeviceState::default_queue() {
  const std::scoped_lock lock(mutex_);
  if (default_queue_) return *default_queue_;
  // The default handler of asynchronous errors ends the process.
  const auto rethrow = [](const sycl::exception_list& errors) {
    for (const std::exception_ptr& error : errors) std::rethrow_exception(error);
  };
  return default_queue_.emplace(check_sycl("making a queue", [&] {
    return sycl::queue(device_.get_platform().khr_get_default_context(), device_, rethrow,
                       sycl::property::queue::in_order{});
  }));
}

void DeviceState::note_use(const sycl::queue& queue) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(used_queues_, queue, &UsedQueue::queue);
  if (found != used_queues_.end()) {
    found->idle_after.clear();
    return;
  }
  // Forgets the queues that have run dry, so that short-lived ones do not pile up.
  std::erase_if(used_queues_, [](const UsedQueue& used) {
    return !used.idle_after.empty() && are_complete(used.idle_after);
  });
  for (UsedQueue& used : used_queues_) {
    if (used.idle_after.empty()) used.idle_after = {submit_barrier(used.queue)};
  }
  used_queues_.push_back({.queue = queue});
}

void DeviceState::wait_for_used_queues() {
  std::unique_lock lock(mutex_);
  std::vector<UsedQueue> queues = used_queues_;
  lock.unlock();
  for (UsedQueue& used : queues) check_sycl("a wait", [&] { used.queue.wait_and_throw(); });
}

int device_count() { return static_cast<int>(all_devices().size()); }

DeviceState& device_at(int index) { return all_devices().at(index); }

int index_of(const sycl::queue& queue) {
  require_one_runtime();
  // The runtime throws for the parent of a device that has none.
  return check_sycl("finding the queue's device", [&] {
    const std::deque<DeviceState>& states = all_devices();
    for (sycl::device device = queue.get_device();;
         device = device.get_info<info::parent_device>()) {
      const auto found = std::ranges::find(states, device, &DeviceState::device);
      if (found != states.end()) return static_cast<int>(found - states.begin());
    }
  });
}

}  // namespace nearfield::gpu
