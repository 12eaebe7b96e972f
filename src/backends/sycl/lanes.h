#pragma once

// What a thread of a shared kernel can do, in SYCL. backends/cuda/lanes.cuh describes the names.

#include <sycl/ext/oneapi/work_group_static.hpp>
#include <sycl/sycl.hpp>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "algorithms/half.h"
#include "backends/gpu/block.h"

/// Inlined with the lambdas that it calls, or their captures would stay in memory.
#define NF_DEVICE __attribute__((always_inline, flatten))

#define NF_SHARED(name, ...) \
  struct name##_tag;         \
  auto& name = local_variable<__VA_ARGS__, name##_tag>()

namespace nearfield::gpu {

namespace oneapi = sycl::ext::oneapi::experimental;

using Half = sycl::half;
using BrainHalf = BFloat16;

// CUDA's vectors. Those of SYCL have functions in place of members.

template <class T>
struct alignas(2 * sizeof(T)) Vector2 {
  T x, y;
};

template <class T>
struct alignas(4 * sizeof(T)) Vector4 {
  T x, y, z, w;
};

using float2 = Vector2<float>;
using int2 = Vector2<int32_t>;
using uint2 = Vector2<uint32_t>;
using float4 = Vector4<float>;
using uint4 = Vector4<uint32_t>;

template <class T>
struct BytesOf {
  alignas(T) std::byte bytes[sizeof(T)];
};

template <class T, class Tag>
oneapi::work_group_static<BytesOf<T>> local_bytes;

template <class T, class Tag>
NF_DEVICE T& local_variable() {
  return *reinterpret_cast<T*>(&local_bytes<T, Tag>);
}

template <class T>
NF_DEVICE T* dynamic_shared() {
  return static_cast<T*>(oneapi::get_work_group_scratch_memory());
}

NF_DEVICE inline sycl::sub_group own_warp() {
  return sycl::ext::oneapi::this_work_item::get_sub_group();
}

NF_DEVICE inline sycl::group<3> own_block() {
  return sycl::ext::oneapi::this_work_item::get_work_group<3>();
}

NF_DEVICE inline int lane_id() {
  const uint32_t lane = own_warp().get_local_linear_id();
  __builtin_assume(lane < kWarpSize);
  return static_cast<int>(lane);
}

NF_DEVICE inline int warp_id() {
  const uint32_t warp = own_warp().get_group_linear_id();
  __builtin_assume(warp < 32);
  return static_cast<int>(warp);
}

/// Not the local id: SYCL does not say which work items make up a sub-group.
NF_DEVICE inline unsigned thread_id() { return (warp_id() * kWarpSize) + lane_id(); }
NF_DEVICE inline unsigned block_size() { return own_block().get_local_range(2); }

NF_DEVICE inline void sync_warp() { sycl::group_barrier(own_warp()); }
NF_DEVICE inline void sync_block() { sycl::group_barrier(own_block()); }

NF_DEVICE inline unsigned ballot(bool own) {
  unsigned lanes = 0;
  sycl::ext::oneapi::group_ballot(own_warp(), own).extract_bits(lanes);
  return lanes;
}

NF_DEVICE inline bool warp_any(bool own) { return sycl::any_of_group(own_warp(), own); }
NF_DEVICE inline bool warp_all(bool own) { return sycl::all_of_group(own_warp(), own); }

template <class T>
NF_DEVICE T shuffle(T value, int lane, int width = kWarpSize) {
  const auto from = static_cast<unsigned>((lane_id() & -width) | (lane & (width - 1)));
  return sycl::select_from_group(own_warp(), value, from);
}

template <class T>
NF_DEVICE T shuffle_xor(T value, int bits) {
  return sycl::permute_group_by_xor(own_warp(), value, bits);
}

template <class T>
NF_DEVICE T shuffle_up(T value, int step) {
  return sycl::shift_group_right(own_warp(), value, step);
}

struct WholeWarp {
  static constexpr bool kReduces = true;

  template <class T, class Combine>
  NF_DEVICE static T reduce(T own, Combine combine) {
    return sycl::reduce_over_group(own_warp(), own, combine);
  }

