#pragma once

// A thread's tile: some outputs, whose cells exist only here and one slice of channels at a time.

#include <algorithm>
#include <array>
#include <cstdint>

#include "algorithms/conv/problem.h"
#include "backends/cpu/conv/product.h"
#include "backends/cpu/conv/scatter.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// What all tiles share.
template <class T>
struct ConvPass {
  const ConvPlan<T>* plan;
  ConvOperands<T> operands;
  const T* features_end;
  const T* packed_filter;
  Sampler<T> sampler;
  Vec3<int> cells;
};

template <class T>
class Tile {
 public:
  /// A longer row takes several of the tile's rows, so that it is summed in blocks.
  static constexpr int64_t kMaxPairs = 2 * kPairsPerBlock;

  static int64_t num_values(const ConvPlan<T>& plan) {
    const int64_t values = plan.tile_rows * (plan.row_stride + (plan.num_vectors * kLanes<T>));
    return ceil_div(values, kCacheLine) * kCacheLine;
  }

  Tile(const ConvPass<T>& pass, Taps<T>& taps, T* values)
      : pass_(&pass),
        plan_(pass.plan),
        taps_(&taps),
        cells_(values),
        sums_(values + (plan_->tile_rows * plan_->row_stride)) {}

  /// The output is written by the time that `flush` returns.
  template <class P>
  void add(const ConvGeometry<T, P>& geometry, int32_t output) {
    const OutputRow<P> row = geometry.output(output);
    int64_t begin = row.pairs.begin;
    do {
      const Range pairs{.begin = begin, .end = smaller(begin + kMaxPairs, row.pairs.end)};
      if (num_rows_ == plan_->tile_rows || num_taps_ + pairs.size() > Taps<T>::kCapacity) flush();
      const int first_tap = num_taps_;
      num_taps_ = append_pairs(geometry, row, pairs, *taps_, num_taps_);
      rows_[num_rows_++] = {.first_tap = first_tap,
                            .end_tap = num_taps_,
                            .output = output,
                            .opens = begin == row.pairs.begin,
                            .closes = pairs.end == row.pairs.end};
      begin = pairs.end;
    } while (begin < row.pairs.end);
  }

  void flush() {
    std::fill_n(&taps_->point[num_taps_], kPairsAhead, 0);
    place_taps(pass_->sampler, pass_->cells, *taps_, num_taps_);
    const int padded_rows = smaller(num_rows_ + 7, plan_->tile_rows);
    std::fill_n(sums_, padded_rows * sums_stride(), 0);
    const T* filter = pass_->packed_filter;
    for (const Slice& slice : plan_->slices) {
      fill_cells(slice, padded_rows);
      multiply(*plan_, slice, cells_, filter, num_rows_, sums_);
      filter += plan_->packed_size(slice);
    }
    for (int row = 0; row < num_rows_; ++row) write_out(rows_[row], sums_ + (row * sums_stride()));
    num_rows_ = num_taps_ = 0;
  }

 private:
  /// The pairs of an output, or a part of them.
  struct Row {
    int first_tap, end_tap;
    int32_t output;
    bool opens, closes;
  };

  [[nodiscard]] int64_t sums_stride() const { return plan_->num_vectors * kLanes<T>; }

  void fill_cells(const Slice& slice, int padded_rows) {
    const Vec3<int> size = pass_->cells;
    const int flat_axes = (size.x == 1 ? 1 : 0) | (size.y == 1 ? 2 : 0) | (size.z == 1 ? 4 : 0);
    const ScatterSource<T> source{.features = pass_->operands.features + slice.first,
                                  .features_end = pass_->features_end,
                                  .in_channels = pass_->operands.in_channels,
                                  .count = slice.count,
                                  .cells = size,
                                  .single_axes = pass_->sampler.nearest ? 7 : flat_axes};
    const Scatter<T> scatter = scatter_for(source, slice.width);
    for (int row = 0; row < padded_rows; ++row) {
      T* cells = cells_ + (row * plan_->row_stride);
      std::fill_n(cells, slice.steps * plan_->step_size(), 0);
      if (row >= num_rows_) continue;
      scatter(source, *taps_, {.begin = rows_[row].first_tap, .end = rows_[row].end_tap}, cells);
    }
  }

  void write_out(const Row& row, T* sums) const {
    const int count = plan_->num_out;
    if (plan_->lanes_along_cells) {
      for (int c = 0; c < count; ++c) {
        T total = 0;
        for (int lane = 0; lane < kLanes<T>; ++lane) total += sums[(c * kLanes<T>)+lane];
        sums[c] = total;
      }
    }
    const ConvOperands<T>& operands = pass_->operands;
    T* out = operands.out + (int64_t{row.output} * operands.out_channels) + plan_->first_out;
    if (!row.opens) {
      for (int c = 0; c < count; ++c) sums[c] += out[c];
    }
    if (row.closes && operands.normalizers != nullptr) {
      const T normalizer = operands.normalizers[row.output];
      for (int c = 0; c < count; ++c) sums[c] /= normalizer;
    }
    std::copy_n(sums, count, out);
  }

  const ConvPass<T>* pass_;
  const ConvPlan<T>* plan_;
  Taps<T>* taps_;
  T* cells_;
  T* sums_;
  std::array<Row, 192> rows_{};
  int num_rows_ = 0;
  int num_taps_ = 0;
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
