#pragma once

// What a kernel map consists of, and where each part lies in `KernelMap::data()`:
//
//   the table of the outputs      order, sources, masks
//   the table of the inputs       likewise, unless it is a submanifold map or `forward_only`
//   pairs, and then splits        unless it is `forward_only`
//
// An inverse map has the data of its original. Pickles and exported programs store this layout, and
// python/nearfield/_kernel_map.py repeats its length.

#include <cstdint>
#include <optional>

#include "nearfield/context.h"
#include "nearfield/kernel_map.h"

namespace nearfield {

/// For each row of a result, the row that each cell reads. Rows may have any order in the slots. A
/// GPU puts those that fill similar cells together, so that a tile of slots can skip the cells that
/// none of them fills. The CPU's tuned kernels want rows that are close in space together instead.
struct CellTable {
  static constexpr int64_t kSlotMultiple = 256;  ///< S is the rows, rounded up to this.
  static constexpr int64_t kSlotsPerMask = 16;

  Tensor order;    ///< int32 [S]: the row in each slot, or -1 after the last.
  Tensor sources;  ///< int32 [cells, S]: the row that is read, or -1.
  Tensor masks;    ///< int32 [ceil(cells / 32), S / 16]: a bit for each cell that 16 slots fill.
};

/// The pairs of each cell. A submanifold map lists the cells up to the centre: the pairs of the
/// others are their mirror images.
struct PairLists {
  Tensor pairs;   ///< int32 [capacity, 2]: input and output. Zeros after the last list.
  Tensor splits;  ///< int64 [lists + 1]: CSR offsets.
};

/// Each part is aligned to 16 bytes.
struct KernelMapParts {
  int64_t num_inputs = 0;
  int64_t num_outputs = 0;
  bool submanifold = false;
  bool inverse = false;                 ///< Whether `pairs` holds the output first.
  CellTable forward{};                  ///< Has the outputs in its slots.
  std::optional<CellTable> backward{};  ///< Has the inputs. A submanifold map needs none.
  std::optional<PairLists> pairs{};

  /// A submanifold map's is its own table, with the cells in reverse order.
  [[nodiscard]] const CellTable& of_inputs() const { return backward ? *backward : forward; }
};

inline constexpr int64_t kMostCells = 4096;
inline constexpr int64_t kMostMapRows = 1 << 30;  // so that hash slots have 32-bit numbers

/// The lists of pairs that a map has.
inline int64_t count_lists(const KernelMapSizes& sizes) {
  return sizes.form == MapForm::submanifold ? (sizes.num_cells / 2) + 1 : sizes.num_cells;
}

/// The length of the data of a map with room for `pairs`, or of one that is `forward_only`.
int64_t map_length(const KernelMapSizes& sizes, std::optional<int64_t> pairs);

/// A table in memory of its own, to be filled in.
CellTable empty_table(const Context& ctx, int64_t rows, int64_t cells);

/// Views of the map's data, or of a copy if that is strided or misaligned.
NF_API KernelMapParts parts_of(const Context& ctx, const KernelMap& map);

}  // namespace nearfield
