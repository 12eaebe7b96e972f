#pragma once

// The `Products` of gpu/voxel_conv/. `joint_matrix` does not say which lane holds what, so all
// factors pass through shared memory.

#include "backends/gpu/voxel_conv/convolve.h"
#include "backends/gpu/voxel_conv/filter_gradient.h"
#include "backends/sycl/products/joint_sums.h"

namespace nearfield::gpu {

/// The units that keep the rows of a right factor, or of a transposed left one, off each other's
/// banks.
constexpr int padding_units(Factors factors) { return factors == Factors::tf32 ? 2 : 1; }

/// A packed chunk as [depth, kColumns], for one block of columns after another.
template <int kColumns, int kUnits>
struct RowMajorLayout {
  static constexpr int kChunkUnits = kUnits;

  NF_DEVICE static UnitPlace place(int item, int per_unit) {
    const int first = item % (kColumns * kChunkUnits) * per_unit;
    return {first / kColumns, (item / (kColumns * kChunkUnits) * kColumns) + (first % kColumns),
            false};
  }

  NF_DEVICE static void beside() {}
};

/// A block's warps share each chunk of the filter.
template <Factors kFactors, int kGroups, bool kJoint>
class StagedSlotSums {
  using T = ElementOf<kFactors>;
  static constexpr int kColumns = kGroups * kColumnGroup;
  static constexpr int kPerUnit = kUnitBytes / sizeof(T);
  /// The matrix units finish a step long before the next one's rows arrive, so theirs are deeper.
  static constexpr int kChunkUnits = kJoint && kGroups > 1 ? 8 : 4;
  static constexpr int kDepth = kChunkUnits * kPerUnit;
  static constexpr int kLineUnits = kColumns / kPerUnit;
  static constexpr int kLinePitch = kLineUnits + padding_units(kFactors);
  static constexpr int kThreads = kSlotWarps * kWarpSize;
  static constexpr int kFilterUnits = kDepth * kLineUnits / kThreads;  // of a thread

  struct alignas(32) Shared {
    union {
      uint4 rows[16 * kWarpStrips][kChunkUnits + 1];
      float sums[16][kColumns + 4];
    } warps[kSlotWarps];
    uint4 filters[2][kDepth][kLinePitch];
  };

 public:
  using Layout = RowMajorLayout<kColumns, kChunkUnits>;
  static constexpr int kWarpsTogether = kSlotWarps;

  NF_DEVICE void expect(const uint4* filter) {
#pragma unroll
    for (int i = 0; i < kFilterUnits; ++i)
      coming_[i] = load_constant(filter + (i * kThreads) + thread_id());
  }

  /// The step is whether the warp has any row for it.
  NF_DEVICE bool take(const uint4* /*filter*/, const uint4 (&units)[kChunkUnits], bool any) {
    turn_ ^= 1;
#pragma unroll
    for (int i = 0; i < kFilterUnits; ++i) {
      const unsigned at = (i * kThreads) + thread_id();
      store_whole(&shared().filters[turn_][at / kLineUnits][at % kLineUnits], coming_[i]);
    }
    any = warp_any(any);
    sync_warp();
#pragma unroll
    for (int i = 0; i < kChunkUnits; ++i) {
      auto& row = shared().warps[warp_id()].rows[(i % kLaneRows * 8) + quad_id()];
      if (any) store_whole(&row[(i / kLaneRows * 4) + quad_lane()], units[i]);
    }
    return any;
  }

  NF_DEVICE void add(bool any) {
    sync_block();
    if (!any) return;
    sums_.template add<kDepth>(
        reinterpret_cast<const T*>(shared().warps[warp_id()].rows), (kChunkUnits + 1) * kPerUnit,
        reinterpret_cast<const T*>(shared().filters[turn_]), kLinePitch * kPerUnit);
  }

  template <class Visit>
  NF_DEVICE void for_each_eight(Visit visit) {
    auto& stored = shared().warps[warp_id()].sums;
#pragma unroll
    for (int strip = 0; strip < kWarpStrips; ++strip) {
      sync_warp();
      sums_.template store<address_space::local_space, 16>(stored[0], kColumns + 4, false,
                                                           16 * strip);
      sync_warp();
#pragma unroll
      for (int i = 0; i < 2 * kGroups; ++i) {
        const float* own =
            stored[(i % 2 * 8) + quad_id()] + (i / 2 * kColumnGroup) + (8 * quad_lane());
        const auto [a, b, c, d] = four_floats(own);
        const auto [e, f, g, h] = four_floats(own + 4);
        visit((2 * strip) + (i % 2), i / 2, {a, b, c, d, e, f, g, h});
      }
    }
  }

