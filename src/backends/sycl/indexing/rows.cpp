#include "algorithms/indexing/tiles.h"
#include "backends/sycl/executor.h"
#include "backends/sycl/kernels.h"

namespace nearfield::xpu {
namespace {

constexpr int64_t kTileUnits = 4096;

using Flag = sycl::atomic_ref<uint32_t, sycl::memory_order::relaxed, sycl::memory_scope::device,
                              sycl::access::address_space::global_space>;

void raise(uint32_t* flag) {
  if (Flag(*flag).load() == 0) Flag(*flag).store(1);
}

/// A get raises `*flag` for a row that is out of range, and a set does nothing if it is raised.
template <class Unit, Direction kDirection>
void move_tile(sycl::nd_item<1> item, int64_t* offsets, const RowTiles& tiles, int64_t first_tile,
               uint32_t* flag) {
  if (kDirection == Direction::set && flag != nullptr && *flag != 0) return;
  const auto id = static_cast<uint32_t>(item.get_local_id(0));
  const auto step = static_cast<uint32_t>(item.get_local_range(0));
  const RowTile tile = tiles.tile(first_tile + static_cast<int64_t>(item.get_group(0)));
  if (tiles.locate(tile, id, step, offsets) && flag != nullptr) raise(flag);
  sycl::group_barrier(item.get_group());

  Unit* paired = tiles.paired<Unit>(tile);
  for (uint32_t at = id; at < tile.num_units; at += step) {
    Unit* picked = tiles.picked<Unit>(tile, at, offsets);
    if constexpr (kDirection == Direction::set) {
      *picked = paired[at];
    } else {
      paired[at] = picked != nullptr ? *picked : Unit{};
    }
  }
}

template <Direction kDirection>
void move_tiles(Executor& exec, const Transfer& transfer, uint32_t* flag) {
  constexpr int64_t kTilesPerLaunch = 1 << 22;
  const RowTiles tiles(transfer, kTileUnits);
  with_unit(transfer.unit_bytes, [&]<class Unit>(Unit) {
    for (int64_t first = 0; first < tiles.count(); first += kTilesPerLaunch) {
      const LaunchShape shape{.groups = smaller(tiles.count() - first, kTilesPerLaunch),
                              .group_size = exec.limits().group_size};
      exec.launch_with_local<int64_t>(
          "move_tiles", shape, RowTiles::kMaxRows, [=](sycl::nd_item<1> item, int64_t* offsets) {
            move_tile<Unit, kDirection>(item, offsets, tiles, first, flag);
          });
    }
  });
}

struct SetKernels {
  static void set(const Context& ctx, const Transfer& transfer) {
    Executor exec(ctx);
    move_tiles<Direction::set>(exec, transfer, nullptr);
  }

  static bool set_unless_clash(const Context& ctx, const Transfer& transfer) {
    Executor exec(ctx);
    const PickedRows rows = transfer.rows;
    Scratch<uint32_t> memory;
    const auto bitmap = TargetBitmap::make(exec, rows, memory);
    exec.for_each("claim_targets", rows.positions.value(), [=](int64_t position) {
      const auto fetch_or = [](uint32_t* word, uint32_t bits) {
        return Flag(*word).fetch_or(bits);
      };
      if (bitmap.claim(rows.locate(position), fetch_or)) raise(bitmap.clash);
    });
    move_tiles<Direction::set>(exec, transfer, bitmap.clash);
    return exec.read(bitmap.clash) == 0;
  }
};

}  // namespace

bool tuned_get_rows(const Context& ctx, const Selection& selection, const TensorView& out,
                    bool check) {
  const Transfer transfer(selection, out);
  if (!RowTiles::cover(transfer)) return portable_table().get_rows(ctx, selection, out, check);
  Executor exec(ctx);
  Scratch<uint32_t> bad;
  if (check) {
    bad = exec.scratch<uint32_t>(1);
    exec.zero(bad.get(), sizeof(uint32_t));
  }
  move_tiles<Direction::get>(exec, transfer, bad.get());
  return !check || exec.read(bad.get()) == 0;
}

bool tuned_set_rows(const Context& ctx, const Selection& selection, const TensorView& values,
                    bool check) {
  return set_by_tiles<SetKernels>(portable_table(), ctx, selection, values, check);
}

}  // namespace nearfield::xpu
