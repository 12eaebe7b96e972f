#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "nearfield/export.h"

namespace nearfield {

enum class DeviceType : uint8_t { cpu, cuda, sycl };

struct Device {
  DeviceType type = DeviceType::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {DeviceType::cuda, index}; }
  static constexpr Device sycl(int index = 0) { return {DeviceType::sycl, index}; }

  friend constexpr bool operator==(Device, Device) = default;
};

struct DeviceInfo {
  std::string name;
  std::string kernels;  ///< The kernel set in use, such as "avx2" or "portable".
  int64_t memory = 0;   ///< In bytes.
  bool is_gpu = false;
  bool float64 = true;  ///< Whether the device computes in float64.
};

struct BuildInfo {
  std::string version;
  std::string compiler;
  /// For "cpu", "cuda" and "sycl": "ok", or the reason why that back end has no device.
  std::map<std::string, std::string> backends;
};

/// "cpu", "cuda:0" or "sycl:0".
NF_API std::string to_string(Device device);

/// The inverse of `to_string`; a missing index means 0. Throws ValueError for anything else.
NF_API Device parse_device(std::string_view name);

/// Every usable device, the CPU first. Loads the plugins.
NF_API std::vector<Device> devices();

/// Throws DeviceError, with the reason, if the device is not usable.
NF_API DeviceInfo device_info(Device device);

/// Loads the plugins.
NF_API BuildInfo build_info();

/// Waits for all work on the device, on every stream. SYCL cannot do that: there it waits for the
/// queues that nearfield has put work on.
NF_API void synchronize(Device device);

/// Sets how many threads CPU ops use where their Context names no number. Results never depend
/// on it. It starts at OMP_NUM_THREADS, or else at the number of usable processors.
NF_API void set_num_threads(int count);
NF_API int get_num_threads();

}  // namespace nearfield
