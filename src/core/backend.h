#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/op_table.h"
#include "nearfield/context.h"
#include "nearfield/device.h"

namespace nearfield {

/// One way to run the ops on a device: the portable table, or that table with tuned entries.
struct KernelSet {
  std::string name;
  OpTable ops;
};

/// A kind of device. There is one object of each, which lives until the process ends.
class NF_API Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual int device_count() const = 0;

  /// All but `kernels` and `float64`.
  [[nodiscard]] virtual DeviceInfo info(int index) const = 0;

  [[nodiscard]] virtual bool has_float64(int /*index*/) const { return true; }

  /// For back ends whose callers number the devices in their own way, and so only name a stream.
  [[nodiscard]] virtual int device_of_stream(void* /*stream*/) const { return 0; }

  /// Those that the device can run, fastest first, down to "portable". Throws DeviceError if none.
  [[nodiscard]] virtual const std::vector<KernelSet>& kernel_sets(int index) const = 0;

  /// Null if there is not enough memory. `bytes` is positive.
  [[nodiscard]] virtual std::shared_ptr<void> allocate(const Context& ctx, int64_t bytes) const = 0;

  /// Returns once `host` may be changed.
  virtual void upload(const Context& ctx, void* device, const void* host, int64_t bytes) const = 0;

  /// Returns once `host` is written.
  virtual void download(const Context& ctx, void* host, const void* device,
                        int64_t bytes) const = 0;

  /// Makes later work on `stream` wait for what is queued on the context's stream.
  virtual void order_before(const Context& ctx, void* stream) const = 0;

  /// Which recording of a graph the context's stream is in, or zero.
  [[nodiscard]] virtual uint64_t capture_id(const Context& /*ctx*/) const { return 0; }

  virtual void synchronize(const Context& ctx) const = 0;

  /// The same, but it polls the thread's InterruptionScope. The work goes on if that throws.
  virtual void wait_unless_interrupted(const Context& ctx) const { synchronize(ctx); }

  virtual void synchronize_device(int index) const = 0;
};

/// Loads the device's plugin on first use. Throws DeviceError if the device is not usable.
NF_API const Backend& backend_for(Device device);

/// The kernel set in use on the device.
NF_API const KernelSet& kernels_for(Device device);

inline const OpTable& ops_for(const Context& ctx) { return kernels_for(ctx.device()).ops; }

inline void wait_unless_interrupted(const Context& ctx) {
  backend_for(ctx.device()).wait_unless_interrupted(ctx);
}

/// Switches all devices of this type to the named set, so that tests and benchmarks can compare.
NF_API void use_kernels(Device device, std::string_view name);

/// Defined by the CPU back end, which is part of this library.
const Backend& cpu_backend();

}  // namespace nearfield

// What a plugin exports. The second is only called if the first matches this library's id, and
// throws DeviceError if there is no device.
extern "C" NF_API const char* nearfield_plugin_build_id();
extern "C" NF_API const nearfield::Backend* nearfield_plugin_backend();
