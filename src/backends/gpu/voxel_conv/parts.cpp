// The first and last step of a filter's gradient.

#include <algorithm>

#include "backends/gpu/voxel_conv/problems.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {
namespace {

constexpr int kThreads = 256;

/// Fewer pairs would cost less to sum than their part costs to store and add.
constexpr int64_t kLeastPairs = 256;

/// What the parts may take, unless two for each cell are more.
constexpr int64_t kSumsBytes = 60 << 20;

/// One warp gives each cell parts in proportion to its pairs. Only the device knows their number.
NF_DEVICE void share_pairs_kernel(Block<kWarpSize> /*block*/, const GradientProblem& problem) {
  const int cells = problem.lists.cells;
  int64_t total = 0;
  for (int cell = lane_id(); cell < cells; cell += kWarpSize) total += problem.lists[cell].size;
  total = warp_reduce(total, [](int64_t a, int64_t b) { return a + b; });

  // Each lane tries a length. The last is long enough even if every cell's count is rounded up.
  const int64_t least = ceil_div(total, problem.parts);
  const int64_t enough = ceil_div(total, problem.parts - cells);
  const auto tried = static_cast<uint32_t>(clamped<int64_t>(
      least + ((enough - least) * lane_id() / (kWarpSize - 1)), kLeastPairs, INT32_MAX));
  const auto parts_of = [&](int cell, uint32_t length) {
    return (static_cast<uint32_t>(problem.lists[cell].size) + length - 1) / length;
  };
  uint32_t needed = 0;
#pragma unroll 4
  for (int cell = 0; cell < cells; ++cell) needed += parts_of(cell, tried);
  const uint32_t length =
      warp_min(needed <= static_cast<uint32_t>(problem.parts) ? tried : UINT32_MAX);

  uint32_t before = 0;
  for (int first = 0; first <= cells; first += kWarpSize) {
    const int cell = first + lane_id();
    const uint32_t own = cell < cells ? parts_of(cell, length) : 0;
    const uint32_t through = before + warp_prefix_sum(own);
    if (cell <= cells) problem.first_part[cell] = static_cast<int32_t>(through - own);
    before = shuffle(through, kWarpSize - 1);
  }
}

/// `slices` threads share the parts of four channels, and the first of them adds up their sums.
template <class T>
NF_DEVICE void add_parts_kernel(Block<kThreads> block, const GradientProblem& problem,
                                int in_channels, int out_channels, int slices, T* out) {
  NF_SHARED(shared, float4[kThreads]);
  const int width = kThreads / slices;
  const auto slice = static_cast<int>(thread_id()) / width;
  const int64_t first = 4 * ((int64_t{block.x} * width) + (thread_id() % width));
  const int64_t part_size = int64_t{problem.in_padded} * problem.out_padded;
  const auto in = static_cast<int>(first / problem.out_padded);
  const auto channel = static_cast<int>(first % problem.out_padded);
  const bool used = in < in_channels && channel < out_channels;
  float4 sum{};
  const int end = used ? problem.first_part[block.y + 1] : 0;
#pragma unroll 4
  for (int part = problem.first_part[block.y] + slice; part < end; part += slices) {
    sum += *reinterpret_cast<const float4*>(problem.sums + (part * part_size) + first);
  }
  shared[thread_id()] = sum;
  sync_block();
  if (slice > 0 || !used) return;
  for (int other = 1; other < slices; ++other) sum += shared[(other * width) + thread_id()];
  const float values[]{sum.x, sum.y, sum.z, sum.w};
  T* own = out + (((int64_t{block.y} * in_channels) + in) * out_channels) + channel;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (channel + i < out_channels) own[i] = static_cast<T>(values[i]);
  }
}

template <class T>
void add_parts(Executor& exec, const GradientProblem& problem, const TensorView& out) {
  int slices = 1;  // so that a thread adds about four parts of an average cell
  while (slices < kWarpSize && 4 * slices * problem.lists.cells < problem.parts) slices *= 2;
  const Extent blocks(blocks_for(out.shape(1) * problem.out_padded / 4, kThreads / slices),
                      problem.lists.cells);
  exec.launch("add_parts", kernel<add_parts_kernel<T>>(), {blocks, kThreads}, problem,
              static_cast<int>(out.shape(1)), static_cast<int>(out.shape(2)), slices,
              voxel::elements_of<T>(out));
}

}  // namespace

GradientParts::GradientParts(Executor& exec, GradientProblem& problem, const TensorView& out,
                             int in_tile, int out_tile, int workers) {
  const int64_t cells = out.shape(0);
  const int64_t in_tiles = ceil_div(out.shape(1), in_tile);
  const int64_t out_tiles = ceil_div(out.shape(2), out_tile);
  const int64_t tiles = in_tiles * out_tiles;
  // Whole waves of workers. A cell's parts can only be made about as long as other cells' if there
  // are several: four for each cell were 10% faster than two at 256 channels.
  const int64_t cell_bytes = 4 * tiles * in_tile * out_tile;
  const int64_t per_cell = 5 * cells * cell_bytes <= kSumsBytes ? 4 : 2;
  const int64_t waves = ceil_div(per_cell * cells * tiles, workers);
  const int64_t parts =
      std::min(waves * workers / tiles, cells * (2 + (problem.rows / kLeastPairs)));
  num_workers_ = parts * tiles;
  problem.parts = static_cast<int>(parts);
  problem.in_padded = static_cast<int>(in_tiles * in_tile);
  problem.out_padded = static_cast<int>(out_tiles * out_tile);
  first_part_ = exec.scratch<int32_t>(cells + 1);
  sums_ = exec.scratch<float>(parts * problem.in_padded * problem.out_padded);
  problem.first_part = first_part_.get();
  problem.sums = sums_.get();
  exec.launch("share_pairs", kernel<share_pairs_kernel>(), {1, kWarpSize}, problem);
}

void GradientParts::add_up(Executor& exec, const GradientProblem& problem,
                           const TensorView& out) const {
  if (out.dtype() == float16) return add_parts<Float16>(exec, problem, out);
  if (out.dtype() == bfloat16) return add_parts<BFloat16>(exec, problem, out);
  add_parts<float>(exec, problem, out);
}

}  // namespace nearfield::gpu
