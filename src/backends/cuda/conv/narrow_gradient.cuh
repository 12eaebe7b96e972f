#pragma once

// The gradient of the filter from 16-bit cells that a convolution has left in device memory, as
// in kept_cells.cuh.

#include <cstdint>

#include "backends/cuda/conv/narrow_cells.cuh"

namespace nearfield::gpu {

/// Of a row's chunk, only the planes that it reaches are written.
struct KeptNarrowCells {
  struct alignas(8) Row {
    int32_t output;
    NarrowRow cells;
  };

  Row* rows = nullptr;     ///< [chunks, capacity]. Null if none are kept.
  uint4* cells = nullptr;  ///< [chunks, capacity, kChunkOctets]
  int64_t capacity = 0;
};

/// A warp sums a piece of 64 cells times a panel of 64 output channels, over its part of the rows.
struct NarrowProduct {
  static constexpr int kPieces = kChunkOctets / 8;
  static constexpr int kOuts = 64;
  static constexpr int kWarps = 8;
  static constexpr int kRowsPerStep = 16;
  /// Of a lane, in float4.
  static constexpr int kSums = 32;

  KeptNarrowCells kept;
  int num_rows;  ///< A multiple of `kRowsPerStep`.
  const uint16_t* out_gradient;
  int out_channels, num_panels;
  float4* parts;  ///< [parts, chunks, panels, kPieces, kSums, 32]
  bool has_parts;
};

/// Eight values of each of this lane's four rows in a step.
struct NarrowFactors {
  uint4 cells[4] = {}, gradients[4] = {};
  float scales[4] = {};

  __device__ static uint32_t word_with(const uint4& octet, int at) {
    return at < 2 ? octet.x : at < 4 ? octet.y : at < 6 ? octet.z : octet.w;
  }

  /// The two rows of a word come from two loads.
  __device__ void add_as_bfloat16(float4 (&sums)[NarrowProduct::kSums]) const {
    const auto pair_of = [](const uint4(&octets)[4], int row, int at) {
      return __byte_perm(word_with(octets[row], at), word_with(octets[row + 1], at),
                         at % 2 != 0 ? 0x7632 : 0x5410);
    };
#pragma unroll
    for (int i = 0; i < NarrowProduct::kSums; ++i) {
      const int at = i / 8 * 2;
      const uint4 left{pair_of(cells, 0, at), pair_of(cells, 0, at + 1), pair_of(cells, 2, at),
                       pair_of(cells, 2, at + 1)};
      multiply_halves<Factors::bfloat16>(sums[i], left, pair_of(gradients, 0, i % 8),
                                         pair_of(gradients, 2, i % 8));
    }
  }

  /// TF32 holds each float16 exactly, with its scale too.
  __device__ void add_as_float16(float4 (&sums)[NarrowProduct::kSums]) const {
    const auto value = [](const uint4& octet, int at, float scale) {
      const auto bits = static_cast<uint16_t>(word_with(octet, at) >> (16 * (at % 2)));
      return __float_as_uint(__half2float(__ushort_as_half(bits)) * scale);
    };
#pragma unroll
    for (int row = 0; row < 4; row += 2) {
#pragma unroll
      for (int i = 0; i < NarrowProduct::kSums; ++i) {
        const auto cell = [&](int r, int at) {
          return value(cells[row + r], (i / 8 * 2) + at, scales[row + r]);
        };
        add_product(sums[i],
                    Factor<Factors::tf32, 4>(cell(0, 0), cell(0, 1), cell(1, 0), cell(1, 1)),
                    Factor<Factors::tf32, 2>(value(gradients[row], i % 8, 1),
                                             value(gradients[row + 1], i % 8, 1)));
      }
    }
  }
};

/// The blocks are [chunks * panels * kPieces / kWarps, parts].
template <Factors kFactors>
__device__ void narrow_product_kernel(Block<NarrowProduct::kWarps * kWarpSize, 1> block,
                                      const NarrowProduct& job) {
  using Row = KeptNarrowCells::Row;
  constexpr int kStep = NarrowProduct::kRowsPerStep;
  constexpr int kStepsAhead = 4;
  const int number = (static_cast<int>(block.x) * NarrowProduct::kWarps) + warp_id();
  const int piece = number % NarrowProduct::kPieces;
  const int chunk = number / NarrowProduct::kPieces / job.num_panels;
  const int out =
      (number / NarrowProduct::kPieces % job.num_panels * NarrowProduct::kOuts) + (8 * quad_id());
  const uint32_t plane = 1U << (8 * piece / kPlaneOctets);
  const Row* rows = job.kept.rows + (chunk * job.kept.capacity);
  const uint4* cells = job.kept.cells + (chunk * job.kept.capacity * kChunkOctets) + (8 * piece);
  const int stride = static_cast<int>(block.grid.y) * kStep;

  const auto row_at = [&](int first) {
    return first < job.num_rows ? rows[first + (lane_id() % kStep)] : Row{};
  };
  const auto load = [&](int first, Row all) {
    NarrowFactors factors;
    const int32_t output = (all.cells.planes & plane) != 0 ? all.output : -1;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = (4 * i) + quad_lane();
      const int64_t own = shuffle(output, row);
      if (kFactors == Factors::float16)
        factors.scales[i] = power_of_two(shuffle<int>(all.cells.exponent, row));
      if (own < 0) continue;
      factors.cells[i] = load_once(cells + (int64_t{first + row} * kChunkOctets) + quad_id());
      if (out >= job.out_channels) continue;
      factors.gradients[i] = load_constant(
          reinterpret_cast<const uint4*>(job.out_gradient + (own * job.out_channels) + out));
    }
    return factors;
  };

