// The forward pass of all four convolutions: fill a tile of cells, then apply the filter to it.

#include <array>

#include "backends/sycl/conv/cell_tile.h"
#include "backends/sycl/kernels.h"
#include "core/shared_taps.h"

namespace nearfield::xpu {
namespace {

template <class P>
void write_taps(Executor& exec, const ConvGeometry<float, P>& geometry, const Taps& taps) {
  constexpr int64_t kLanes = 16;
  Sample<float>* samples = taps.samples.get();
  int32_t* points = taps.points.get();
  exec.for_each("write_taps", geometry.num_rows * kLanes, [=](int64_t item) {
    const OutputRow<P> row = geometry.output(item / kLanes);
    const Sampler<float> sampler = geometry.sampler();
    for (int64_t pair = row.pairs.begin + (item % kLanes); pair < row.pairs.end; pair += kLanes) {
      Tap<float> tap = geometry.tap(sampler, row, pair);
      if (tap.point >= 0) tap.sample.weight = geometry.feature_weight(row, tap);
      samples[pair] = tap.sample;
      points[pair] = tap.point;
    }
  });
}

/// Calls `run(geometry)`, for float32 features.
template <class Run>
auto with_float_geometry(const ConvArgs& args, Run run) {
  return args.points.dtype() == float64 ? run(ConvGeometry<float, double>::of(args))
                                        : run(ConvGeometry<float, float>::of(args));
}

/// One chunk of a tile times the filter. The same work item always has the same output value.
struct FilterProduct {
  ConvOperands<float> operands;
  const float* cells;
  Chunk chunk;
  int64_t first_row;
  int64_t num_rows;  ///< Of the whole result.
  bool opens;        ///< Nothing has been written to the tile's outputs yet.

  NF_INLINE void add(int row, int64_t channel, float sum) const {
    const int64_t output = first_row + row;
    if (output >= num_rows) return;
    float& total = operands.out[(output * operands.out_channels) + channel];
    total = (opens ? 0 : total) +
            (operands.normalizers != nullptr ? sum / operands.normalizers[output] : sum);
  }

  static constexpr int kRows = 4;

  /// A sub-group takes `kRows` rows, and its items an output channel each.
  NF_INLINE void across_outputs(const Lanes& lanes) const {
    constexpr int kBlocks = CellTiles::kRows / kRows;
    for (int block = 0; block < kBlocks; ++block) {
      lanes.share_in_group(operands.out_channels, block * lanes.teams / kBlocks,
                           [&](int64_t channel)
                               NF_INLINE_LAMBDA { add_rows(block * kRows, channel); });
    }
  }

  NF_INLINE void add_rows(int first, int64_t channel) const {
    const int64_t stride = operands.out_channels;
    const float* values = cells + (int64_t{first} * CellTiles::kRowValues);
    std::array<float, kRows> sums{};
    for (int cell = 0; cell < chunk.cells; ++cell) {
      const int64_t filter_row =
          (int64_t{chunk.first_cell + cell} * operands.in_channels) + chunk.first_channel;
      const float* filter = operands.filters + (filter_row * stride);
      for (int64_t in = 0; in < chunk.channels; ++in) {
        const float weight = filter[(in * stride) + channel];
        const int64_t at = (int64_t{cell} * chunk.channels) + in;
        for (int64_t r = 0; r < kRows; ++r)
          sums[r] = sycl::fma(values[(r * CellTiles::kRowValues) + at], weight, sums[r]);
      }
    }
    for (int r = 0; r < kRows; ++r) add(first + r, channel, sums[r]);
  }

  static constexpr int kFewOutputs = 4;