 private:
  NF_DEVICE static Shared& shared() { return local_variable<Shared, StagedSlotSums>(); }

  TileSums<kJoint, T, 16 * kWarpStrips, kColumns> sums_;
  uint4 coming_[kFilterUnits];
  int turn_ = 0;
};

/// `kPanels` panels of gradients side by side, from pairs that are `kPitch` bytes apart.
template <Factors kFactors, int kPanels, int kPitch, bool kJoint>
class StagedPanelSums {
  using T = ElementOf<kFactors>;

 public:
  NF_DEVICE void add(const char* features, const char* gradients) {
    sums_.template add<kPanelPairs>(reinterpret_cast<const T*>(features), kPitch / sizeof(T),
                                    reinterpret_cast<const T*>(gradients), kPitch / sizeof(T));
  }

  NF_DEVICE void store(float* corner, int row_length, bool adds) {
    sums_.template store<address_space::global_space>(corner, row_length, adds);
  }

 private:
  TileSums<kJoint, T, kPanel, kPanels * kPanel, true> sums_;
};

template <Factors kFactors>
inline constexpr int kNarrowPitch =
    (2 * kPanel * bytes_of(kFactors)) + (padding_units(kFactors) * kUnitBytes);

template <Factors kFactors, bool kJoint>
struct OwnPanelSums : StagedPanelSums<kFactors, 1, kNarrowPitch<kFactors>, kJoint> {
  using Vector = typename Panel<kFactors>::Vector;

  struct alignas(32) Stage {
    Vector pairs[kPanelPairs][kNarrowPitch<kFactors> / sizeof(Vector)];
  };

  NF_DEVICE void add(const Panel<kFactors>& features, const Panel<kFactors>& gradients) {
    NF_SHARED(stages, Stage[kNarrowWarps]);
    auto& pairs = stages[warp_id()].pairs;
    sync_warp();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      pairs[(4 * i) + quad_lane()][quad_id()] = features.pairs[i];
      pairs[(4 * i) + quad_lane()][8 + quad_id()] = gradients.pairs[i];
    }
    sync_warp();
    StagedPanelSums<kFactors, 1, kNarrowPitch<kFactors>, kJoint>::add(
        reinterpret_cast<const char*>(pairs[0]), reinterpret_cast<const char*>(pairs[0] + 8));
  }
};

/// A step's units wait in registers while the step before is multiplied.
template <int kCount>
class HeldCopies {
 public:
  NF_DEVICE void start(int number, char* to, const char* from, bool exists) {
    units_[number] = exists ? *reinterpret_cast<const uint4*>(from) : uint4{};
    places_[number] = static_cast<int>(to - dynamic_shared<char>());
    is_pending_ = true;
  }

  template <int kPending>
  NF_DEVICE void finish() {
    static_assert(kPending == 0);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (is_pending_) *reinterpret_cast<uint4*>(dynamic_shared<char>() + places_[i]) = units_[i];
    }
    is_pending_ = false;
  }

 private:
  uint4 units_[kCount] = {};
  int places_[kCount] = {};
  bool is_pending_ = false;
};

template <bool kJoint>
struct StagedProducts {
  template <Factors kFactors, int kGroups>
  using SlotSums = StagedSlotSums<kFactors, kGroups, kJoint>;
  template <Factors kFactors>
  using NarrowSums = OwnPanelSums<kFactors, kJoint>;
  template <Factors kFactors, int kPitch>
  using WideSums = StagedPanelSums<kFactors, 2, kPitch, kJoint>;
  template <int kCount>
  using Copies = HeldCopies<kCount>;

  static constexpr int kStepsPerSum = 16;

  static constexpr int stage_padding(Factors factors) {
    return padding_units(factors) * kUnitBytes;
  }
  static constexpr int stages(Factors /*factors*/) { return 2; }
};

}  // namespace nearfield::gpu
