#pragma once

// The portable index_get and index_set.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "algorithms/indexing/sorted_positions.h"
#include "algorithms/indexing/transfer.h"
#include "algorithms/inspect.h"
#include "algorithms/portable.h"
#include "nearfield/context.h"

namespace nearfield {

template <class Exec>
int64_t find_bad_entry(const Context& ctx, const IndexColumn& index) {
  Exec exec(ctx);
  const Column column = Column::of(index, 0);
  return find_first(exec, "find_bad_entry", index.entries.size(),
                    [=] NF_HD(int64_t at) { return !column.holds(column.pick(at)); });
}

/// Waits for the answer.
template <class Exec>
bool in_range(const Context& ctx, const Selection& selection) {
  return std::ranges::all_of(selection.columns, [&](const IndexColumn& column) {
    return find_bad_entry<Exec>(ctx, column) == column.entries.size();
  });
}

enum class Direction : uint8_t { get, set };

template <Direction kDirection, class Unit>
NF_INLINE void move_units(const Transfer& transfer, int64_t row, int64_t offset, int64_t begin,
                          int64_t end) {
  for (int64_t byte = begin; byte < end; byte += sizeof(Unit)) {
    // NOLINTNEXTLINE(misc-const-correctness): the other direction writes to it
    auto* other = transfer.paired((row * transfer.row_bytes) + byte);
    if constexpr (kDirection == Direction::set) {
      store_as(transfer.picked(offset, byte), load_as<Unit>(other));
    } else {
      store_as(other, offset == kNoRow ? Unit{} : load_as<Unit>(transfer.picked(offset, byte)));
    }
  }
}

/// Copies bytes [begin, end) of a row. Getting one that is out of range gives zeros.
template <Direction kDirection>
NF_INLINE void move_bytes(const Transfer& transfer, int64_t row, int64_t offset, int64_t begin,
                          int64_t end) {
  if (kDirection == Direction::set && offset == kNoRow) return;
  const int64_t unit = transfer.unit_bytes;
  if (unit == 16) move_units<kDirection, Bytes16>(transfer, row, offset, begin, end);
  if (unit == 8) move_units<kDirection, uint64_t>(transfer, row, offset, begin, end);
  if (unit == 4) move_units<kDirection, uint32_t>(transfer, row, offset, begin, end);
  if (unit == 2) move_units<kDirection, uint16_t>(transfer, row, offset, begin, end);
  if (unit == 1) move_units<kDirection, uint8_t>(transfer, row, offset, begin, end);
}

/// Cuts rows into the pieces that one call of a kernel's body moves.
struct RowPieces {
  int64_t row_bytes;
  int64_t bytes;
  Divisor per_row;
  int64_t cost;

  RowPieces(const Transfer& transfer, int64_t units)
      : row_bytes(transfer.row_bytes),
        bytes(smaller(row_bytes, units * transfer.unit_bytes)),
        per_row(ceil_div(row_bytes, bytes)),
        cost(8 + (bytes / transfer.unit_bytes)) {}

  [[nodiscard]] NF_INLINE int64_t end(int64_t begin) const {
    return smaller(begin + bytes, row_bytes);
  }
};

/// Moves all rows, in any order. Raises `*bad`, if given, for a row that is out of range.
template <Direction kDirection, class Exec>
void move_rows(Exec& exec, const Transfer& transfer, int64_t* bad) {
  const RowPieces pieces(transfer, Exec::kSerialItems);
  exec.for_each(
      "move_rows", transfer.rows.count * pieces.per_row.value(),
      [=] NF_HD(int64_t item) {
        const int64_t begin = pieces.per_row.split(item) * pieces.bytes;
        const int64_t offset = transfer.rows.locate(item).byte_offset;
        if (offset == kNoRow && bad != nullptr) Exec::atomic_max(bad, 1);
        move_bytes<kDirection>(transfer, item, offset, begin, pieces.end(begin));
      },
      pieces.cost);
}

template <class Exec>
void set_last_rows(Exec& exec, const Transfer& transfer, const SortedPositions& sorted) {
  const RowPieces pieces(transfer, Exec::kSerialItems);
  const int64_t positions = transfer.rows.positions.value();
  exec.for_each(
      "set_last_rows",
      transfer.rows.count / positions * sorted.count.value() * pieces.per_row.value(),
      [=] NF_HD(int64_t item) {
        const int64_t begin = pieces.per_row.split(item) * pieces.bytes;
        const int64_t slot = sorted.count.split(item);
        if (sorted.repeats(slot + 1)) return;
        const int64_t row = (item * positions) + sorted.position(slot);
        const int64_t offset = transfer.rows.locate(row).byte_offset;
        move_bytes<Direction::set>(transfer, row, offset, begin, pieces.end(begin));
      },
      pieces.cost);
}

template <class Exec>
bool portable_get_rows(const Context& ctx, const Selection& selection, const TensorView& out,
                       bool check) {
  Exec exec(ctx);
  Scratch<int64_t> bad;
  if (check) {
    bad = exec.template scratch<int64_t>(1);
    exec.zero(bad.get(), sizeof(int64_t));
  }
  move_rows<Direction::get>(exec, Transfer(selection, out), bad.get());
  return !check || exec.read(bad.get()) == 0;
}

template <class Exec>
bool portable_set_rows(const Context& ctx, const Selection& selection, const TensorView& values,
                       bool check) {
  if (check && !in_range<Exec>(ctx, selection)) return false;
  Exec exec(ctx);
  const Transfer transfer(selection, values);
  // It does not matter who writes last if all write the same, as in `x[index] = 0`.
  const auto strides = values.strides().begin();
  const bool alike = std::all_of(strides + selection.index_begin, strides + selection.index_end,
                                 [](int64_t stride) { return stride == 0; });
  if (selection.distinct || alike) {
    move_rows<Direction::set>(exec, transfer, nullptr);
  } else {
    for_sorted_positions(exec, transfer.rows, [&](const SortedPositions& sorted) {
      set_last_rows(exec, transfer, sorted);
    });
  }
  return true;
}

}  // namespace nearfield
