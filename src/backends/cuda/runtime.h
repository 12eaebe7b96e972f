#pragma once

#include <cuda_runtime_api.h>

#include "core/text.h"
#include "nearfield/context.h"
#include "nearfield/error.h"

// Not nearfield::cuda, which would hide the namespace that CUB refers to.
namespace nearfield::gpu {

inline void check_cuda(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would be blamed
  const std::string message = text("CUDA failed in ", what, ": ", cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw MemoryError(message);
  throw DeviceError(message);
}

inline cudaStream_t stream_of(const Context& ctx) {
  return static_cast<cudaStream_t>(ctx.stream());
}

/// Makes a device the thread's current one for a while.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device) : device_(device) {
    check_cuda(cudaGetDevice(&previous_), "cudaGetDevice");
    if (previous_ != device_) check_cuda(cudaSetDevice(device_), "cudaSetDevice");
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard() {
    // Another process may hold that device. The next launch is not to be blamed for it.
    if (previous_ != device_ && cudaSetDevice(previous_) != cudaSuccess) cudaGetLastError();
  }

 private:
  int device_;
  int previous_ = 0;
};

inline int device_attribute(cudaDeviceAttr attribute, int device) {
  int value = 0;
  check_cuda(cudaDeviceGetAttribute(&value, attribute, device), "cudaDeviceGetAttribute");
  return value;
}

}  // namespace nearfield::gpu
