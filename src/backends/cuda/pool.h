#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "backends/cuda/runtime.h"

namespace nearfield::gpu {

/// A pool of our own, since keeping memory in the default one would change it for other libraries.
/// On a GPU without pools, as under vGPU, each block comes from the driver and freeing it waits.
class Pool {
 public:
  /// Null if there is not enough memory.
  void* allocate(int device, int64_t bytes, cudaStream_t stream) {
    std::call_once(made_, [&] { make(device); });
    void* data = nullptr;
    try {
      check_cuda(handle_ != nullptr ? cudaMallocFromPoolAsync(&data, bytes, handle_, stream)
                                    : cudaMalloc(&data, bytes),
                 "allocate");
    } catch (const MemoryError&) {
      return nullptr;
    }
    note_use(bytes);
    return data;
  }

  void free(void* data, int64_t bytes, cudaStream_t stream) {
    if (handle_ == nullptr) check_cuda(cudaStreamSynchronize(stream), "free");
    check_cuda(handle_ != nullptr ? cudaFreeAsync(data, stream) : cudaFree(data), "free");
    note_use(-bytes);
  }

 private:
  static constexpr int kStepBits = 28;
  static constexpr uint64_t kSpareBytes = uint64_t{4} << 30;

  void make(int device) {
    const char* wanted = std::getenv("NEARFIELD_CUDA_POOL");  // NOLINT(concurrency-mt-unsafe)
    if (device_attribute(cudaDevAttrMemoryPoolsSupported, device) == 0 ||
        (wanted != nullptr && std::string_view(wanted) == "0")) {
      return;
    }
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    check_cuda(cudaMemPoolCreate(&handle_, &properties), "cudaMemPoolCreate");
    keep(0);
  }

  /// Every wait returns memory above a threshold to the driver, which takes milliseconds. That
  /// threshold counts the memory in use too, so it has to follow that.
  void note_use(int64_t change) {
    const int64_t before = used_.fetch_add(change);
    if (handle_ != nullptr && before >> kStepBits != (before + change) >> kStepBits)
      keep(before + change);
  }

  void keep(uint64_t used) {
    uint64_t threshold = (used >> kStepBits << kStepBits) + kSpareBytes;
    check_cuda(cudaMemPoolSetAttribute(handle_, cudaMemPoolAttrReleaseThreshold, &threshold),
               "cudaMemPoolSetAttribute");
  }

  std::once_flag made_;
  cudaMemPool_t handle_ = nullptr;
  std::atomic<int64_t> used_ = 0;
};

}  // namespace nearfield::gpu
