#pragma once

// The `Products` of gpu/conv/filter_product.h.

#include "backends/gpu/conv/filter_gradient.h"
#include "backends/sycl/products/cell_sums.h"
#include "backends/sycl/products/joint_sums.h"

namespace nearfield::gpu {

/// A lane has 4 x 4 weights of a slab, and uses them for all rows. So the lanes of a quad each sum
/// a quarter of the depth, and meet only at the end.
template <int kRows, int kStrips>
class PlainStripSums {
 public:
  template <class Load>
  NF_DEVICE void add(const SlabShare<kStrips>& slab, Load load) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const float4 values = load(row, 4 * quad_lane());
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        const auto& quarters = slab.quarters[strip];
        float4& sum = sums_[strip][row];
        add_two(sum.x, sum.y, values.x, values.y, quarters[0]);
        add_two(sum.z, sum.w, values.x, values.y, quarters[1]);
        add_two(sum.x, sum.y, values.z, values.w, quarters[2]);
        add_two(sum.z, sum.w, values.z, values.w, quarters[3]);
      }
    }
  }

  template <class Store>
  NF_DEVICE void for_each(Store store) const {
#pragma unroll
    for (int i = 0; i < kStrips * kRows; i += 4) {
      const float4* four = &sums_[i / kRows][i % kRows];
      const float4 total = trade(trade(four[0], four[1], 1), trade(four[2], four[3], 1), 2);
      store((i % kRows) + quad_lane(), (i / kRows * kSlabQuads) + quad_id(), total);
    }
  }

  NF_DEVICE void store(float4* to, int pitch) const {
    for_each([&](int row, int quad, float4 values) { to[(row * pitch) + quad] = values; });
  }

 private:
  NF_DEVICE static void add_two(float& left, float& right, float near, float far, float4 weights) {
    left = sycl::fma(far, weights.z, sycl::fma(near, weights.x, left));
    right = sycl::fma(far, weights.w, sycl::fma(near, weights.y, right));
  }

  /// Of two lanes that differ in `bit`, the lower gets the sum of both `a`, and the other of `b`.
  NF_DEVICE static float4 trade(float4 a, float4 b, int bit) {
    const bool is_upper = (lane_id() & bit) != 0;
    const auto one = [&](float own_a, float own_b) {
      return (is_upper ? own_b : own_a) + shuffle_xor(is_upper ? own_a : own_b, bit);
    };
    return {one(a.x, b.x), one(a.y, b.y), one(a.z, b.z), one(a.w, b.w)};
  }

  float4 sums_[kStrips][kRows] = {};
};

/// `joint_matrix` loads its own factors, so a share is only a place.
struct SlabPlace {
  const Slab* slab;
  int64_t pitch;

  template <bool kReused>
  NF_DEVICE static SlabPlace load(const Slab* slab, int64_t pitch) {
    return {slab, pitch};
  }
};

template <int kRows, int kStrips>
class JointStripSums {
 public:
  NF_DEVICE void add(const SlabPlace& share, const SharedRows& rows) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      sums_[strip].template add<kSlabDepth, true>(&rows.quads->x, 4 * rows.pitch,
                                                  &share.slab[strip * share.pitch].quarters[0][0].x,
                                                  kSlabWidth);
    }
  }

  NF_DEVICE void store(float4* to, int pitch) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip)
      sums_[strip].template store<address_space::local_space>(&to[strip * kSlabQuads].x, 4 * pitch);
  }

 private:
  JointSums<float, kRows, kSlabWidth, false, address_space::global_space> sums_[kStrips];
};

/// The tile's gradients are kept as [kOuts, kRows], and a part is [kOuts, elements].
template <class Tile, bool kJoint>
class TileGradientSums {
 public:
  NF_DEVICE static GradientPlace place(int at, int member) {
    return {.element = (4 * at % kElements) + member, .out = 4 * at / kElements};
  }

  NF_DEVICE static void put(typename Tile::Shared& shared, int row, int channel, float value) {
    static_assert(Tile::kOuts * kPitch * sizeof(float) <= sizeof shared.gradients);
    reinterpret_cast<float*>(shared.gradients)[(channel * kPitch) + row] = value;
  }

  NF_DEVICE void add(const typename Tile::Shared& shared, int warp) {
    sums_.template add<Tile::kRows, true>(
        reinterpret_cast<const float*>(shared.gradients), kPitch,
        reinterpret_cast<const float*>(shared.cells) + (warp * kOwn), 4 * Tile::kCellPitch);
  }

  NF_DEVICE void flush(float4* part, bool adds) {
    sums_.template store<address_space::global_space>(&part->x + (warp_id() * kOwn), kElements,
                                                      adds);
    sums_.clear();
  }

 private:
  static constexpr int kElements = Chunk<Tile::kChannels>::kSize;
  static constexpr int kOwn = 32 * Tile::kElementSquares;
  static constexpr int kPitch = Tile::kRows + 4;

  TileSums<kJoint, float, Tile::kOuts, kOwn> sums_;
};

struct PlainProducts {
  static constexpr bool kRowMajorSlabs = false;
  static constexpr int kMostRows = 16;

  template <int kStrips>
  using Share = SlabShare<kStrips>;
  template <int kRows, int kStrips>
  using StripSums = PlainStripSums<kRows, kStrips>;
  template <int kChannels>
  using CellSums = PlainCellSums<kChannels>;
  template <class Tile>
  using GradientSums = TileGradientSums<Tile, false>;
};

/// In TF32, and only for rows in shared memory. The weights of the cells are made in registers,
/// where `joint_matrix` cannot take them from.
struct JointProducts {
  static constexpr bool kRowMajorSlabs = true;

  template <int kStrips>
  using Share = SlabPlace;
  template <int kRows, int kStrips>
  using StripSums = JointStripSums<kRows, kStrips>;
  template <int kChannels>
  using CellSums = PlainCellSums<kChannels>;
  template <class Tile>
  using GradientSums = TileGradientSums<Tile, true>;
};

}  // namespace nearfield::gpu