  float4 sums[NarrowProduct::kSums] = {};
  int first = static_cast<int>(block.y) * kStep;
  NarrowFactors next = load(first, row_at(first));
  Row coming = row_at(first + stride);
#pragma unroll 1
  for (; first < job.num_rows; first += stride) {
    const NarrowFactors current = next;
    next = load(first + stride, coming);
    coming = row_at(first + (2 * stride));
    if (const int later = first + (kStepsAhead * stride); later < job.num_rows) {
      const uint4* line =
          cells + (int64_t{later + (lane_id() / 2)} * kChunkOctets) + (lane_id() % 2 * 4);
      prefetch(const_cast<uint32_t*>(&line->x));
    }
    kFactors == Factors::float16 ? current.add_as_float16(sums) : current.add_as_bfloat16(sums);
  }
  const int64_t part = (int64_t{block.y} * block.grid.x * NarrowProduct::kWarps) + number;
  float4* totals = job.parts + (part * NarrowProduct::kSums * kWarpSize) + lane_id();
#pragma unroll
  for (int i = 0; i < NarrowProduct::kSums; ++i) {
    if (job.has_parts) sums[i] += totals[i * kWarpSize];
  }
#pragma unroll
  for (int i = 0; i < NarrowProduct::kSums; ++i) totals[i * kWarpSize] = sums[i];
}

/// Sums the gradient from one filling of the cells after another.
class NarrowGradient {
 public:
  /// The capacity is a multiple of `tile_rows`, and if it can be of `wave_rows`.
  NarrowGradient(Executor& exec, const ConvArgs& args, const Chunking& chunking,
                 const TensorView& out_gradient, int tile_rows, int64_t wave_rows)
      : exec_(exec), chunking_(chunking), in_channels_(static_cast<int>(args.filters.shape(3))) {
    const auto outs = static_cast<int>(args.filters.shape(4));
    const int num_chunks = NarrowChunk::count(chunking, in_channels_);
    const auto num_panels = static_cast<int>(ceil_div(outs, NarrowProduct::kOuts));
    // The cells take what the rest of a backward pass leaves of its limit on memory.
    const int64_t fit = ((200 << 20) + (8 * args.indices.size())) /
                        (int64_t{num_chunks} * kChunkOctets * int64_t{sizeof(uint4)});
    const int64_t num_rows = args.splits.size() - 1;
    const int64_t unit = smaller(fit, num_rows) >= wave_rows ? wave_rows : tile_rows;
    const int64_t capacity = unit * clamped(fit / unit, int64_t{1}, ceil_div(num_rows, unit));
    num_blocks_ = num_chunks * num_panels * (NarrowProduct::kPieces / NarrowProduct::kWarps);
    num_parts_ = larger(exec.processors() / num_blocks_, 1);
    rows_ = exec.scratch<KeptNarrowCells::Row>(num_chunks * capacity);
    cells_ = exec.scratch<uint4>(num_chunks * capacity * kChunkOctets);
    parts_ = exec.scratch<float4>(num_parts_ * part_size());
    job_ = {.kept = {rows_.get(), cells_.get(), capacity},
            .num_rows = 0,
            .out_gradient = static_cast<const uint16_t*>(out_gradient.data()),
            .out_channels = outs,
            .num_panels = num_panels,
            .parts = parts_.get(),
            .has_parts = false};
  }

  [[nodiscard]] const KeptNarrowCells& cells() const { return job_.kept; }

  template <Factors kFactors>
  void add(int64_t num_rows) {
    job_.num_rows = static_cast<int>(num_rows);
    exec_.launch("narrow_product", kernel<narrow_product_kernel<kFactors>>(),
                 {Extent(num_blocks_, num_parts_), NarrowProduct::kWarps * kWarpSize}, job_);
    job_.has_parts = true;
  }

  void finish(float* out) const {
    const NarrowProduct job = job_;
    const Chunking chunking = chunking_;
    const int in_channels = in_channels_;
    const int num_parts = num_parts_;
    const int64_t size = part_size();
    exec_.for_each("sum_narrow_parts", size, [=] __device__(int64_t i) {
      float4 total{};
      for (int part = 0; part < num_parts; ++part) total += job.parts[(part * size) + i];
      const auto lane = static_cast<int>(i % kWarpSize);
      const auto sum = static_cast<int>(i / kWarpSize % NarrowProduct::kSums);
      const auto number = static_cast<int>(i / kWarpSize / NarrowProduct::kSums);
      const int panel = number / NarrowProduct::kPieces;
      const auto chunk = NarrowChunk::at(chunking, panel / job.num_panels);
      const float values[4]{total.x, total.y, total.z, total.w};
#pragma unroll
      for (int v = 0; v < 4; ++v) {
        const int place =
            (number % NarrowProduct::kPieces * 64) + (lane / 4 * 8) + (sum / 8 * 2) + (v / 2);
        const int64_t row = narrow_filter_row(chunk, place, in_channels);
        const int channel = (panel % job.num_panels * NarrowProduct::kOuts) +
                            (8 * ((lane % 4 * 2) + (v % 2))) + (sum % 8);
        if (row >= 0 && channel < job.out_channels)
          out[(row * job.out_channels) + channel] = values[v];
      }
    });
  }

 private:
  [[nodiscard]] int64_t part_size() const {
    return int64_t{num_blocks_} * NarrowProduct::kWarps * NarrowProduct::kSums * kWarpSize;
  }

  Executor& exec_;
  Chunking chunking_;
  int in_channels_;
  int num_blocks_, num_parts_;
  Scratch<KeptNarrowCells::Row> rows_;
  Scratch<uint4> cells_;
  Scratch<float4> parts_;
  NarrowProduct job_;
};

}  // namespace nearfield::gpu
