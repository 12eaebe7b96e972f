#pragma once

// What the steps of making a kernel map share.

#include <cstdint>

#include "backends/gpu/platform.h"
#include "core/voxel_conv_ops.h"

namespace nearfield::gpu {

/// Each row's sources, with a line for each cell. They lie in the memory of the finished table, but
/// `spare_lines` further on, so that many at a time can move to lines that are no longer needed.
struct FoundSources {
  int32_t* table;
  int32_t* spare;  ///< The lines beyond the table's end.
  /// [words, rows]. A source is only written where its bit is set. It is null if there is no room
  /// for it, and the lines then start as -1.
  uint32_t* masks;
  int64_t rows, slots;
  int cells, spare_lines;

  NF_DEVICE int32_t* line(int cell) const {
    const int at = cell + spare_lines;
    return at < cells ? table + (at * slots) : spare + ((at - cells) * slots);
  }

  /// The word that has the cell's bit.
  NF_DEVICE uint32_t& mask(int cell, int64_t row) const { return masks[(cell / 32 * rows) + row]; }

  NF_DEVICE bool has(int cell, int64_t row) const {
    return masks == nullptr ? line(cell)[row] >= 0 : ((mask(cell, row) >> (cell % 32)) & 1U) != 0;
  }

  /// The bits of 32 cells, from a multiple of that on.
  NF_DEVICE uint32_t filled(int first, int64_t row) const {
    if (masks != nullptr) return mask(first, row);
    uint32_t bits = 0;
    for (int i = 0; i < smaller(32, cells - first); ++i) bits |= has(first + i, row) ? 1U << i : 0;
    return bits;
  }

  NF_DEVICE void add(int cell, int64_t row, int32_t source) const {
    line(cell)[row] = source;
    if (masks != nullptr) GlobalAtomics::set_bits(&mask(cell, row), 1U << (cell % 32));
  }
};

void list_pairs(Executor& exec, const FoundSources& found, const PairLists& lists);

}  // namespace nearfield::gpu
