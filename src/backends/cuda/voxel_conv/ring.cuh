#pragma once

// A ring of stages in shared memory, which one warpgroup fills with asynchronous copies while
// others multiply. For sm_90.

#include <cstdint>

#include "backends/gpu/voxel_conv/problems.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

inline constexpr int kGroupThreads = 4 * kWarpSize;

/// A stage is made of lines of this many bytes, whose units are swizzled over eight lines.
inline constexpr int kLineBytes = 128;
inline constexpr int kSwizzleBytes = 8 * kLineBytes;

/// Each thread has a copy, which keeps its own place. Addresses are in the shared window.
template <int kStages, int kStageBytes>
class Ring {
 public:
  /// With room for the barriers, and for aligning the stages.
  static constexpr int kBytes = (kStages * (kStageBytes + 16)) + kSwizzleBytes;

  /// Waits for the whole block. A stage is full after `arrivals` calls of `copy_block` and
  /// `copies_issued`.
  __device__ Ring(int arrivals, int consumer_warps) {
    const auto start = static_cast<uint32_t>(__cvta_generic_to_shared(dynamic_shared<char>()));
    base_ = __shfl_sync(kAllLanes, (start + kSwizzleBytes - 1) & ~(kSwizzleBytes - 1), 0);
    if (threadIdx.x < kStages) {
      init(full(threadIdx.x), arrivals);
      init(empty(threadIdx.x), consumer_warps);
      order_for_async();
    }
    __syncthreads();
  }

  /// For the producers: the next stage, once it is free.
  __device__ uint32_t acquire() const {
    wait(empty(stage_), phase_ ^ 1);
    return base_ + (stage_ * kStageBytes);
  }

  /// One thread's copy of a whole block of memory into this stage.
  __device__ void copy_block(uint32_t to, const void* from, uint32_t bytes) const {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;\n"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        :
        : "r"(to), "l"(from), "r"(bytes), "r"(full(stage_))
        : "memory");
  }

  /// Arrives once this thread's calls of `copy_lines` are done, and moves on.
  __device__ void copies_issued() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(full(stage_))
                 : "memory");
    advance();
  }

  /// A thread must not end before its copies.
  __device__ static void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

  /// For the consumers: the next stage, once it is full.
  __device__ uint32_t receive() const {
    wait(full(stage_), phase_);
    order_for_async();
    return base_ + (stage_ * kStageBytes);
  }

  __device__ void release() {
    __syncwarp();
    if (lane_id() == 0) {
      asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(empty(stage_)) : "memory");
    }
    advance();
  }

  __device__ void advance() {
    if (++stage_ < kStages) return;
    stage_ = 0;
    phase_ ^= 1;
  }

 private:
  __device__ uint32_t full(uint32_t stage) const {
    return base_ + (kStages * kStageBytes) + (16 * stage);
  }
  __device__ uint32_t empty(uint32_t stage) const { return full(stage) + 8; }

  __device__ static void init(uint32_t barrier, int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(count) : "memory");
  }

  __device__ static void wait(uint32_t barrier, uint32_t phase) {
    asm volatile(
        "{\n.reg .pred done;\nagain:\n"
        "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again;\n}"
        :
        : "r"(barrier), "r"(phase)
        : "memory");
  }

  /// Bulk copies and `wgmma` reach shared memory by another path than threads do.
  __device__ static void order_for_async() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  uint32_t base_;
  uint32_t stage_ = 0;
  uint32_t phase_ = 0;
};

/// As many stages as fit if `kBlocks` blocks share the 228 KB of a multiprocessor. Each block also
/// has `kOtherBytes`, and under 3 KB for the system, the alignment and the barriers.
template <int kStageBytes, int kBlocks, int kOtherBytes = 0>
using LongestRing =
    Ring<(((228 << 10) / kBlocks) - kOtherBytes - (3 << 10)) / kStageBytes, kStageBytes>;

/// A warp copies part of some rows into `kLines` lines, with `kLanes` units of each. Lane
/// `first_lane`
/// + i has the row for line i in `rows`. What lies beyond a row's end, and all of row -1, is zero.
template <int kLines, int kLanes = 8>
__device__ void copy_lines(uint32_t lines, const UnitRows& from, int32_t rows, int first_lane,
                           int first_byte) {
  const int unit = lane_id() % kLanes;
  // Half lines that are four apart take different banks.
  const int own_line = (lane_id() / 8) + (kLanes == 4 ? lane_id() & 4 : 0);
  const int byte = first_byte + (unit * kUnitBytes);
  const uint32_t to = lines + (own_line * kLineBytes) + ((unit ^ own_line) * kUnitBytes);
#pragma unroll
  for (int line = 0; line < kLines; line += kWarpSize / kLanes) {
    const int32_t row = __shfl_sync(kAllLanes, rows, first_lane + own_line + line);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"((to ^ (line % 8 * kUnitBytes)) + (line * kLineBytes)),
                   "l"(from.at(row, byte)), "r"(byte < from.row_bytes && row >= 0 ? kUnitBytes : 0)
                 : "memory");
  }
}

}  // namespace nearfield::gpu
