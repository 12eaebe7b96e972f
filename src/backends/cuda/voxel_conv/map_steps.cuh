#pragma once

// What the steps of making a kernel map share.

#include <cstdint>

#include "backends/cuda/executor.cuh"
#include "core/voxel_conv_ops.h"

namespace nearfield::gpu {

/// Sorts in one launch where it can. A map's arrays are so short that launches take half of a
/// general sort's time.
class MapExecutor : public Executor {
 public:
  using Executor::Executor;

  void sort_by_key(Scratch<uint32_t>& keys, Scratch<int32_t>& values, int64_t count, int bits);
};

/// Each row's sources, with a line for each cell. They lie in the memory of the finished table, but
/// `spare_lines` further on, so that many at a time can move to lines that are no longer needed.
struct FoundSources {
  int32_t* table;
  int32_t* spare;   ///< The lines beyond the table's end.
  uint32_t* masks;  ///< [words, rows]. A source is only written where its bit is set.
  int64_t rows, slots;
  int cells, spare_lines;

  __device__ int32_t* line(int cell) const {
    const int at = cell + spare_lines;
    return at < cells ? table + (at * slots) : spare + ((at - cells) * slots);
  }

  /// The word that has the cell's bit.
  __device__ uint32_t& mask(int cell, int64_t row) const { return masks[(cell / 32 * rows) + row]; }

  __device__ void add(int cell, int64_t row, int32_t source) const {
    line(cell)[row] = source;
    atomicOr(&mask(cell, row), 1U << (cell % 32));
  }
};

void list_pairs(Executor& exec, const FoundSources& found, const PairLists& lists);

SiteBox tuned_bounding_box(const Context& ctx, const TensorView& coordinates);
NewSites tuned_new_sites(const Context& ctx, const TensorView& inputs, const KernelGeometry& kernel,
                         const SiteBox& bounds, std::optional<int64_t> capacity);
void tuned_fill_map(const Context& ctx, const TensorView& inputs, const TensorView& outputs,
                    const KernelGeometry& kernel, const KernelMapParts& map);

}  // namespace nearfield::gpu
