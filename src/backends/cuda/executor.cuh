#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include "algorithms/portable.h"
#include "algorithms/scratch.h"
#include "backends/cuda/runtime.h"
#include "backends/gpu/block.h"

namespace nearfield::gpu {

/// The kernel's name in a profile holds the type of `body`, and so the function it was written in.
template <class Body>
__global__ void __launch_bounds__(256) for_each_kernel(int64_t count, const Body body) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) body(i);
}

#if __CUDA_ARCH__ >= 800
inline constexpr int kProcessorThreads = 1536;
#else
inline constexpr int kProcessorThreads = 1024;
#endif

/// The arguments are one tuple, since GCC cannot take the address of a function with a const pack.
template <auto kBody, int kThreads, int kResident, class Arguments>
__global__ void __launch_bounds__(kThreads, std::min(kResident, kProcessorThreads / kThreads))
    block_kernel(const __grid_constant__ Arguments arguments) {
  const BlockPlace place{blockIdx.x, blockIdx.y, blockIdx.z, {gridDim.x, gridDim.y, gridDim.z}};
  [&]<size_t... kAt>(std::index_sequence<kAt...>) {
    kBody({place}, std::get<kAt>(arguments)...);
  }(std::make_index_sequence<std::tuple_size_v<Arguments>>());
}

template <auto kBody, int kThreads, int kResident, class... Parameters>
auto kernel_of(void (*)(Block<kThreads, kResident>, Parameters...)) {
  return &block_kernel<kBody, kThreads, kResident, std::tuple<std::decay_t<Parameters>...>>;
}

/// See `Block`.
template <auto kBody>
auto kernel() {
  return kernel_of<kBody>(decltype(kBody){});
}

/// The executor of algorithms/portable.h on a CUDA stream. Its device is current while it lives.
class Executor : public ExecutorBase {
 public:
  static constexpr int64_t kSerialItems = 4;
  static constexpr int kMostThreads = 1024;

  explicit Executor(const Context& ctx)
      : ExecutorBase(ctx, kScratchBlockBytes), guard_(ctx.device().index) {}

  [[nodiscard]] cudaStream_t stream() const { return stream_of(context()); }

  [[nodiscard]] int attribute(cudaDeviceAttr which) const {
    return device_attribute(which, context().device().index);
  }

  [[nodiscard]] int processors() const { return attribute(cudaDevAttrMultiProcessorCount); }
  [[nodiscard]] int64_t cache_bytes() const { return attribute(cudaDevAttrL2CacheSize); }

  /// Of one block.
  [[nodiscard]] int most_shared_bytes() const {
    return attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  }

  /// What one processor may do in a launch. A kernel that would do more takes several.
  [[nodiscard]] static double most_block_steps() { return kInfinity<double>; }

  /// The A100, H100 and B200. Asking for the ratio of the two speeds would take far longer.
  [[nodiscard]] bool has_fast_doubles() const {
    const int major = attribute(cudaDevAttrComputeCapabilityMajor);
    return major >= 8 && major <= 10 && attribute(cudaDevAttrComputeCapabilityMinor) == 0;
  }

  /// These two do nothing without blocks. The second takes a shared kernel.
  template <class... Parameters, class... Arguments>
  void launch_global(const char* name, void (*kernel)(Parameters...), LaunchShape shape,
                     const Arguments&... arguments) const {
    if (shape.blocks.x == 0) return;
    allow_shared(name, kernel, shape.shared_bytes);
    kernel<<<grid_of(shape), shape.threads, shape.shared_bytes, stream()>>>(arguments...);
    check_cuda(cudaGetLastError(), name);
  }

  template <class... Parameters, class... Arguments>
  void launch(const char* name, void (*kernel)(std::tuple<Parameters...>), LaunchShape shape,
              const Arguments&... arguments) const {
    launch_global(name, kernel, shape, std::tuple<Parameters...>(arguments...));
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
    const cudaError_t status = cudaLaunchCooperativeKernel(kernel, grid_of(shape), shape.threads,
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
    // Few items should still reach every SM.
    for_each_in_blocks(count < 64 * 1024 ? 64 : 256, name, count, body);
  }

  template <class Body>
  void for_each_in_blocks(int threads, const char* name, int64_t count, const Body& body,
                          int64_t /*cost*/ = 1) const {
    const auto blocks = static_cast<unsigned>(smaller<int64_t>(ceil_div(count, threads), 1 << 30));
    launch_global(name, for_each_kernel<Body>, {blocks, threads}, count, body);
  }

  void fill(void* data, int byte, int64_t bytes) const {
    check_cuda(cudaMemsetAsync(data, byte, bytes, stream()), "cudaMemsetAsync");
  }

  void zero(void* data, int64_t bytes) const { fill(data, 0, bytes); }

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

  static dim3 grid_of(const LaunchShape& shape) {
    return {shape.blocks.x, shape.blocks.y, shape.blocks.z};
  }

  /// The limit is the kernel's and not the launch's, so it must not fall while another thread
  /// launches.
  template <class Kernel>
  void allow_shared(const char* name, Kernel kernel, int bytes) const {
    if (bytes <= 32 << 10) return;
    cudaFuncAttributes own;
    check_cuda(cudaFuncGetAttributes(&own, kernel), name);
    if (own.maxDynamicSharedSizeBytes >= bytes) return;
    const auto most = most_shared_bytes() - static_cast<int>(own.sharedSizeBytes);
    check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
               name);
  }

  DeviceGuard guard_;
};

}  // namespace nearfield::gpu
