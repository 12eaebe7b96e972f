#include <array>
#include <optional>

#include "backends/gpu/indexing/banded_get.h"
#include "backends/gpu/indexing/buckets.h"
#include "backends/gpu/indexing/tiles.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {
namespace {

constexpr int kThreads = 256;

/// The loads that a thread has under way before it stores.
template <class Unit>
constexpr int kBatch = sizeof(Unit) <= 4 ? 8 : 4;

template <class Unit>
NF_DEVICE void get_tiles(Block<kThreads> block, const RowTiles& tiles, int64_t* mailbox) {
  NF_SHARED(offsets, int64_t[RowTiles::kMaxRows]);
  const RowTile tile = tiles.tile(block.x);
  const bool bad = block_any(tiles.locate(tile, thread_id(), kThreads, offsets));
  if (bad && thread_id() == 0 && mailbox != nullptr) *mailbox = 1;

  Unit* out = tiles.paired<Unit>(tile);
  for (uint32_t first = thread_id(); first < tile.num_units; first += kThreads * kBatch<Unit>) {
    Unit units[kBatch<Unit>];
#pragma unroll
    for (int i = 0; i < kBatch<Unit>; ++i) {
      const uint32_t at = smaller(first + i * kThreads, tile.num_units - 1);
      const auto* from = tiles.picked<Unit>(tile, at, offsets);
      units[i] = from != nullptr ? load_constant(from) : Unit{};
    }
#pragma unroll
    for (int i = 0; i < kBatch<Unit>; ++i) {
      const uint32_t at = first + i * kThreads;
      if (at < tile.num_units) store_once(out + at, units[i]);
    }
  }
}

template <class Unit>
NF_DEVICE void set_tiles(Block<kThreads> block, const RowTiles& tiles, const uint32_t* clash,
                         int64_t* mailbox) {
  NF_SHARED(offsets, int64_t[RowTiles::kMaxRows]);
  if (clash != nullptr && has_clashed(block, clash, mailbox)) return;
  const RowTile tile = tiles.tile(block.x);
  tiles.locate(tile, thread_id(), kThreads, offsets);
  sync_block();

  const Unit* values = tiles.paired<Unit>(tile);
  for (uint32_t first = thread_id(); first < tile.num_units; first += kThreads * kBatch<Unit>) {
    Unit units[kBatch<Unit>];
#pragma unroll
    for (int i = 0; i < kBatch<Unit>; ++i) {
      units[i] = load_once(values + smaller(first + i * kThreads, tile.num_units - 1));
    }
#pragma unroll
    for (int i = 0; i < kBatch<Unit>; ++i) {
      const uint32_t at = first + i * kThreads;
      if (at < tile.num_units) *tiles.picked<Unit>(tile, at, offsets) = units[i];
    }
  }
}

NF_DEVICE void claim_targets(Block<kThreads> block, const PickedRows& rows,
                             const TargetBitmap& bitmap) {
  const int64_t position = int64_t{block.x} * kThreads + thread_id();
  if (position < rows.positions.value() && claim(bitmap, rows.locate(position))) *bitmap.clash = 1;
}

LaunchShape blocks_of(int64_t items, int64_t per_block) {
  return {blocks_for(items, per_block), kThreads};
}

/// Large tiles hide the wait for their index entries, as long as there are enough to fill the GPU.
RowTiles tiles_of(const Transfer& transfer) {
  constexpr int64_t kEnoughTiles = 2048;
  const bool narrow = transfer.unit_bytes <= 4;
  const int64_t batch = kThreads * (narrow ? kBatch<uint32_t> : kBatch<Bytes16>);
  const int64_t units = transfer.rows.count * transfer.row_bytes / transfer.unit_bytes;
  return {transfer, batch * clamped<int64_t>(units / batch / kEnoughTiles, 1, narrow ? 4 : 1)};
}

/// Whether all entries are in range. Nothing if the index is too orderly, or there is no room.
std::optional<bool> get_by_bands(Executor& exec, const Transfer& transfer) {
  Bands bands(transfer.rows);
  const Mailbox scattered(exec);
  exec.launch("probe_scatter", kernel<probe_scatter>(), {1, Bands::kThreads}, bands,
              scattered.slot());
  if (scattered.on_arrival() == 0) return {};
  const int64_t tiles = bands.num_tiles();
  const int64_t rows = tiles * Bands::kTileRows;
  Scratch<uint16_t> memory;
  try {
    memory = exec.scratch<uint16_t>((3 * rows) + (tiles * (Bands::kMaxCount + 1)));
  } catch (const MemoryError&) {
    return {};
  }
  bands.keys = reinterpret_cast<uint32_t*>(memory.get());
  bands.ranks = memory.get() + (2 * rows);
  bands.starts = memory.get() + (3 * rows);

  const Mailbox bad(exec);
  const LaunchShape per_tile{static_cast<unsigned>(tiles), Bands::kThreads};
  const Extent per_band(blocks_for(tiles, Bands::kThreads / kWarpSize), bands.count);
  const int64_t words = transfer.row_bytes / 4;
  auto* out = reinterpret_cast<uint32_t*>(transfer.other);
  exec.launch("order_by_band", kernel<order_by_band>(), per_tile, bands, bad.slot());
  exec.launch("fetch_band",
              std::array{kernel<fetch_band<1>>(), kernel<fetch_band<2>>(),
                         kernel<fetch_band<3>>()}[words - 1],
              {per_band, Bands::kThreads}, bands, transfer.base, out);
  exec.launch("restore_order",
              std::array{kernel<restore_order<1>>(), kernel<restore_order<2>>(),
                         kernel<restore_order<3>>()}[words - 1],
              per_tile, bands, out);
  return bad.after_stream() == Mailbox::kEmpty;
}

void launch_set(Executor& exec, const Transfer& transfer, const uint32_t* clash, int64_t* mailbox) {
  const RowTiles tiles = tiles_of(transfer);
  with_unit(transfer.unit_bytes, [&]<class Unit>(Unit) {
    exec.launch("set_tiles", kernel<set_tiles<Unit>>(), blocks_of(tiles.count(), 1), tiles, clash,
                mailbox);
  });
}

/// Returns false, having queued nothing, if there is no room for the buckets.
bool set_through_buckets(Executor& exec, const Transfer& transfer, const TargetBitmap& bitmap,
                         int64_t* mailbox) {
  Buckets buckets(transfer);
  Scratch<uint4> records;
  try {
    records = exec.scratch<uint4>(buckets.capacity());
  } catch (const MemoryError&) {
    return false;
  }
  buckets.records = records.get();
  buckets.fills = bitmap.clash + 1;
  const int64_t count = transfer.rows.count;
  exec.launch("deal_rows", kernel<deal_rows>(), blocks_of(count, Buckets::kDealtPerBlock),
              reinterpret_cast<const uint32_t*>(transfer.other), count, buckets, bitmap);
  exec.launch("empty_buckets", kernel<empty_buckets>(),
              blocks_of(buckets.capacity(), Buckets::kEmptiedPerBlock), transfer.base, buckets,
              bitmap.clash, mailbox);
  return true;
}

struct SetKernels {
  static void set(const Context& ctx, const Transfer& transfer) {
    Executor exec(ctx);
    launch_set(exec, transfer, nullptr, nullptr);
  }

