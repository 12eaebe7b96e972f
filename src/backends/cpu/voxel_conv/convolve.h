#pragma once

// A worker keeps the sums of a tile of slots in its cache. It lists the tile's pairs cell by cell,
// and multiplies only those, reading float32 and float64 features in place. So no empty cell costs
// a product, and each row's sum has the same order whatever the tiles and threads.

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "algorithms/bits.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/voxel_conv/product.h"
#include "backends/cpu/voxel_conv/rows.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA::sparse {

/// The pairs that are multiplied with one panel of a filter before the next is loaded.
inline constexpr int64_t kChunkPairs = int64_t{16} * kBlockRows;

/// A panel of this many input channels stays in the first-level cache.
inline constexpr int64_t kPanelBytes = 16 << 10;

/// A tile's sums take half of a small second-level cache.
inline constexpr int64_t kTileBytes = 256 << 10;

/// As [Cin, width], in the order in which the filters lie in memory.
template <class T, class Stored>
void pack_panel(const voxel::Filters<Stored> filters, int64_t cell, int64_t first, int64_t width,
                SumOf<T>* to) {
  const Stored* from = filters.data + (cell * filters.cell_stride) + (first * filters.out_stride);
  const int64_t used = smaller(width, filters.out_channels - first);
  if (std::is_same_v<T, Stored> && filters.out_stride == 1) {
    for (int64_t in = 0; in < filters.in_channels; ++in) {
      widen_row(from + (in * filters.in_stride), used, to + (in * width));
    }
    return;
  }
  if (used < width) std::fill_n(to, filters.in_channels * width, 0);
  for (int64_t out = 0; out < used; ++out, from += filters.out_stride) {
    NF_PRAGMA(GCC unroll 4)
    for (int64_t in = 0; in < filters.in_channels; ++in) {
      to[(in * width) + out] = static_cast<SumOf<T>>(static_cast<T>(from[in * filters.in_stride]));
    }
  }
}

/// As [cells, panels, Cin, width of the panel]. The last panel may have fewer vectors.
template <class T, class Stored>
Scratch<SumOf<T>> pack_panels(Executor& exec, const voxel::Filters<Stored>& filters) {
  using Sum = SumOf<T>;
  const int64_t columns = whole_vectors<Sum>(filters.out_channels);
  const int64_t cell_size = filters.in_channels * columns;
  auto packed = exec.scratch<Sum>(filters.cells * cell_size);
  const int64_t cells_per_task = ceil_div(1 << 15, cell_size + 1);
  exec.for_blocks(filters.cells, cells_per_task, [&](int64_t begin, int64_t end, int) {
    for (int64_t cell = begin; cell < end; ++cell) {
      for (int64_t first = 0; first < columns; first += kPanelWidth<Sum>) {
        pack_panel<T>(filters, cell, first, smaller(kPanelWidth<Sum>, columns - first),
                      packed.get() + (cell * cell_size) + (first * filters.in_channels));
      }
    }
  });
  return packed;
}

template <class T>
struct ConvJob {
  using Sum = SumOf<T>;

  voxel::TableView table;
  const T *features, *residual;
  const Sum* panels;
  T* out;
  int64_t cells, in_channels, out_channels, columns, tile_rows;
  bool has_epilogue;
  const Sum *scale, *bias;  ///< Both there, and in whole vectors, if `has_epilogue`.
  Sum negative_slope;

  [[nodiscard]] int64_t wide_stride() const {
    return std::is_same_v<T, Sum> ? 0 : whole_vectors<Sum>(in_channels);
  }

  /// The tile's sums, a spare row, and a chunk of widened features.
  [[nodiscard]] int64_t worker_size() const {
    return ((tile_rows + 1) * columns) + (kChunkPairs * wide_stride());
  }
};

template <class T>
class TileWorker {
 public:
  using Sum = SumOf<T>;

  TileWorker(const ConvJob<T>& job, Sum* memory)
      : job_(job),
        sums_(memory),
        spare_(memory + (job.tile_rows * job.columns)),
        wide_(spare_ + job.columns) {}