  /// With few output channels, a sub-group takes a row and its items share the cells.
  /// `columns` is the chunk's start in the result of `filter_by_columns`.
  NF_INLINE void across_cells(const sycl::sub_group& team, const float* columns,
                              int64_t width) const {
    const Lanes lanes(team);
    const int count = operands.out_channels;
    for (int row = lanes.team; row < CellTiles::kRows; row += lanes.teams) {
      std::array<float, kFewOutputs> sums{};
      const float* values = cells + (int64_t{row} * CellTiles::kRowValues);
      lanes.share(chunk.size(), [&](int64_t at) NF_INLINE_LAMBDA {
        for (int c = 0; c < kFewOutputs; ++c)
          sums[c] = sycl::fma(values[at], columns[(smaller(c, count - 1) * width) + at], sums[c]);
      });
      for (int c = 0; c < kFewOutputs; ++c) {
        const float sum = sycl::reduce_over_group(team, sums[c], sycl::plus<>());
        if (lanes.lane == 0 && c < count) add(row, c, sum);
      }
    }
  }
};

/// The filter as [Cout, all chunks].
Scratch<float> filter_by_columns(Executor& exec, const CellTiles& tiles,
                                 const ConvOperands<float>& operands) {
  const int64_t width = tiles.num_columns();
  auto memory = exec.scratch<float>(width * operands.out_channels);
  float* to = memory.get();
  exec.for_each("filter_by_columns", width * operands.out_channels, [=](int64_t i) {
    to[i] = operands.filters[(tiles.filter_row(i % width) * operands.out_channels) + (i / width)];
  });
  return memory;
}

template <bool kFewOutputs>
void convolve_tiles(Executor& exec, const CellTiles& tiles, const ConvOperands<float>& operands) {
  const Scratch<float> packed = kFewOutputs ? filter_by_columns(exec, tiles, operands) : nullptr;
  const float* columns = packed.get();
  const LaunchShape shape{.groups = smaller<int64_t>(tiles.num_tiles(), 1 << 20),
                          .group_size = CellTiles::group_size(exec.limits())};
  const auto kernel = [=](sycl::nd_item<1> item, float* cells) {
    for (auto tile = static_cast<int64_t>(item.get_group(0)); tile < tiles.num_tiles();
         tile += shape.groups) {
      const int chunks = tiles.num_chunks();
      const int64_t steps = tiles.num_rounds(tile) * chunks;
      for (int64_t step = 0; step < steps; ++step) {
        const FilterProduct product{.operands = operands,
                                    .cells = cells,
                                    .chunk = tiles.chunk(static_cast<int>(step % chunks)),
                                    .first_row = tile * CellTiles::kRows,
                                    .num_rows = tiles.num_rows,
                                    .opens = step == 0};
        tiles.fill(item, tile, product.chunk, step / chunks, cells);
        if constexpr (kFewOutputs) {
          product.across_cells(item.get_sub_group(), columns + tiles.first_column(product.chunk),
                               tiles.num_columns());
        } else {
          product.across_outputs(Lanes(item.get_sub_group()));
        }
      }
    }
  };
  exec.launch_with_local<float>("convolve_tiles", shape, CellTiles::kValues, kernel);
}

}  // namespace

Taps Taps::of(Executor& exec, const ConvArgs& args) {
  return detail::SharedTaps::find_or_make<Taps>(args, [&](bool /*is_kept*/) {
    Taps taps{.samples = exec.scratch<Sample<float>>(args.indices.size()),
              .points = exec.scratch<int32_t>(args.indices.size())};
    with_float_geometry(args, [&](const auto& geometry) { write_taps(exec, geometry, taps); });
    return taps;
  });
}

void tuned_continuous_conv(const Context& ctx, const ConvArgs& args, const TensorView& out) {
  Executor exec(ctx);
  if (!CellTiles::cover(args, exec.limits())) {
    portable_table().continuous_conv(ctx, args, out);
    return;
  }
  const auto normalizers = with_float_geometry(
      args, [&](const auto& geometry) { return row_normalizers(exec, args, geometry); });
  const auto operands = ConvOperands<float>::of(args, normalizers.get(), out);
  const Taps taps = Taps::of(exec, args);
  if (operands.out_channels <= FilterProduct::kFewOutputs) {
    convolve_tiles<true>(exec, CellTiles::of(args, taps), operands);
  } else {
    convolve_tiles<false>(exec, CellTiles::of(args, taps), operands);
  }
}

}  // namespace nearfield::xpu
