#include "core/backend.h"

#include <cstdint>

#include "backends/cuda/architectures.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/pool.h"
#include "backends/cuda/runtime.h"
#include "core/build_id.h"
#include "core/interruption.h"

namespace nearfield::gpu {
namespace {

Gpu gpu_of(int device) {
  int driver = 0;
  check_cuda(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  return {.architecture = (10 * device_attribute(cudaDevAttrComputeCapabilityMajor, device)) +
                          device_attribute(cudaDevAttrComputeCapabilityMinor, device),
          .is_integrated = device_attribute(cudaDevAttrIntegrated, device) != 0,
          .compiles_ptx = driver >= CUDART_VERSION};
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int count) : pools_(count) {
    const BuiltCode code{{NEARFIELD_MACHINE_CODE}, {NEARFIELD_PTX}};
    for (int device = 0; device < count; ++device) {
      const Gpu gpu = gpu_of(device);
      const int architecture = code.architecture_for(gpu);
      sets_.push_back(architecture > 0 ? supported_kernel_sets(device, architecture)
                                       : std::vector<KernelSet>());
      problems_.push_back(architecture > 0 ? "" : code.why_unusable(gpu));
    }
  }

  [[nodiscard]] int device_count() const override { return static_cast<int>(sets_.size()); }

  [[nodiscard]] DeviceInfo info(int index) const override {
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
    DeviceInfo info;
    info.name = static_cast<const char*>(properties.name);
    info.memory = static_cast<int64_t>(properties.totalGlobalMem);
    info.is_gpu = true;
    return info;
  }

  [[nodiscard]] const std::vector<KernelSet>& kernel_sets(int index) const override {
    if (sets_.at(index).empty()) throw DeviceError(problems_[index]);
    return sets_[index];
  }

  [[nodiscard]] std::shared_ptr<void> allocate(const Context& ctx, int64_t bytes) const override {
    const int device = ctx.device().index;
    const DeviceGuard guard(device);
    Pool& pool = pools_.at(device);
    void* data = pool.allocate(device, bytes, stream_of(ctx));
    if (data == nullptr) return nullptr;
    return {data, [&pool, device, bytes, stream = stream_of(ctx)](void* memory) noexcept {
              try {
                const DeviceGuard owner(device);
                pool.free(memory, bytes, stream);
              } catch (const Error&) {
                return;  // The runtime is shutting down, or the next op reports its state.
              }
            }};
  }

  void upload(const Context& ctx, void* device, const void* host, int64_t bytes) const override {
    const DeviceGuard guard(ctx.device().index);
    if (capture_id(ctx) != 0) {
      upload_by_value(ctx, device, host, bytes);
      return;
    }
    check_cuda(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream_of(ctx)),
               "upload");
    // Pageable memory has been staged by now, but page-locked memory is read later.
    cudaPointerAttributes source{};
    check_cuda(cudaPointerGetAttributes(&source, host), "upload");
    if (source.type != cudaMemoryTypeUnregistered) synchronize(ctx);
  }

  void download(const Context& ctx, void* host, const void* device, int64_t bytes) const override {
    const DeviceGuard guard(ctx.device().index);
    check_cuda(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream_of(ctx)),
               "download");
    synchronize(ctx);
  }

  void order_before(const Context& ctx, void* stream) const override {
    const DeviceGuard guard(ctx.device().index);
    cudaEvent_t event = nullptr;
    check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
    const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, cudaEventDestroy);
    check_cuda(cudaEventRecord(event, stream_of(ctx)), "cudaEventRecord");
    check_cuda(cudaStreamWaitEvent(static_cast<cudaStream_t>(stream), event),
               "cudaStreamWaitEvent");
  }

  [[nodiscard]] uint64_t capture_id(const Context& ctx) const override {
    const DeviceGuard guard(ctx.device().index);
    cudaStreamCaptureStatus status{};
    unsigned long long id = 0;
    check_cuda(cudaStreamGetCaptureInfo(stream_of(ctx), &status, &id), "cudaStreamGetCaptureInfo");
    return status == cudaStreamCaptureStatusNone ? 0 : id + 1;
  }

  void synchronize(const Context& ctx) const override {
    const DeviceGuard guard(ctx.device().index);
    check_cuda(cudaStreamSynchronize(stream_of(ctx)), "cudaStreamSynchronize");
  }

  void wait_unless_interrupted(const Context& ctx) const override {
    const DeviceGuard guard(ctx.device().index);
    InterruptionScope::poll_until([&] {
      const cudaError_t status = cudaStreamQuery(stream_of(ctx));
      if (status != cudaErrorNotReady) check_cuda(status, "cudaStreamQuery");
      return status == cudaSuccess;
    });
  }

  void synchronize_device(int index) const override {
    const DeviceGuard guard(index);
    check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  }

 private:
  std::vector<std::vector<KernelSet>> sets_;
  std::vector<std::string> problems_;
  mutable std::vector<Pool> pools_;
};

}  // namespace
}  // namespace nearfield::gpu

const char* nearfield_plugin_build_id() { return nearfield::kBuildId; }

const nearfield::Backend* nearfield_plugin_backend() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw nearfield::DeviceError(
        nearfield::text("found no NVIDIA driver for CUDA ", CUDART_VERSION / 1000));
  }
  if (status != cudaSuccess) throw nearfield::DeviceError(cudaGetErrorString(status));
  return new nearfield::gpu::CudaBackend(count);
}
