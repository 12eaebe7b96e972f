// The filter's gradient. A work-group owns one chunk of one partial gradient, and adds to it tile
// after tile. A second launch adds up the parts in their order.

#include "algorithms/conv/filter_gradient.h"

#include <array>

#include "backends/sycl/conv/cell_tile.h"
#include "backends/sycl/kernels.h"

namespace nearfield::xpu {
namespace {

/// Whether each row has a pair that is not skipped.
Scratch<uint8_t> rows_in_use(Executor& exec, const CellTiles& tiles) {
  auto flags = exec.scratch<uint8_t>(tiles.num_rows);
  uint8_t* used = flags.get();
  exec.for_each("rows_in_use", tiles.num_rows, [=](int64_t row) {
    Range pairs = tiles.pairs_of(row);
    while (pairs.size() > 0 && tiles.points[pairs.begin] < 0) ++pairs.begin;
    used[row] = pairs.size() > 0 ? 1 : 0;
  });
  return flags;
}

struct GradientProduct {
  CellTiles tiles;
  const uint8_t* used;
  const float* out_gradient;
  int64_t out_channels;

  /// `part` is [Cout, all chunks]. The same work item always has the same values of it.
  NF_INLINE void add(const Lanes& lanes, int64_t tile, const Chunk& chunk, const float* cells,
                     float* part) const {
    const int64_t width = tiles.num_columns();
    // A row that is not in use has empty cells, and borrows the gradient of one that is.
    std::array<int64_t, CellTiles::kRows> rows;
    int64_t any = -1;
    for (int r = 0; r < CellTiles::kRows; ++r) {
      const int64_t row = (tile * CellTiles::kRows) + r;
      rows[r] = row < tiles.num_rows && used[row] != 0 ? row : -1;
      any = larger(any, rows[r]);
    }
    if (any < 0) return;
    for (int64_t& row : rows) row = (row < 0 ? any : row) * out_channels;

    float* columns = part + tiles.first_column(chunk);
    lanes.share_in_group(chunk.size(), 0, [&](int64_t at) NF_INLINE_LAMBDA {
      std::array<float, CellTiles::kRows> values;
      for (int64_t r = 0; r < CellTiles::kRows; ++r)
        values[r] = cells[(r * CellTiles::kRowValues) + at];
      for (int64_t out = 0; out < out_channels; ++out) {
        float sum = 0;
        for (int r = 0; r < CellTiles::kRows; ++r)
          sum = sycl::fma(values[r], out_gradient[rows[r] + out], sum);
        columns[(out * width) + at] += sum;
      }
    });
  }
};

}  // namespace

void tuned_filter_gradient(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                           const TensorView& out) {
  constexpr int64_t kPartsBytes = 96 << 20;
  constexpr int64_t kEnoughGroups = 1024;
  Executor exec(ctx);
  if (!CellTiles::cover(args, exec.limits())) {
    portable_table().conv.filter_gradient(ctx, args, out_gradient, out);
    return;
  }
  const Taps taps = Taps::of(exec, args);
  const CellTiles tiles = CellTiles::of(args, taps);
  const auto used = rows_in_use(exec, tiles);
  const int chunks = tiles.num_chunks();
  const int64_t size = out.size();
  const auto num_parts =
      clamped<int64_t>(smaller(kPartsBytes / out.nbytes(), kEnoughGroups / chunks), 1,
                       ceil_div(tiles.num_tiles(), 4));
  const auto memory = exec.scratch<float>(num_parts * size);
  float* parts = memory.get();
  exec.zero(parts, num_parts * out.nbytes());

  const GradientProduct product{.tiles = tiles,
                                .used = used.get(),
                                .out_gradient = out_gradient.data<float>(),
                                .out_channels = out.shape(-1)};
  const auto kernel = [=](sycl::nd_item<1> item, float* cells) {
    const auto part = static_cast<int64_t>(item.get_group(0)) / chunks;
    const Chunk chunk = product.tiles.chunk(static_cast<int>(item.get_group(0)) % chunks);
    for (int64_t tile = part; tile < product.tiles.num_tiles(); tile += num_parts) {
      const int64_t rounds = product.tiles.num_rounds(tile);
      for (int64_t round = 0; round < rounds; ++round) {
        product.tiles.fill(item, tile, chunk, round, cells);
        product.add(Lanes(item.get_sub_group()), tile, chunk, cells, parts + (part * size));
      }
    }
  };
  exec.launch_with_local<float>(
      "filter_gradient",
      {.groups = num_parts * chunks, .group_size = CellTiles::group_size(exec.limits())},
      CellTiles::kValues, kernel);
  sum_filter_parts(exec, parts, num_parts, out,
                   [=](int64_t column) { return tiles.filter_row(column); });
}

}  // namespace nearfield::xpu
