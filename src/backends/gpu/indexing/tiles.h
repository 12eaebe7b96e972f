#pragma once

// What the GPUs' tuned get and set share. A group of threads takes a tile of the row-major side: it
// locates the tile's rows once, into shared memory, and then moves neighbouring units side by side.

#include <array>
#include <cstddef>
#include <cstdint>

#include "algorithms/indexing/move_rows.h"
#include "algorithms/indexing/transfer.h"
#include "algorithms/portable.h"
#include "core/op_table.h"

namespace nearfield {

struct RowTile {
  int64_t first_unit;
  int64_t first_row;
  uint32_t skipped_units;  ///< Of the first row.
  uint32_t num_units;
  uint32_t num_rows;
};

struct RowTiles {
  static constexpr int kMaxRows = 1024 + 1;

  PickedRows rows;
  std::byte* base;
  std::byte* other;
  Divisor width;  ///< In units.
  int64_t num_units;
  int64_t tile_units;

  /// Within a tile, units are counted in 31 bits.
  static bool cover(const Transfer& transfer) {
    return transfer.is_dense() && transfer.row_bytes / transfer.unit_bytes < Divisor::kSmall / 2;
  }

  RowTiles(const Transfer& transfer, int64_t most_units)
      : rows(transfer.rows),
        base(transfer.base),
        other(transfer.other),
        width(transfer.row_bytes / transfer.unit_bytes),
        num_units(rows.count * width.value()),
        tile_units(smaller(most_units, (kMaxRows - 1) * width.value())) {}

  [[nodiscard]] int64_t count() const { return ceil_div(num_units, tile_units); }

  [[nodiscard]] NF_INLINE RowTile tile(int64_t number) const {
    const int64_t first_unit = number * tile_units;
    int64_t first_row = first_unit;
    const auto skipped = static_cast<uint32_t>(width.split(first_row));
    const auto units = static_cast<uint32_t>(smaller(tile_units, num_units - first_unit));
    return {.first_unit = first_unit,
            .first_row = first_row,
            .skipped_units = skipped,
            .num_units = units,
            .num_rows = width.divide_small(skipped + units - 1) + 1};
  }

  /// One thread's part. Returns whether it met a row that is out of range.
  NF_INLINE bool locate(const RowTile& tile, uint32_t thread, uint32_t threads,
                        int64_t* offsets) const {
    bool bad = false;
    for (uint32_t row = thread; row < tile.num_rows; row += threads) {
      const int64_t offset = rows.locate(tile.first_row + row).byte_offset;
      offsets[row] = offset;
      bad |= offset == kNoRow;
    }
    return bad;
  }

  /// Where a unit of the tile lies in the indexed tensor; null if its row is out of range.
  template <class Unit>
  NF_INLINE Unit* picked(const RowTile& tile, uint32_t unit, const int64_t* offsets) const {
    const uint32_t along = tile.skipped_units + unit;
    const uint32_t row = width.divide_small(along);
    const uint32_t within = along - (row * static_cast<uint32_t>(width.value()));
    return offsets[row] == kNoRow ? nullptr : reinterpret_cast<Unit*>(base + offsets[row]) + within;
  }

  template <class Unit>
  [[nodiscard]] NF_INLINE Unit* paired(const RowTile& tile) const {
    return reinterpret_cast<Unit*>(other) + tile.first_unit;
  }
};

/// A bit for each possible target tells, without a sort, whether any is picked twice. The bits fit
/// in the cache where the rows do not.
struct TargetBitmap {
  uint32_t* words;
  uint32_t* clash;  ///< Raised by a repeat or an entry that is out of range.

  /// For a few positions in a large tensor, clearing the bits would take longer than sorting.
  static bool pays(const PickedRows& rows) {
    return rows.num_keys / 512 <= static_cast<uint64_t>(rows.positions.value()) + (1U << 18);
  }

  /// With `extra` more zeros after `clash`.
  template <class Exec>
  static TargetBitmap make(Exec& exec, const PickedRows& rows, Scratch<uint32_t>& memory,
                           int64_t extra = 0) {
    const int64_t num_words = ceil_div(static_cast<int64_t>(rows.num_keys), 32);
    memory = exec.template scratch<uint32_t>(num_words + 1 + extra);
    exec.zero(memory.get(), (num_words + 1 + extra) * int64_t{sizeof(uint32_t)});
    return {.words = memory.get(), .clash = memory.get() + num_words};
  }

  /// Returns whether the target clashes. `fetch_or(address, bits)` is atomic.
  template <class FetchOr>
  [[nodiscard]] NF_INLINE bool claim(RowTarget target, FetchOr fetch_or) const {
    if (target.byte_offset == kNoRow) return true;
    const uint32_t bit = 1U << (target.key % 32);
    return (fetch_or(words + (target.key / 32), bit) & bit) != 0;
  }
};

/// `Kernels` has `set`, for rows in any order, and `set_unless_clash`, which waits and returns
/// whether it wrote. All else is left to the portable version, which sorts.
template <class Kernels>
bool set_by_tiles(const OpTable& portable, const Context& ctx, const Selection& selection,
                  const TensorView& values, bool check) {
  const Transfer transfer(selection, values);
  if (RowTiles::cover(transfer)) {
    if (selection.distinct) {
      Kernels::set(ctx, transfer);
      return true;
    }
    if (check && TargetBitmap::pays(transfer.rows) && Kernels::set_unless_clash(ctx, transfer)) {
      return true;
    }
  }
  return portable.set_rows(ctx, selection, values, check);
}

}  // namespace nearfield