  void run(int64_t begin, int64_t end) {
    std::fill_n(sums_, (end - begin) * job_.columns, 0);
    std::fill_n(spare_, job_.columns, 0);
    CellPairs* now = lists_.data();
    CellPairs* next = now + 1;
    list_pairs(0, begin, end, *now);
    for (int64_t cell = 0; cell < job_.cells; ++cell, std::swap(now, next)) {
      list_pairs(smaller(cell + 1, job_.cells - 1), begin, end, *next);
      for (int64_t first = 0; first < now->size; first += kChunkPairs) {
        const bool is_last = first + kChunkPairs >= now->size;
        multiply_chunk(cell, *now, first,
                       is_last ? next->sources.data() : &now->sources[first + kChunkPairs]);
      }
      InterruptionScope::poll();
    }
    for (int64_t slot = begin; slot < end; ++slot) {
      finish(sums_ + ((slot - begin) * job_.columns), job_.table.order[slot]);
    }
  }

 private:
  /// An odd number is made even with a pair that adds to the spare row.
  struct CellPairs {
    std::vector<const void*> sources;
    std::vector<Sum*> sums;
    int64_t size = 0;
  };

  void list_pairs(int64_t cell, int64_t begin, int64_t end, CellPairs& list) const {
    list.sources.resize(job_.tile_rows + (2 * kChunkPairs), job_.features);
    list.sums.resize(job_.tile_rows + 1);
    const int32_t* line = job_.table.sources + (cell * job_.table.slots) + begin;
    const void** sources = list.sources.data();
    Sum** sums = list.sums.data();
    const T* features = job_.features;
    const int64_t in_channels = job_.in_channels;
    const int64_t columns = job_.columns;
    Sum* first_sums = sums_;
    int64_t size = 0;
    // Tiles start at whole vectors of slots, and the slots after the last row have no sources.
    for (int64_t at = 0; at < end - begin; at += kLanes<int32_t>) {
      constexpr LaneMask kAll = (LaneMask{1} << kLanes<int32_t>)-1;
      for (uint64_t filled = ~mask_of(load(line + at)) & kAll; filled != 0; ++size) {
        const int64_t slot = at + pop_bit(filled);
        sources[size] = features + (line[slot] * in_channels);
        sums[size] = first_sums + (slot * columns);
      }
    }
    if (size % 2 != 0) {
      sources[size] = sources[0];
      sums[size++] = spare_;
    }
    list.size = size;
  }

  void multiply_chunk(int64_t cell, const CellPairs& list, int64_t first,
                      const void* const* upcoming) {
    const int64_t count = smaller(kChunkPairs, list.size - first);
    std::array<const Sum*, kChunkPairs> rows;
    for (int64_t i = 0; i < count; ++i) {
      const auto* source = static_cast<const T*>(list.sources[first + i]);
      if constexpr (std::is_same_v<T, Sum>) {
        rows[i] = source;
      } else {
        widen_row(source, job_.in_channels, wide_ + (i * job_.wide_stride()));
        rows[i] = wide_ + (i * job_.wide_stride());
      }
    }
    constexpr int64_t kSteps = kPanelBytes / (kPanelWidth<Sum> * sizeof(Sum));
    const int64_t row_bytes = job_.in_channels * sizeof(T);
    const int64_t share =
        ceil_div(ceil_div(row_bytes, kCacheLine), ceil_div(job_.columns, kPanelWidth<Sum>)) *
        kCacheLine;
    const Sum* panel = job_.panels + (cell * job_.in_channels * job_.columns);
    int64_t fetched = 0;
    for (int64_t column = 0; column < job_.columns; column += kPanelWidth<Sum>) {
      const auto width = smaller(kPanelWidth<Sum>, job_.columns - column);
      const int64_t wanted = smaller(fetched + share, row_bytes);
      for (int64_t step = 0; step < job_.in_channels; step += kSteps, fetched = wanted) {
        const int64_t steps = smaller(kSteps, job_.in_channels - step);
        multiply<Sum, false>({.left = rows.data(),
                              .first_step = step,
                              .left_stride = 1,
                              .right = panel,
                              .right_stride = width,
                              .sums = &list.sums[first],
                              .first_column = column,
                              .steps = steps,
                              .upcoming = upcoming,
                              .upcoming_begin = fetched,
                              .upcoming_end = wanted},
                             count, width / kLanes<Sum>);
        panel += steps * width;
      }
    }
  }

