#include "nearfield/device.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <optional>

#include "core/backend.h"
#include "core/build_id.h"
#include "core/plugin.h"
#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield {
namespace {

constexpr std::array kTypes{DeviceType::cpu, DeviceType::cuda, DeviceType::sycl};

std::string name_of(DeviceType type) {
  return std::array{"cpu", "cuda", "sycl"}.at(static_cast<size_t>(type));
}

template <DeviceType kType>
const LoadedBackend& plugin() {
  static const LoadedBackend loaded = load_plugin(name_of(kType));
  return loaded;
}

const LoadedBackend& load(DeviceType type) {
  if (type == DeviceType::cuda) return plugin<DeviceType::cuda>();
  if (type == DeviceType::sycl) return plugin<DeviceType::sycl>();
  static const LoadedBackend cpu{.backend = &cpu_backend(), .problem = {}};
  return cpu;
}

/// The kernel set that `use_kernels` chose for a type of device, or null.
std::atomic<const KernelSet*>& chosen_kernels(DeviceType type) {
  static std::array<std::atomic<const KernelSet*>, kTypes.size()> chosen{};
  return chosen.at(static_cast<size_t>(type));
}

/// Why a device that its back end has found cannot be used, if it cannot.
std::optional<std::string> fault_of(const Backend& backend, int index) {
  try {
    (void)backend.kernel_sets(index);
    return {};
  } catch (const DeviceError& error) {
    return error.what();
  }
}

}  // namespace

std::string to_string(Device device) {
  if (device.type == DeviceType::cpu) return "cpu";
  return name_of(device.type) + ":" + std::to_string(device.index);
}

Device parse_device(std::string_view name) {
  const size_t colon = name.find(':');
  int index = 0;
  bool valid = true;
  if (colon != std::string_view::npos) {
    const char* end = std::to_address(name.end());
    const auto [rest, error] = std::from_chars(&name[colon] + 1, end, index);
    valid = error == std::errc{} && rest == end && index >= 0;
  }
  for (const DeviceType type : kTypes) {
    if (valid && name.substr(0, colon) == name_of(type)) return {.type = type, .index = index};
  }
  throw ValueError(text("device must be 'cpu', 'cuda:N' or 'sycl:N', got '", name, "'"));
}

const Backend& backend_for(Device device) {
  const auto& [backend, problem] = load(device.type);
  if (backend == nullptr) throw DeviceError(text(device, " is not available: ", problem));
  if (device.index < 0 || device.index >= backend->device_count()) {
    throw DeviceError(text(name_of(device.type), ":", device.index, " is not available: found ",
                           backend->device_count(), " ", name_of(device.type), " device(s)"));
  }
  if (const auto fault = fault_of(*backend, device.index))
    throw DeviceError(text(device, " is not available: ", *fault));
  return *backend;
}

const KernelSet& kernels_for(Device device) {
  const auto& sets = backend_for(device).kernel_sets(device.index);
  if (const KernelSet* chosen = chosen_kernels(device.type)) {
    const auto found = std::ranges::find(sets, chosen->name, &KernelSet::name);
    if (found != sets.end()) return *found;
  }
  return sets.front();
}

void use_kernels(Device device, std::string_view name) {
  const auto& sets = backend_for(device).kernel_sets(device.index);
  const auto found = std::ranges::find(sets, name, &KernelSet::name);
  if (found == sets.end()) throw ValueError(text(device, " has no kernel set '", name, "'"));
  chosen_kernels(device.type) = &*found;
}

std::vector<Device> devices() {
  std::vector<Device> found;
  for (const DeviceType type : kTypes) {
    const Backend* backend = load(type).backend;
    const int count = backend != nullptr ? backend->device_count() : 0;
    for (int index = 0; index < count; ++index) {
      if (!fault_of(*backend, index)) found.push_back({.type = type, .index = index});
    }
  }
  return found;
}

DeviceInfo device_info(Device device) {
  DeviceInfo info = backend_for(device).info(device.index);
  info.kernels = kernels_for(device).name;
  info.float64 = backend_for(device).has_float64(device.index);
  return info;
}

BuildInfo build_info() {
  BuildInfo info{.version = kVersion, .compiler = kCompiler, .backends = {}};
  for (const DeviceType type : kTypes) {
    const auto& [backend, problem] = load(type);
    std::string& state = info.backends[name_of(type)] = problem;
    for (int index = 0; backend != nullptr && index < backend->device_count(); ++index) {
      if (const auto fault = fault_of(*backend, index)) {
        info.backends[to_string({type, index})] = text(backend->info(index).name, ": ", *fault);
      } else {
        state = "ok";
      }
    }
    if (state.empty()) state = "found no usable device";
  }
  return info;
}

void synchronize(Device device) { backend_for(device).synchronize_device(device.index); }

}  // namespace nearfield
