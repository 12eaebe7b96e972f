#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "algorithms/portable.h"
#include "algorithms/scratch.h"
#include "backends/cuda/runtime.h"

namespace nearfield::gpu {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;

/// The kernel's name in a profile holds the type of `body`, and so the function it was written in.
template <class Body>
__global__ void __launch_bounds__(256) for_each_kernel(int64_t count, const Body body) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) body(i);
}

/// The shared memory whose size the launch gives.
template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ __align__(32) unsigned char launch_memory[];
  return reinterpret_cast<T*>(launch_memory);
}

struct LaunchShape {
  dim3 blocks;
  int threads;
  int shared_bytes = 0;
};

inline unsigned blocks_for(int64_t items, int64_t per_block) {
  return static_cast<unsigned>(ceil_div(items, per_block));
}

/// The executor of algorithms/portable.h on a CUDA stream. Its device is current while it lives.
class Executor : public ExecutorBase {
 public:
  static constexpr int64_t kSerialItems = 4;

  explicit Executor(const Context& ctx)
      : ExecutorBase(ctx, kScratchBlockBytes), guard_(ctx.device().index) {}

  [[nodiscard]] cudaStream_t stream() const { return stream_of(context()); }

  [[nodiscard]] int attribute(cudaDeviceAttr which) const {
    return device_attribute(which, context().device().index);
  }

  /// For tuned kernels. Does nothing without blocks.
  template <class... Parameters, class... Arguments>
  void launch(const char* name, void (*kernel)(Parameters...), LaunchShape shape,
              const Arguments&... arguments) const {
    if (shape.blocks.x == 0) return;
    allow_shared(name, kernel, shape.shared_bytes);
    kernel<<<shape.blocks, shape.threads, shape.shared_bytes, stream()>>>(arguments...);
    check_cuda(cudaGetLastError(), name);
  }

  /// For kernels whose blocks wait for each other. Returns false, and does nothing, if they cannot
  /// all run at once, as on a stream that has only a part of the device.
  template <class... Parameters>
  [[nodiscard]] bool launch_together(const char* name, void (*kernel)(Parameters...),
                                     LaunchShape shape,
                                     std::remove_const_t<Parameters>... arguments) const {
    if (attribute(cudaDevAttrCooperativeLaunch) == 0) return false;
    allow_shared(name, kernel, shape.shared_bytes);
    void* addresses[]{&arguments...};
    const cudaError_t status = cudaLaunchCooperativeKernel(kernel, shape.blocks, shape.threads,
                                                           addresses, shape.shared_bytes, stream());
    if (status == cudaErrorCooperativeLaunchTooLarge) {
      cudaGetLastError();
      return false;
    }
    check_cuda(status, name);
    return true;
  }

  /// How many of its blocks a multiprocessor runs at once.
  template <class Kernel>
  [[nodiscard]] int resident_blocks(Kernel kernel, int threads, int shared_bytes) const {
    int count = 0;
    allow_shared("occupancy", kernel, shared_bytes);
    check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, threads, shared_bytes),
               "occupancy");
    return count;
  }

  template <class Body>
  void for_each(const char* name, int64_t count, const Body& body, int64_t /*cost*/ = 1) const {
    const int threads = count < 64 * 1024 ? 64 : 256;  // few items should still reach every SM
    const auto blocks = static_cast<unsigned>(smaller<int64_t>(ceil_div(count, threads), 1 << 30));
    launch(name, for_each_kernel<Body>, {blocks, threads}, count, body);
  }

  void zero(void* data, int64_t bytes) const {
    check_cuda(cudaMemsetAsync(data, 0, bytes, stream()), "cudaMemsetAsync");
  }

  void prefix_sums(const int64_t* counts, int64_t* sums, int64_t count);

  /// Defined for uint32_t and uint64_t. May exchange the arrays for others.
  template <class Key>
  void sort_by_key(Scratch<Key>& keys, Scratch<int32_t>& values, int64_t count, int bits);

  void sort_segments(int64_t size, Scratch<uint64_t>& keys, Scratch<int32_t>& values, int64_t count,
                     int bits);

  void sort_runs(const int64_t* longest, Scratch<uint64_t>& keys, Scratch<int32_t>& values,
                 int64_t count, int bits);

  template <class T>
  T read(const T* value) const {
    T host;
    check_cuda(cudaMemcpyAsync(&host, value, sizeof host, cudaMemcpyDeviceToHost, stream()),
               "read");
    check_cuda(cudaStreamSynchronize(stream()), "read");
    return host;
  }

  // Looking first keeps a million threads from queueing up at one address.
  NF_INLINE static void atomic_min([[maybe_unused]] int64_t* target,
                                   [[maybe_unused]] int64_t value) {
#ifdef __CUDA_ARCH__
    if (value < __ldcg(target)) atomicMin(reinterpret_cast<long long*>(target), value);
#endif
  }

  NF_INLINE static void atomic_max([[maybe_unused]] int64_t* target,
                                   [[maybe_unused]] int64_t value) {
#ifdef __CUDA_ARCH__
    if (value > __ldcg(target)) atomicMax(reinterpret_cast<long long*>(target), value);
#endif
  }

 private:
  static constexpr int64_t kScratchBlockBytes = 256 << 10;

  /// The limit is the kernel's and not the launch's, so it must not fall while another thread
  /// launches.
  template <class Kernel>
  void allow_shared(const char* name, Kernel kernel, int bytes) const {
    if (bytes <= 32 << 10) return;
    cudaFuncAttributes own;
    check_cuda(cudaFuncGetAttributes(&own, kernel), name);
    if (own.maxDynamicSharedSizeBytes >= bytes) return;
    const auto most =
        attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - static_cast<int>(own.sharedSizeBytes);
    check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
               name);
  }

  DeviceGuard guard_;
};

}  // namespace nearfield::gpu
