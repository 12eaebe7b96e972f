#pragma once

#include <dlpack/dlpack.h>

#include "core/text.h"
#include "nearfield/device.h"
#include "nearfield/error.h"

namespace nearfield {

inline DLDevice to_dlpack(Device device) {
  DLDeviceType type = kDLCPU;
  if (device.type == DeviceType::cuda) type = kDLCUDA;
  if (device.type == DeviceType::sycl) type = kDLOneAPI;
  return {.device_type = type, .device_id = device.index};
}

/// `type` is a number, since a producer may send one that the enum lacks.
inline Device device_from_dlpack(int type, int id) {
  // Page-locked memory, which data loaders hand out, is ordinary memory to the CPU.
  if (type == kDLCPU || type == kDLCUDAHost) return Device::cpu();
  if ((type == kDLCUDA || type == kDLCUDAManaged) && id >= 0) return Device::cuda(id);
  if (type == kDLOneAPI && id >= 0) return Device::sycl(id);
  throw ValueError(text("DLPack device (", type, ", ", id, ") is not CPU, CUDA or oneAPI memory"));
}

}  // namespace nearfield
