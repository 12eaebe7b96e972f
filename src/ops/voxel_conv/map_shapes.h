#pragma once

#include <cstdint>

#include "algorithms/portable.h"
#include "nearfield/kernel_map.h"

namespace nearfield {

struct TableShapes {
  Shape order, sources, masks;
};

inline TableShapes table_shapes(int64_t rows, int64_t cells) {
  const int64_t slots = ceil_div(rows, CellTable::kSlotMultiple) * CellTable::kSlotMultiple;
  return {.order = {slots},
          .sources = {cells, slots},
          .masks = {ceil_div(cells, 32), slots / CellTable::kSlotsPerMask}};
}

inline int64_t count_lists(int64_t cells, bool submanifold) {
  return submanifold ? (cells / 2) + 1 : cells;
}

}  // namespace nearfield
