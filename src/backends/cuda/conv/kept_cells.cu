#include "backends/cuda/conv/kept_cells.cuh"

#include "backends/cuda/async_copy.cuh"
#include "backends/cuda/conv/gradient_sums.cuh"

namespace nearfield::gpu {
namespace {

using Shape = KeptCells::Shape;

constexpr int kMostOuts = 256;
constexpr int kWarps = 2 * Shape::kPlanes;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kBlocksPerSm = 2;
constexpr int kBlocksPerChunk = KeptCells::kPieces / kWarps;
constexpr int kStageRows = 16;
constexpr int kStages = 4;
/// The tensor cores sum over this many stages, before an ordinary addition takes over.
constexpr int kStagesPerSum = 12;

/// The sums lie as if one block had a warp for each piece of a chunk.
template <int kOuts>
using WholeChunk = GradientTile<KeptCells::kChannels, kOuts, 8, KeptCells::kPieces, 1>;

struct KeptProduct {
  KeptCells kept;
  int num_rows;
  const float* out_gradient;
  int out_channels, num_panels;
  float4* parts;
  bool has_parts;
};

/// In float4, and padded against bank conflicts.
struct Stage {
  float4 cells[kStageRows][(8 * kWarps) + 2];
  float4 gradients[kStageRows][16 + 2];
};

/// The blocks are [`kBlocksPerChunk`, parts, jobs]. Each has two warps in every plane, since rows
/// on flat ground reach only some.
template <class Tile, bool kPrecise>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    kept_product_kernel(const __grid_constant__ KeptProduct job) {
  Stage* stages = dynamic_shared<Stage>();
  const int warp = warp_id();
  const int plane = warp / 2;
  const int piece = (2 * ((plane * kBlocksPerChunk) + static_cast<int>(blockIdx.x))) + (warp % 2);
  const int chunk = static_cast<int>(blockIdx.z) / job.num_panels;
  const int stride = static_cast<int>(gridDim.y) * kStageRows;
  const auto own_row = static_cast<int>(threadIdx.x / 16);
  const auto own_quad = static_cast<int>(threadIdx.x % 16);
  const int out = (static_cast<int>(blockIdx.z) % job.num_panels * Tile::kOuts) + (4 * own_quad);
  const auto row_at = [&](int first) {
    const int row = first + (lane_id() % kStageRows);
    return row < job.num_rows ? job.kept.rows[(chunk * job.kept.capacity) + row] : KeptCells::Row{};
  };

  int first = static_cast<int>(blockIdx.y) * kStageRows;
  KeptCells::Row coming = row_at(first);
  uint64_t reaching = 0;  // the rows that reach the plane, for each stage on its way
  const auto fetch = [&](Stage& stage, int from) {
    const KeptCells::Row rows = coming;
    coming = row_at(from + stride);
    const unsigned reach = __ballot_sync(kAllLanes, ((rows.planes >> plane) & 1U) != 0);
    reaching = (reaching >> kStageRows) | (uint64_t{reach} << ((kStages - 1) * kStageRows));
    if (reach != 0) {
      const float4* cells =
          job.kept.cells_of(chunk, from) + (piece * KeptCells::kPieceQuads) + lane_id();
#pragma unroll
      for (int i = 0; i < kStageRows / 4; ++i) {
        const int row = (4 * i) + (lane_id() / 8);
        copy_or_zero(
            &stage.cells[row][(8 * warp) + (lane_id() % 8)],
            cells + (i / 2 * KeptCells::kPieces * KeptCells::kPieceQuads) + (i % 2 * kWarpSize),
            ((reach >> row) & 1U) != 0);
      }
    }
    const int64_t output = __shfl_sync(kAllLanes, rows.planes != 0 ? rows.output : -1, own_row);
    if (own_quad < Tile::kOuts / 4) {
      const bool exists = output >= 0 && out < job.out_channels;
      const float* gradient = job.out_gradient + (exists ? (output * job.out_channels) + out : 0);
      copy_or_zero(&stage.gradients[own_row][own_quad], gradient, exists);
    }
    __pipeline_commit();
  };
#pragma unroll 1
  for (int ahead = 0; ahead < kStages - 1; ++ahead) fetch(stages[ahead], first + (ahead * stride));

  const int64_t part = (int64_t{blockIdx.z} * gridDim.y) + blockIdx.y;
  float4* totals =
      job.parts + (part * Tile::kSums * Tile::kThreads) + (piece * kWarpSize) + lane_id();
  unsigned turn = 0;
  do {
    float4 sums[Tile::kSums] = {};
    const bool adds = job.has_parts || turn > 0;
    for (const unsigned end = turn + kStagesPerSum; turn < end && first < job.num_rows;
         first += stride, ++turn) {
      __pipeline_wait_prior(kStages - 2);
      __syncthreads();
      fetch(stages[(turn + kStages - 1) % kStages], first + ((kStages - 1) * stride));
      const Stage& stage = stages[turn % kStages];
#pragma unroll 1
      for (int step = 0; step < kStageRows; step += 8) {
        if (((reaching >> step) & 0xffU) == 0) continue;
        const int row = step + quad_lane();
        const int quad = (8 * warp) + quad_id();
        MmaGradientSums<Tile, kPrecise>::multiply_eight_rows(
            stage.cells[row][quad], stage.cells[row + 4][quad],
            [&](int half, int o) { return stage.gradients[row + (4 * half)][(8 * o) + quad_id()]; },
            [&](int at, const auto& outs, const auto& cells) {
              multiply_add(sums[at], outs, cells);
            });
      }
    }
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) {
      if (adds) sums[i] += totals[i * Tile::kThreads];
    }
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) totals[i * Tile::kThreads] = sums[i];
  } while (first < job.num_rows);
  __pipeline_wait_prior(0);
}

