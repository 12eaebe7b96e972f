#include <array>
#include <optional>

#include "algorithms/indexing/tiles.h"
#include "backends/cuda/executor.cuh"
#include "backends/cuda/indexing/banded_get.cuh"
#include "backends/cuda/indexing/buckets.cuh"
#include "backends/cuda/indexing/kernels.h"
#include "backends/cuda/indexing/mailbox.cuh"
#include "backends/cuda/indexing/streaming.cuh"
#include "backends/cuda/kernels.h"

namespace nearfield::gpu {
namespace {

constexpr int kThreads = 256;

/// The loads that a thread has under way before it stores.
template <class Unit>
constexpr int kBatch = sizeof(Unit) <= 4 ? 8 : 4;

template <class Unit>
__global__ void __launch_bounds__(kThreads) get_tiles(const RowTiles tiles, int64_t* mailbox) {
  __shared__ int64_t offsets[RowTiles::kMaxRows];
  const RowTile tile = tiles.tile(blockIdx.x);
  const bool bad = __syncthreads_or(tiles.locate(tile, threadIdx.x, kThreads, offsets));
  if (bad && threadIdx.x == 0 && mailbox != nullptr) *mailbox = 1;

  Unit* out = tiles.paired<Unit>(tile);
  for (uint32_t first = threadIdx.x; first < tile.num_units; first += kThreads * kBatch<Unit>) {
    Unit units[kBatch<Unit>];
#pragma unroll
    for (int i = 0; i < kBatch<Unit>; ++i) {
      const uint32_t at = smaller(first + i * kThreads, tile.num_units - 1);
      const auto* from = tiles.picked<Streaming::Word<Unit>>(tile, at, offsets);
      units[i] = from != nullptr ? bits_as<Unit>(__ldg(from)) : Unit{};
    }
#pragma unroll
    for (int i = 0; i < kBatch<Unit>; ++i) {
      const uint32_t at = first + i * kThreads;
      if (at < tile.num_units) Streaming::store(out + at, units[i]);
    }
  }
}

template <class Unit>
__global__ void __launch_bounds__(kThreads)
    set_tiles(const RowTiles tiles, const uint32_t* clash, int64_t* mailbox) {
  __shared__ int64_t offsets[RowTiles::kMaxRows];
  if (clash != nullptr && has_clashed(clash, mailbox)) return;
  const RowTile tile = tiles.tile(blockIdx.x);
  tiles.locate(tile, threadIdx.x, kThreads, offsets);
  __syncthreads();

  const Unit* values = tiles.paired<Unit>(tile);
  for (uint32_t first = threadIdx.x; first < tile.num_units; first += kThreads * kBatch<Unit>) {
    Unit units[kBatch<Unit>];
#pragma unroll
    for (int i = 0; i < kBatch<Unit>; ++i) {
      units[i] = Streaming::load(values + smaller(first + i * kThreads, tile.num_units - 1));
    }
#pragma unroll
    for (int i = 0; i < kBatch<Unit>; ++i) {
      const uint32_t at = first + i * kThreads;
      if (at < tile.num_units) *tiles.picked<Unit>(tile, at, offsets) = units[i];
    }
  }
}

__global__ void __launch_bounds__(kThreads)
    claim_targets(const PickedRows rows, const TargetBitmap bitmap) {
  const int64_t position = int64_t{blockIdx.x} * kThreads + threadIdx.x;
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
  const Mailbox scattered;
  exec.launch("probe_scatter", probe_scatter, {1, Bands::kThreads}, bands, scattered.slot());
  if (scattered.on_arrival(exec) == 0) return {};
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

  const Mailbox bad;
  const LaunchShape per_tile{static_cast<unsigned>(tiles), Bands::kThreads};
  const dim3 per_band(blocks_for(tiles, Bands::kThreads / kWarpSize), bands.count);
  const int64_t words = transfer.row_bytes / 4;
  auto* out = reinterpret_cast<uint32_t*>(transfer.other);
  exec.launch("order_by_band", order_by_band, per_tile, bands, bad.slot());
  exec.launch("fetch_band", std::array{fetch_band<1>, fetch_band<2>, fetch_band<3>}[words - 1],
              {per_band, Bands::kThreads}, bands, transfer.base, out);
  exec.launch("restore_order",
              std::array{restore_order<1>, restore_order<2>, restore_order<3>}[words - 1], per_tile,
              bands, out);
  return bad.after_stream(exec) == Mailbox::kEmpty;
}

void launch_set(const Executor& exec, const Transfer& transfer, const uint32_t* clash,
                int64_t* mailbox) {
  const RowTiles tiles = tiles_of(transfer);
  with_unit(transfer.unit_bytes, [&]<class Unit>(Unit) {
    exec.launch("set_tiles", set_tiles<Unit>, blocks_of(tiles.count(), 1), tiles, clash, mailbox);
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
  exec.launch("deal_rows", deal_rows, blocks_of(count, Buckets::kDealtPerBlock),
              reinterpret_cast<const uint32_t*>(transfer.other), count, buckets, bitmap);
  exec.launch("empty_buckets", empty_buckets,
              blocks_of(buckets.capacity(), Buckets::kEmptiedPerBlock), transfer.base, buckets,
              bitmap.clash, mailbox);
  return true;
}

struct SetKernels {
  static void set(const Context& ctx, const Transfer& transfer) {
    launch_set(Executor(ctx), transfer, nullptr, nullptr);
  }

  /// The writes are queued behind the claims and look at the outcome themselves, so that the
  /// device does not idle while the host does.
  static bool set_unless_clash(const Context& ctx, const Transfer& transfer) {
    Executor exec(ctx);
    const PickedRows& rows = transfer.rows;
    Scratch<uint32_t> memory;
    const auto bitmap = TargetBitmap::make(exec, rows, memory, Buckets::kMaxCount);
    const Mailbox clash;
    if (!Buckets::pay(transfer, exec.attribute(cudaDevAttrL2CacheSize)) ||
        !set_through_buckets(exec, transfer, bitmap, clash.slot())) {
      exec.launch("claim_targets", claim_targets, blocks_of(rows.positions.value(), kThreads), rows,
                  bitmap);
      launch_set(exec, transfer, bitmap.clash, clash.slot());
    }
    return clash.on_arrival(exec) == 0;
  }
};

}  // namespace

bool tuned_get_rows(const Context& ctx, const Selection& selection, const TensorView& out,
                    bool check) {
  const Transfer transfer(selection, out);
  if (!RowTiles::cover(transfer)) return portable_table().get_rows(ctx, selection, out, check);
  Executor exec(ctx);
  // Looking at the index takes a wait, which only a call with checks may.
  if (check && Bands::pay(transfer, exec.attribute(cudaDevAttrL2CacheSize))) {
    if (const std::optional<bool> in_range = get_by_bands(exec, transfer)) return *in_range;
  }
  const RowTiles tiles = tiles_of(transfer);
  std::optional<Mailbox> bad;
  if (check) bad.emplace();
  with_unit(transfer.unit_bytes, [&]<class Unit>(Unit) {
    exec.launch("get_tiles", get_tiles<Unit>, blocks_of(tiles.count(), 1), tiles,
                check ? bad->slot() : nullptr);
  });
  return !check || bad->after_stream(exec) == Mailbox::kEmpty;
}

bool tuned_set_rows(const Context& ctx, const Selection& selection, const TensorView& values,
                    bool check) {
  return set_by_tiles<SetKernels>(portable_table(), ctx, selection, values, check);
}

}  // namespace nearfield::gpu