  NF_DEVICE static uint32_t sum(uint32_t own) { return reduce(own, sycl::plus<>()); }
  NF_DEVICE static uint32_t any_bits(uint32_t own) { return reduce(own, sycl::bit_or<>()); }
  NF_DEVICE static auto min(auto own) { return reduce(own, sycl::minimum<>()); }
  NF_DEVICE static auto max(auto own) { return reduce(own, sycl::maximum<>()); }
};

/// Not a group algorithm, since those order no memory.
NF_DEVICE inline int block_count(bool own) {
  NF_SHARED(counts, uint32_t[kWarpSize]);
  const uint32_t count = std::popcount(ballot(own));
  sync_block();
  if (lane_id() == 0) counts[warp_id()] = count;
  sync_block();
  const bool is_warp = static_cast<unsigned>(lane_id()) < block_size() / kWarpSize;
  return static_cast<int>(WholeWarp::sum(is_warp ? counts[lane_id()] : 0));
}

NF_DEVICE inline bool block_any(bool own) { return block_count(own) > 0; }

NF_DEVICE inline int count_ones(uint32_t word) { return std::popcount(word); }
NF_DEVICE inline int lowest_bit(uint32_t word) { return word != 0 ? std::countr_zero(word) : -1; }
NF_DEVICE inline int highest_bit(uint32_t word) { return 31 - std::countl_zero(word); }

NF_DEVICE inline int byte_of(uint32_t word, int at) {
  return static_cast<int>((word >> (8 * at)) & 0xffU);
}

NF_DEVICE inline bool is_below(uint64_t high, uint32_t low, uint64_t other_high,
                               uint32_t other_low) {
  return high == other_high ? low < other_low : high < other_high;
}

NF_DEVICE inline float saturated(float value) { return sycl::fmin(sycl::fmax(value, 0.0F), 1.0F); }

// SYCL promises no precision for its native functions, so these two are exact.
NF_DEVICE inline float quick_root(float value) { return sycl::sqrt(value); }
NF_DEVICE inline float quick_quotient(float a, float b) { return a / b; }

NF_DEVICE inline const char* row_address(const char* data, int32_t row, int32_t pitch) {
  return data + (int64_t{row} * pitch);
}

/// As a structure, 16 bytes would be moved in pieces.
template <class T>
using MovedAs =
    std::conditional_t<sizeof(T) == 16, uint32_t __attribute__((ext_vector_type(4))), T>;

// SYCL has no portable hints for the caches.

template <class T>
NF_DEVICE T load_constant(const T* from) {
  return bits_as<T>(*reinterpret_cast<const MovedAs<T>*>(from));
}

template <class T>
NF_DEVICE T load_uncached(const T* from) {
  return load_constant(from);
}

template <class T>
NF_DEVICE T load_once(const T* from) {
  return load_constant(from);
}

template <class T>
NF_DEVICE void store_whole(T* to, T value) {
  *reinterpret_cast<MovedAs<T>*>(to) = bits_as<MovedAs<T>>(value);
}

template <class T>
NF_DEVICE void store_once(T* to, T value) {
  store_whole(to, value);
}

template <sycl::memory_scope kScope, sycl::access::address_space kSpace>
struct Atomics {
  template <class T>
  using Value = std::type_identity_t<T>;
  template <class T>
  using Ref = sycl::atomic_ref<T, sycl::memory_order::relaxed, kScope, kSpace>;

  template <class T>
  NF_DEVICE static T add(T* target, Value<T> value) {
    return Ref<T>(*target).fetch_add(value);
  }

  template <class T>
  NF_DEVICE static T set_bits(T* target, Value<T> value) {
    return Ref<T>(*target).fetch_or(value);
  }

  template <class T>
  NF_DEVICE static T min(T* target, Value<T> value) {
    return Ref<T>(*target).fetch_min(value);
  }

  template <class T>
  NF_DEVICE static T max(T* target, Value<T> value) {
    return Ref<T>(*target).fetch_max(value);
  }

  NF_DEVICE static uint32_t set_if_zero(uint32_t* target, uint32_t value) {
    uint32_t earlier = 0;
    Ref<uint32_t>(*target).compare_exchange_strong(earlier, value);
    return earlier;
  }
};

using SharedAtomics =
    Atomics<sycl::memory_scope::work_group, sycl::access::address_space::local_space>;
using GlobalAtomics =
    Atomics<sycl::memory_scope::device, sycl::access::address_space::global_space>;

/// A load that nothing waits for, since SYCL's own prefetch may do nothing.
NF_DEVICE inline void prefetch(uint32_t* address) {
  (void)GlobalAtomics::Ref<uint32_t>(*address).load();
}

}  // namespace nearfield::gpu
