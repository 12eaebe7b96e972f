#pragma once

// What a thread of a shared kernel can do, in CUDA. backends/sycl/lanes.h has the same names.
// All lanes of a warp have to reach its operations together, and all threads those of the block.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "backends/gpu/block.h"

#define NF_DEVICE __device__

/// Declares a variable of the given type in shared memory. It has no first value.
#define NF_SHARED(name, ...) __shared__ std::type_identity_t<__VA_ARGS__> name

namespace nearfield::gpu {

inline constexpr unsigned kAllLanes = 0xffffffffU;

using Half = __half;
using BrainHalf = __nv_bfloat16;

/// The shared memory whose size the launch gives.
template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ __align__(32) unsigned char launch_memory[];
  return reinterpret_cast<T*>(launch_memory);
}

__device__ inline unsigned thread_id() { return threadIdx.x; }
__device__ inline unsigned block_size() { return blockDim.x; }
__device__ inline int lane_id() { return static_cast<int>(threadIdx.x) % kWarpSize; }

/// Through a shuffle, so that the compiler knows that all lanes agree.
__device__ inline int warp_id() {
  return __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x) / kWarpSize, 0);
}

__device__ inline void sync_warp() { __syncwarp(); }
__device__ inline void sync_block() { __syncthreads(); }

// These two are barriers too.
__device__ inline bool block_any(bool own) { return __syncthreads_or(own) != 0; }
__device__ inline int block_count(bool own) { return __syncthreads_count(own); }

__device__ inline unsigned ballot(bool own) { return __ballot_sync(kAllLanes, own); }
__device__ inline bool warp_any(bool own) { return __any_sync(kAllLanes, own) != 0; }
__device__ inline bool warp_all(bool own) { return __all_sync(kAllLanes, own) != 0; }

/// The value of `lane` modulo `width`, within this lane's group of that many.
template <class T>
__device__ T shuffle(T value, int lane, int width = kWarpSize) {
  return __shfl_sync(kAllLanes, value, lane, width);
}

template <class T>
__device__ T shuffle_xor(T value, int bits) {
  return __shfl_xor_sync(kAllLanes, value, bits);
}

/// The first `step` lanes get any value.
template <class T>
__device__ T shuffle_up(T value, int step) {
  return __shfl_up_sync(kAllLanes, value, step);
}

/// Reductions of 32-bit integers over a warp, where that is one instruction.
struct WholeWarp {
#if __CUDA_ARCH__ >= 800
  static constexpr bool kReduces = true;

  __device__ static uint32_t sum(uint32_t own) { return __reduce_add_sync(kAllLanes, own); }
  __device__ static uint32_t any_bits(uint32_t own) { return __reduce_or_sync(kAllLanes, own); }
  __device__ static auto min(auto own) { return __reduce_min_sync(kAllLanes, own); }
  __device__ static auto max(auto own) { return __reduce_max_sync(kAllLanes, own); }
#else
  static constexpr bool kReduces = false;
#endif
};

__device__ inline int count_ones(uint32_t word) { return __popc(word); }

// These two give -1 for zero.
__device__ inline int lowest_bit(uint32_t word) { return __ffs(static_cast<int>(word)) - 1; }
__device__ inline int highest_bit(uint32_t word) { return 31 - __clz(static_cast<int>(word)); }

__device__ inline int byte_of(uint32_t word, int at) {
  return static_cast<int>(__byte_perm(word, 0, 0x4440 + at));
}

/// Compares two numbers of 96 bits.
__device__ inline bool is_below(uint64_t high, uint32_t low, uint64_t other_high,
                                uint32_t other_low) {
  using Wide = unsigned __int128;
  return ((Wide{high} << 32) | low) < ((Wide{other_high} << 32) | other_low);
}

/// Clamped to [0, 1]. NaN gives 0.
__device__ inline float saturated(float value) { return __saturatef(value); }

// These two are off by two units in the last place at most, and may flush subnormal numbers.

__device__ inline float quick_root(float value) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

__device__ inline float quick_quotient(float a, float b) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
  return a * b;
}

/// `data + row * pitch`. From C++ it would be a 64-bit product.
__device__ inline const char* row_address(const char* data, int32_t row, int32_t pitch) {
  const char* address = nullptr;
  asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(row), "r"(pitch), "l"(data));
  return address;
}

template <class T>
using LoadedAs = std::conditional_t<sizeof(T) == 16 && !std::is_same_v<T, float4>, uint4, T>;

/// For data that no thread of the kernel writes.
template <class T>
__device__ T load_constant(const T* from) {
  return bits_as<T>(__ldg(reinterpret_cast<const LoadedAs<T>*>(from)));
}

/// For data that this block reads once, and others too.
template <class T>
__device__ T load_uncached(const T* from) {
  return __ldcg(from);
}

/// For data that is touched once. It is the first to leave the cache, which keeps room for what is
/// touched at random.
template <class T>
NF_INLINE T load_once(const T* from) {
#ifdef __CUDA_ARCH__
  return bits_as<T>(__ldcs(reinterpret_cast<const LoadedAs<T>*>(from)));
#else
  return *from;
#endif
}

template <class T>
__device__ void store_once(T* to, T value) {
  __stcs(reinterpret_cast<LoadedAs<T>*>(to), bits_as<LoadedAs<T>>(value));
}

__device__ inline void prefetch(uint32_t* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

/// Atomic operations on 32-bit integers. Each returns the earlier value.
struct Atomics {
  template <class T>
  using Value = std::type_identity_t<T>;

  template <class T>
  __device__ static T add(T* target, Value<T> value) {
    return atomicAdd(target, value);
  }

  template <class T>
  __device__ static T set_bits(T* target, Value<T> value) {
    return atomicOr(target, value);
  }

  template <class T>
  __device__ static T min(T* target, Value<T> value) {
    return atomicMin(target, value);
  }

  template <class T>
  __device__ static T max(T* target, Value<T> value) {
    return atomicMax(target, value);
  }

  __device__ static uint32_t set_if_zero(uint32_t* target, uint32_t value) {
    return atomicCAS(target, 0, value);
  }
};

using SharedAtomics = Atomics;
using GlobalAtomics = Atomics;

}  // namespace nearfield::gpu
