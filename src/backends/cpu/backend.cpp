#include "core/backend.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <utility>

#include "backends/cpu/kernel_sets.h"

namespace nearfield {
namespace {

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

class CpuBackend final : public Backend {
 public:
  [[nodiscard]] int device_count() const override { return 1; }

  [[nodiscard]] DeviceInfo info(int /*index*/) const override {
    DeviceInfo info;
    info.name = processor_name();
    info.memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
    return info;
  }

  [[nodiscard]] const std::vector<KernelSet>& kernel_sets(int /*index*/) const override {
    return kernel_sets_;
  }

  [[nodiscard]] std::shared_ptr<void> allocate(const Context& /*ctx*/,
                                               int64_t bytes) const override {
    // JAX only shares memory that is aligned to a cache line. Aligning by hand keeps small blocks
    // on malloc's fast path.
    constexpr size_t kAlignment = 64;
    size_t space = bytes + kAlignment;
    std::shared_ptr<void> block(std::malloc(space), std::free);
    void* data = block.get();
    if (data == nullptr) return nullptr;
    return {std::move(block), std::align(kAlignment, bytes, data, space)};
  }

  void upload(const Context& /*ctx*/, void* device, const void* host,
              int64_t bytes) const override {
    std::memcpy(device, host, bytes);
  }

  void download(const Context& /*ctx*/, void* host, const void* device,
                int64_t bytes) const override {
    std::memcpy(host, device, bytes);
  }

  // Ops on the CPU have finished when they return.
  void order_before(const Context& /*ctx*/, void* /*stream*/) const override {}
  void synchronize(const Context& /*ctx*/) const override {}
  void synchronize_device(int /*index*/) const override {}

 private:
  std::vector<KernelSet> kernel_sets_ = cpu::supported_kernel_sets();
};

}  // namespace

const Backend& cpu_backend() {
  static const auto* backend = new CpuBackend;
  return *backend;
}

}  // namespace nearfield