  /// voxel::Epilogue on vectors.
  NF_INLINE void finish(Sum* sums, int64_t row) {
    const int64_t at = row * job_.out_channels;
    if (job_.has_epilogue) {
      if (job_.residual != nullptr) widen_row(job_.residual + at, job_.out_channels, spare_);
      for (int64_t i = 0; i < job_.columns; i += kLanes<Sum>) {
        Vec<Sum> values = (load(sums + i) * load(job_.scale + i)) + load(job_.bias + i);
        if (job_.residual != nullptr) values += load(spare_ + i);
        const Vec<Sum> scaled =
            job_.negative_slope == 0 ? Vec<Sum>{} : values * job_.negative_slope;
        store(sums + i, values < 0 ? scaled : values);
      }
    }
    narrow_row(sums, job_.out_channels, job_.out + at);
  }

  ConvJob<T> job_;
  Sum *sums_, *spare_, *wide_;
  std::array<CellPairs, 2> lists_;
};

template <class T>
void convolve(const Context& ctx, const VoxelConvArgs& args, const TensorView& out) {
  using Sum = SumOf<T>;
  Executor exec(ctx);
  const Scratch<Sum> panels = voxel::with_filters<T>(
      args.filters, [&](const auto& filters) { return pack_panels<T>(exec, filters); });
  const int64_t out_channels = out.shape(1);
  const int64_t rows = out.shape(0);
  const int64_t columns = whole_vectors<Sum>(out_channels);

  const auto epilogue = voxel::Epilogue<Sum>::of(args);
  std::vector<Sum> scale(columns, 1);
  std::vector<Sum> bias(columns, 0);
  if (epilogue.scale != nullptr) std::copy_n(epilogue.scale, out_channels, scale.begin());
  if (epilogue.bias != nullptr) std::copy_n(epilogue.bias, out_channels, bias.begin());

  // Several tiles for each thread even out their ends. Shorter ones would mostly load filters.
  constexpr int64_t kLeastRows = 64;
  const auto tile_steps = smaller<int64_t>(kTileBytes / (kLeastRows * columns * sizeof(Sum)),
                                           ceil_div(rows, 4 * kLeastRows * exec.num_threads()));
  const ConvJob<T> job{.table = voxel::TableView::of(*args.table),
                       .features = voxel::elements_of<T>(args.features),
                       .residual = args.residual ? voxel::elements_of<T>(*args.residual) : nullptr,
                       .panels = panels.get(),
                       .out = voxel::elements_of<T>(out),
                       .cells = args.filters.shape(0),
                       .in_channels = args.filters.shape(1),
                       .out_channels = out_channels,
                       .columns = columns,
                       .tile_rows = clamped<int64_t>(tile_steps, 1, 8) * kLeastRows,
                       .has_epilogue = args.residual || !epilogue.changes_nothing(),
                       .scale = scale.data(),
                       .bias = bias.data(),
                       .negative_slope = epilogue.negative_slope};
  const Tasks tasks = exec.plan(rows, job.tile_rows);
  const Scratch<Sum> memory = exec.scratch<Sum>(tasks.num_workers * job.worker_size());
  std::vector<TileWorker<T>> workers;
  workers.reserve(tasks.num_workers);
  for (int worker = 0; worker < tasks.num_workers; ++worker) {
    workers.emplace_back(job, memory.get() + (worker * job.worker_size()));
  }
  tasks.run([&](int64_t begin, int64_t end, int worker) { workers[worker].run(begin, end); });
}

}  // namespace nearfield::cpu::NF_ISA::sparse
NF_END_ISA
