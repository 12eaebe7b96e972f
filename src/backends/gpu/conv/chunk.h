#pragma once

// The part of cells x channels that the fused convolution works on at once: 16 cells in each of
// four planes, for some channels. The cells are eight "slots" of two that are adjacent in x.

#include "algorithms/conv/mapping.h"

namespace nearfield::gpu {

/// How a filter of any size falls into chunks.
struct Chunking {
  static constexpr int kSlots = 8;
  static constexpr int kPlanes = 4;

  Vec3<int> size;
  int slots_per_line, slot_groups, plane_groups;

  static Chunking of(const Vec3<int>& size) {
    const int slots_per_line = (size.x + 1) / 2;
    return {.size = size,
            .slots_per_line = slots_per_line,
            .slot_groups = static_cast<int>(ceil_div(int64_t{slots_per_line} * size.y, kSlots)),
            .plane_groups = static_cast<int>(ceil_div(size.z, kPlanes))};
  }
};

template <int kChannels>
struct Chunk {
  static constexpr int kPlanes = Chunking::kPlanes;
  static constexpr int kSize = 2 * Chunking::kSlots * kPlanes * kChannels;
  // The product has eight columns to a tile. With four channels, they span two planes.
  static constexpr int kLaneChannels = kChannels == 4 ? 1 : kChannels / 8;
  static constexpr int kTiles = kPlanes * kChannels / 8;

  Vec3<int> size;  ///< Of the filter.
  int slots_per_line;
  int first_slot, first_plane, first_channel;

  static int count(const Chunking& all, int channels) {
    return all.slot_groups * all.plane_groups * static_cast<int>(ceil_div(channels, kChannels));
  }

  /// Those with the same channels follow each other, while the features are still in cache.
  NF_HD static Chunk at(const Chunking& all, int number) {
    if (all.slot_groups * all.plane_groups == 1)
      return {all.size, all.slots_per_line, 0, 0, number * kChannels};
    const int outer = number / all.slot_groups;
    return {all.size, all.slots_per_line, number % all.slot_groups * Chunking::kSlots,
            outer % all.plane_groups * kPlanes, outer / all.plane_groups * kChannels};
  }

  NF_HD int x(int slot) const { return (first_slot + slot) % slots_per_line * 2; }
  NF_HD int y(int slot) const { return (first_slot + slot) / slots_per_line; }
  NF_HD int z(int column, int lane_plane) const {
    return first_plane + (kChannels == 4 ? (column / 4) + (2 * lane_plane) : lane_plane);
  }
  NF_HD int channel(int column) const {
    return first_channel + (kChannels == 4 ? column % 4 : column * kLaneChannels);
  }

  /// The row of the [cells * channels, Cout] filter that goes with an element as a CellGatherer
  /// stores it, or -1 for padding.
  NF_HD int filter_row(int element, int channels) const {
    const int tile = element / 128;
    const int slot = element / 16 % Chunking::kSlots;
    const int column = (element / 4 % 4 * 2) + (element % 2);
    const Vec3<int> cell{x(slot) + (element / 2 % 2), y(slot), z(column, tile / kLaneChannels)};
    const int in = channel(column) + (tile % kLaneChannels);
    if (cell.x >= size.x || cell.y >= size.y || cell.z >= size.z || in >= channels) return -1;
    return (((cell.z * size.y + cell.y) * size.x + cell.x) * channels) + in;
  }
};

}  // namespace nearfield::gpu
