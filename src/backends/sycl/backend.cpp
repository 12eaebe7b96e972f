#include "core/backend.h"

#include <cstring>

#include "backends/sycl/devices.h"
#include "backends/sycl/kernel_sets.h"
#include "backends/sycl/memory.h"
#include "backends/sycl/stream.h"
#include "core/build_id.h"
#include "core/interruption.h"

namespace nearfield::gpu {
namespace {

class SyclBackend final : public Backend {
 public:
  SyclBackend() {
    for (int index = 0; index < gpu::device_count(); ++index) {
      sets_.push_back(supported_kernel_sets(device_at(index).limits()));
    }
  }

  [[nodiscard]] int device_count() const override { return gpu::device_count(); }

  [[nodiscard]] DeviceInfo info(int index) const override {
    const DeviceState& state = device_at(index);
    DeviceInfo info;
    info.name = state.device().get_info<sycl::info::device::name>();
    info.memory = state.limits().global_bytes;
    info.is_gpu = state.device().is_gpu();
    return info;
  }

  [[nodiscard]] bool has_float64(int index) const override {
    return device_at(index).limits().float64;
  }

  [[nodiscard]] int device_of_stream(void* stream) const override {
    return index_of(*static_cast<sycl::queue*>(stream));
  }

  [[nodiscard]] const std::vector<KernelSet>& kernel_sets(int index) const override {
    return sets_.at(index);
  }

  [[nodiscard]] std::shared_ptr<void> allocate(const Context& ctx, int64_t bytes) const override {
    return allocate_usm(ctx, bytes, sycl::usm::alloc::device);
  }

  void upload(const Context& ctx, void* device, const void* host, int64_t bytes) const override {
    // SYCL reads the source when the copy's turn comes, so without this one we would have to wait.
    const auto staged = allocate_on_host(ctx, bytes);
    std::memcpy(staged.get(), host, bytes);
    Stream(ctx).submit("upload",
                       [&](sycl::handler& group) { group.memcpy(device, staged.get(), bytes); });
  }

  void download(const Context& ctx, void* host, const void* device, int64_t bytes) const override {
    Stream(ctx).download(host, device, bytes);
  }

  void order_before(const Context& ctx, void* stream) const override {
    const std::vector<sycl::event> earlier = Stream(ctx).pending();
    Stream(Context(ctx.device(), stream)).submit("ordering queues", [&](sycl::handler& group) {
      group.depends_on(earlier);
    });
  }

  void synchronize(const Context& ctx) const override { Stream(ctx).wait(); }

  void wait_unless_interrupted(const Context& ctx) const override {
    Stream stream(ctx);
    const std::vector<sycl::event> events = stream.pending();
    InterruptionScope::poll_until([&] { return are_complete(events); });
    stream.wait();  // for their errors
  }

  void synchronize_device(int index) const override { device_at(index).wait_for_used_queues(); }

 private:
  std::vector<std::vector<KernelSet>> sets_;
};

}  // namespace
}  // namespace nearfield::gpu

const char* nearfield_plugin_build_id() { return nearfield::kBuildId; }

const nearfield::Backend* nearfield_plugin_backend() {
  if (nearfield::gpu::device_count() == 0) {
    throw nearfield::DeviceError(
        "the SYCL runtime finds no device: check the driver and ONEAPI_DEVICE_SELECTOR");
  }
  return new nearfield::gpu::SyclBackend;
}