Chunking chunking_of(const TensorView& filters) {
  const auto size = [&](int axis) { return static_cast<int>(filters.shape(axis)); };
  return Chunking::of({size(2), size(1), size(0)});
}

/// The cells take what the rest of a backward pass leaves of its limit on memory.
int64_t waves_that_fit(const ConvArgs& args, int64_t wave_rows) {
  const int64_t bytes = (200 << 20) + (8 * args.indices.size());
  const int chunks =
      Shape::count(chunking_of(args.filters), static_cast<int>(args.filters.shape(3)));
  const int64_t wave_bytes = wave_rows * chunks * Shape::kSize * int64_t{sizeof(float)};
  return smaller(bytes / wave_bytes, int64_t{KeptGradient::kMostWaves});
}

}  // namespace

bool KeptGradient::suits(const ConvArgs& args, const TensorView& out_gradient, int64_t wave_rows) {
  const int64_t ins = args.filters.shape(3);
  const int64_t outs = args.filters.shape(4);
  return 2 * ins > KeptCells::kChannels && 2 * outs >= ins && outs <= kMostOuts &&
         rows_are_aligned(out_gradient.data<float>(), static_cast<int>(outs), 4) &&
         waves_that_fit(args, wave_rows) > 0;
}

template <class Run>
void KeptGradient::with_tile(Run run) const {
  out_channels_ <= 32 ? run(WholeChunk<32>{}) : run(WholeChunk<64>{});
}

KeptGradient::KeptGradient(Executor& exec, const ConvArgs& args, const TensorView& out_gradient,
                           int64_t wave_rows)
    : exec_(exec),
      chunking_(chunking_of(args.filters)),
      in_channels_(static_cast<int>(args.filters.shape(3))),
      out_channels_(static_cast<int>(args.filters.shape(4))),
      num_chunks_(Shape::count(chunking_, in_channels_)),
      allow_tf32_(args.options->allow_tf32),
      out_gradient_(out_gradient.data<float>()) {
  const int64_t num_rows = out_gradient.size() / out_channels_;
  const int64_t capacity =
      wave_rows * smaller(waves_that_fit(args, wave_rows), ceil_div(num_rows, wave_rows));
  rows_ = exec.scratch<KeptCells::Row>(num_chunks_ * capacity);
  cells_ = exec.scratch<float4>(num_chunks_ * capacity * Shape::kSize / 4);
  kept_ = {rows_.get(), cells_.get(), capacity};
  with_tile([&]<class Tile>(Tile) {
    num_panels_ = static_cast<int>(ceil_div(out_channels_, Tile::kOuts));
    const int jobs = num_chunks_ * num_panels_;
    const int wave = kBlocksPerSm * exec.attribute(cudaDevAttrMultiProcessorCount);
    num_parts_ = larger(wave / (jobs * kBlocksPerChunk), 1);
    parts_ = exec.scratch<float4>(int64_t{jobs} * num_parts_ * Tile::kSums * Tile::kThreads);
  });
}

void KeptGradient::add(int64_t num_rows) {
  const KeptProduct job{kept_,         static_cast<int>(num_rows),
                        out_gradient_, out_channels_,
                        num_panels_,   parts_.get(),
                        has_parts_};
  const Extent blocks(kBlocksPerChunk, num_parts_, num_chunks_ * num_panels_);
  with_tile([&]<class Tile>(Tile) {
    exec_.launch_global(
        "kept_product",
        allow_tf32_ ? kept_product_kernel<Tile, false> : kept_product_kernel<Tile, true>,
        {blocks, kThreads, kStages * sizeof(Stage)}, job);
  });
  has_parts_ = true;
}

void KeptGradient::finish(float* out) const {
  const FusedGradient job{.in_channels = in_channels_,
                          .out_channels = out_channels_,
                          .chunking = chunking_,
                          .num_panels = num_panels_,
                          .parts = parts_.get()};
  with_tile([&]<class Tile>(Tile) {
    sum_parts<Tile, MmaGradientSums<Tile, true>>(exec_, job, num_chunks_ * num_panels_, num_parts_,
                                                 out);
  });
}

}  // namespace nearfield::gpu
