#pragma once

// The responses of the pairs, from which the gradients of positions and importances follow. For
// some input channels at a time, a block multiplies the gradients of its outputs by every cell of
// the filter, into shared memory. Each pair then takes its features times the eight cells around
// it.

#include <array>
#include <cstdint>

#include "algorithms/conv/response.h"
#include "backends/gpu/conv/pair_setup.h"
#include "backends/gpu/kernels.h"

namespace nearfield::gpu {

struct ResponseJob {
  static constexpr int kRows = 32;
  static constexpr int kWarps = 16;
  static constexpr int kRowLanes = kWarps * kWarpSize / kRows;

  const int32_t* order;  ///< May be null.
  const float* features;
  const float* out_gradient;
  int in_channels, out_channels;
  int quads;       ///< Of channels in a chunk: a power of two.
  int num_strips;  ///< In a chunk, whose columns are [cells, 4 * quads].
  int num_slabs;   ///< In a strip, whose depth is the output channels.
  bool aligned_features, aligned_gradient;
  const Slab* slabs;
  PairResponse<float>* out;

  /// Of a row of cells, in float4. It is odd against bank conflicts.
  [[nodiscard]] NF_INLINE int pitch() const { return (num_strips * kSlabQuads) + 1; }
};

/// Zeros from `channels` on.
NF_DEVICE inline float4 load_quad(const float* row, int first, int channels, bool aligned) {
  alignas(16) float values[4] = {};
  if (first < channels && aligned) load_floats<true>(values, row + first, 4);
  if (first < channels && !aligned) load_floats<false>(values, row + first, channels - first);
  return {values[0], values[1], values[2], values[3]};
}

template <class Products>
NF_DEVICE void multiply_gradients(const ResponseJob& job, const Slab* slabs, const int32_t* outputs,
                                  float4* cells) {
  constexpr int kSlabsPerSum = 8;
  constexpr int kPieces = ResponseJob::kRows / Products::kMostRows;
  for (int task = warp_id(); task < kPieces * job.num_strips; task += ResponseJob::kWarps) {
    const int strip = task / kPieces;
    const int first_row = task % kPieces * Products::kMostRows;
    for (int first = 0; first < job.num_slabs; first += kSlabsPerSum) {
      typename Products::template StripSums<Products::kMostRows, 1> sums;
      for (int slab = first; slab < smaller(first + kSlabsPerSum, job.num_slabs); ++slab) {
        const auto share = SlabShare<1>::load<false>(slabs + (strip * job.num_slabs) + slab, 0);
        sums.add(share, [&](int row, int depth) {
          return load_quad(
              job.out_gradient + (int64_t{outputs[first_row + row]} * job.out_channels),
              (slab * kSlabDepth) + depth, job.out_channels, job.aligned_gradient);
        });
      }
      sums.for_each([&](int row, int quad, float4 values) {
        float4& stored = cells[((first_row + row) * job.pitch()) + (strip * kSlabQuads) + quad];
        if (first > 0) values += stored;
        stored = values;
      });
    }
  }
}

template <class Products, class P>
NF_DEVICE void pair_responses_kernel(Block<ResponseJob::kWarps * kWarpSize> block,
                                     const ConvGeometry<float, P>& geometry,
                                     const ResponseJob& job) {
  NF_SHARED(outputs, int32_t[ResponseJob::kRows]);
  float4* cells = dynamic_shared<float4>();
  const auto own = static_cast<int>(thread_id()) / ResponseJob::kRowLanes;
  const int64_t slot = (int64_t{block.x} * ResponseJob::kRows) + own;
  const auto listed = static_cast<int32_t>(smaller<int64_t>(slot, geometry.num_rows - 1));
  const int32_t output = job.order != nullptr ? job.order[listed] : listed;
  if (thread_id() % ResponseJob::kRowLanes == 0) outputs[own] = output;
  const OutputRow<P> row = geometry.output(output);
  const int64_t end = slot < geometry.num_rows ? row.pairs.end : 0;
  const Sampler<float> sampler = geometry.sampler();
  const float4* own_cells = cells + (own * job.pitch());
  const Slab* slabs = job.slabs;

  for (int channel = 0; channel < job.in_channels; channel += 4 * job.quads) {
    sync_block();
    multiply_gradients<Products>(job, slabs, outputs, cells);
    slabs += job.num_strips * job.num_slabs;
    sync_block();
    for (int64_t pair = row.pairs.begin + (thread_id() % ResponseJob::kRowLanes); pair < end;
         pair += ResponseJob::kRowLanes) {
      const Tap<float> tap = geometry.tap(sampler, row, pair);
      if (tap.point < 0) continue;
      const float* features = job.features + (int64_t{tap.point} * job.in_channels);
      std::array<float, 8> corners{};
#pragma unroll 2
      for (int i = 0; i < job.quads; ++i) {
        // Lanes begin at different quads, which lie in different banks.
        const int quad = (i + lane_id()) & (job.quads - 1);
        const float4 f =
            load_quad(features, channel + (4 * quad), job.in_channels, job.aligned_features);
        int corner = 0;
        for_each_corner(tap.sample, geometry.size, [&](int cell, float share) {
          const float4 c = own_cells[(cell * job.quads) + quad];
          float& sum = corners[corner++];
          if (sampler.nearest && share == 0) return;
          sum = std::fma(f.w, c.w, std::fma(f.z, c.z, std::fma(f.y, c.y, std::fma(f.x, c.x, sum))));
        });
      }
      auto response = interpolate_response<float>({tap.sample.x, tap.sample.y, tap.sample.z},
                                                  geometry.size, corners);
      if (channel > 0) response += job.out[pair];
      job.out[pair] = response;
    }
  }
}

/// Returns whether the cells fit into shared memory, and the packed filter into its share of
/// scratch.
template <class Products, class P>
bool pair_responses(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                    const TensorView& out) {
  Executor exec(ctx);
  const auto geometry = ConvGeometry<float, P>::of(args);
  const int num_cells = geometry.num_cells();
  const auto in_channels = static_cast<int>(args.filters.shape(3));
  const auto out_channels = static_cast<int>(args.filters.shape(4));
  const int64_t room =
      (exec.most_shared_bytes() / (ResponseJob::kRows * sizeof(float4))) - (2 * kSlabQuads);
  int quads = 1;
  while (4 * quads < in_channels && int64_t{2} * quads * num_cells <= room) quads *= 2;
  const int64_t num_strips = ceil_div(int64_t{quads} * num_cells, kSlabQuads);
  const int64_t all_strips = num_strips * ceil_div(in_channels, 4 * quads);
  const int64_t num_slabs = ceil_div(out_channels, kSlabDepth);
  if (num_cells > room || all_strips * num_slabs * sizeof(Slab) > 128 << 20) return false;

  const auto slabs = exec.scratch<Slab>(all_strips * num_slabs);
  const float* filters = args.filters.data<float>();
  pack_slabs(exec, slabs.get(), all_strips, num_slabs, Products::kRowMajorSlabs,
             [=] NF_HD(int64_t channel, int64_t column) {
               const int64_t chunk_width = num_strips * kSlabWidth;
               const int64_t cell = column % chunk_width / (4 * quads);
               const int64_t in =
                   (column / chunk_width * 4 * quads) + (column % chunk_width % (4 * quads));
               const bool exists = cell < num_cells && in < in_channels && channel < out_channels;
               return exists ? filters[(((cell * in_channels) + in) * out_channels) + channel]
                             : 0.0F;
             });
  const auto order = output_order(exec, geometry, args.features.nbytes());
  const ResponseJob job{
      .order = order.get(),
      .features = args.features.data<float>(),
      .out_gradient = out_gradient.data<float>(),
      .in_channels = in_channels,
      .out_channels = out_channels,
      .quads = quads,
      .num_strips = static_cast<int>(num_strips),
      .num_slabs = static_cast<int>(num_slabs),
      .aligned_features = rows_are_aligned(args.features.data<float>(), in_channels, 4),
      .aligned_gradient = rows_are_aligned(out_gradient.data<float>(), out_channels, 4),
      .slabs = slabs.get(),
      .out = out.data<PairResponse<float>>()};
  exec.launch("pair_responses", kernel<pair_responses_kernel<Products, P>>(),
              {blocks_for(geometry.num_rows, ResponseJob::kRows), ResponseJob::kWarps * kWarpSize,
               static_cast<int>(ResponseJob::kRows * job.pitch() * sizeof(float4)),
               ResponseJob::kRows / kProductsPerStep * static_cast<double>(args.filters.size())},
              geometry, job);
  return true;
}

template <class Products>
void pair_responses_by(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                       const TensorView& out) {
  const auto tuned = args.points.dtype() == float64 ? pair_responses<Products, double>
                                                    : pair_responses<Products, float>;
  if (args.features.dtype() == float64 || !tuned(ctx, args, out_gradient, out)) {
    portable_table().conv.pair_responses(ctx, args, out_gradient, out);
  }
}

}  // namespace nearfield::gpu
