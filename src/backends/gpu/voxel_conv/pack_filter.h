#pragma once

// Brings a filter into the form that the kernels read.

#include <array>

#include "backends/gpu/tf32.h"
#include "backends/gpu/voxel_conv/problems.h"

namespace nearfield::gpu {

inline constexpr int kPackThreads = 256;

/// Which weights of a chunk one of its units holds.
struct UnitPlace {
  int depth, channel;
  bool along_depth;  ///< Or else along the output channels.
};

/// The bits of a stored weight as a factor of this type, which has the same size or half of it.
template <class Bits, class Stored>
NF_DEVICE Bits factor_of(Stored weight, Factors factors) {
  if constexpr (sizeof(Bits) < sizeof(Stored)) {
    return factors == Factors::float16 ? Float16(weight).bits : BFloat16(weight).bits;
  } else {
    return sizeof(Bits) == 4 && factors == Factors::tf32 ? rounded_to_tf32(weight) : weight;
  }
}

/// A block's threads are consecutive units of one chunk of one cell. The very first block runs the
/// layout's `beside` instead.
template <class Bits, class Stored, class Layout>
NF_DEVICE void pack_filter_kernel(Block<kPackThreads> block, const voxel::Filters<Stored>& filters,
                                  int columns, Factors factors, uint4* packed,
                                  const Layout& layout) {
  if (block.z == 0) {
    if (block.x == 0 && block.y == 0) layout.beside();
    return;
  }
  const int64_t cell = block.z - 1;
  constexpr int kPerUnit = kUnitBytes / sizeof(Bits);
  const auto item = static_cast<int>((block.x * kPackThreads) + thread_id());
  if (item >= columns * Layout::kChunkUnits) return;
  const UnitPlace place = layout.place(item, kPerUnit);
  const int first = (static_cast<int>(block.y) * Layout::kChunkUnits * kPerUnit) + place.depth;
  std::array<Bits, kPerUnit> values;
#pragma unroll
  for (int i = 0; i < kPerUnit; ++i) {
    const Stored weight = place.along_depth ? filters(cell, first + i, place.channel)
                                            : filters(cell, first, place.channel + i);
    values[i] = factor_of<Bits>(weight, factors);
  }
  const int64_t chunk = (cell * block.grid.y) + block.y;
  packed[(chunk * columns * Layout::kChunkUnits) + item] = bits_as<uint4>(values);
}

/// A `Layout` has `kChunkUnits` in the depth of a chunk, and the `place` of each unit.
template <class Layout>
PackedFilter pack_filter(Executor& exec, const TensorView& filters, Factors factors,
                         int column_multiple, Scratch<uint4>& memory, const Layout& layout) {
  const int64_t cells = filters.shape(0);
  const auto chunks = static_cast<int>(
      ceil_div(filters.shape(1) * bytes_of(factors), Layout::kChunkUnits * kUnitBytes));
  const auto columns =
      static_cast<int>(ceil_div(filters.shape(2), column_multiple)) * column_multiple;
  memory = exec.scratch<uint4>(cells * chunks * columns * Layout::kChunkUnits);
  const Extent blocks(blocks_for(columns * Layout::kChunkUnits, kPackThreads), chunks,
                      static_cast<unsigned>(1 + cells));
  const auto launch = [&]<class Bits, class Stored>(Bits, Stored) {
    exec.launch("pack_filter", kernel<pack_filter_kernel<Bits, Stored, Layout>>(),
                {blocks, kPackThreads}, voxel::Filters<Stored>::of(filters), columns, factors,
                memory.get(), layout);
  };
  if (bytes_of(factors) == 4) {
    launch(uint32_t{}, uint32_t{});
  } else if (filters.dtype() == float32) {
    launch(uint16_t{}, float{});
  } else {
    launch(uint16_t{}, uint16_t{});
  }
  return {reinterpret_cast<const char*>(memory.get()), chunks, columns};
}

}  // namespace nearfield::gpu
