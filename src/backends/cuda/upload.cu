#include <cstddef>
#include <cstring>

#include "backends/cuda/executor.cuh"
#include "backends/cuda/kernels.h"

namespace nearfield::gpu {
namespace {

/// The arguments of a kernel may take 4 KB.
struct Parcel {
  int size;
  std::byte bytes[4000];
};

__global__ void unpack_parcel(const __grid_constant__ Parcel parcel, std::byte* out) {
  for (int at = threadIdx.x; at < parcel.size; at += blockDim.x) out[at] = parcel.bytes[at];
}

}  // namespace

void upload_by_value(const Context& ctx, void* device, const void* host, int64_t bytes) {
  const Executor exec(ctx);
  Parcel parcel{};
  for (int64_t done = 0; done < bytes; done += parcel.size) {
    parcel.size = static_cast<int>(smaller<int64_t>(bytes - done, sizeof parcel.bytes));
    std::memcpy(parcel.bytes, static_cast<const std::byte*>(host) + done, parcel.size);
    exec.launch_global("upload", unpack_parcel, {1, 256}, parcel,
                       static_cast<std::byte*>(device) + done);
  }
}

}  // namespace nearfield::gpu