  /// The writes are queued behind the claims and look at the outcome themselves, so that the
  /// device does not idle while the host does.
  static bool set_unless_clash(const Context& ctx, const Transfer& transfer) {
    Executor exec(ctx);
    const PickedRows& rows = transfer.rows;
    Scratch<uint32_t> memory;
    const auto bitmap = TargetBitmap::make(exec, rows, memory, Buckets::kMaxCount);
    const Mailbox clash(exec);
    if (!Buckets::pay(transfer, exec.cache_bytes()) ||
        !set_through_buckets(exec, transfer, bitmap, clash.slot())) {
      exec.launch("claim_targets", kernel<claim_targets>(),
                  blocks_of(rows.positions.value(), kThreads), rows, bitmap);
      launch_set(exec, transfer, bitmap.clash, clash.slot());
    }
    return clash.on_arrival() == 0;
  }
};

}  // namespace

bool tuned_get_rows(const Context& ctx, const Selection& selection, const TensorView& out,
                    bool check) {
  const Transfer transfer(selection, out);
  if (!RowTiles::cover(transfer)) return portable_table().get_rows(ctx, selection, out, check);
  Executor exec(ctx);
  // Looking at the index takes a wait, which only a call with checks may.
  if (check && Bands::pay(transfer, exec.cache_bytes())) {
    if (const std::optional<bool> in_range = get_by_bands(exec, transfer)) return *in_range;
  }
  const RowTiles tiles = tiles_of(transfer);
  std::optional<Mailbox> bad;
  if (check) bad.emplace(exec);
  with_unit(transfer.unit_bytes, [&]<class Unit>(Unit) {
    exec.launch("get_tiles", kernel<get_tiles<Unit>>(), blocks_of(tiles.count(), 1), tiles,
                check ? bad->slot() : nullptr);
  });
  return !check || bad->after_stream() == Mailbox::kEmpty;
}

bool tuned_set_rows(const Context& ctx, const Selection& selection, const TensorView& values,
                    bool check) {
  return set_by_tiles<SetKernels>(portable_table(), ctx, selection, values, check);
}

}  // namespace nearfield::gpu
