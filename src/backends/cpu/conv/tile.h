#pragma once

// A thread's tile: some outputs that go through the steps of a convolution together.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "algorithms/conv/problem.h"
#include "backends/cpu/conv/plan.h"
#include "backends/cpu/conv/taps.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// What a method needs to know besides the operands.
struct ConvShape {
  int64_t num_points;
  int num_cells;
  Corners corners;
};

/// A way from the taps of a tile to its sums.
template <class T>
class TileMethod {
 public:
  virtual ~TileMethod() = default;

  /// The output channels that it computes.
  [[nodiscard]] virtual Range channels() const = 0;

  /// The scratch memory that `sum` needs.
  [[nodiscard]] virtual int64_t num_values() const = 0;

  /// Sums each range of taps into a row at the start of `values`. Returns the rows' stride.
  virtual int64_t sum(const Taps<T>& taps, std::span<const Range> rows, T* values) const = 0;
};

template <class T>
class Tile {
 public:
  Tile(const TileMethod<T>& method, const ConvOperands<T>& operands, const Sampler<T>& sampler,
       const Vec3<int>& cells, Taps<T>& taps, T* values)
      : method_(&method),
        operands_(operands),
        sampler_(sampler),
        cells_(cells),
        taps_(&taps),
        values_(values) {}

  /// The output is written by the time that `flush` returns.
  template <class P>
  void add(const ConvGeometry<T, P>& geometry, int32_t output) {
    // A longer list takes several of the tile's rows, so that it is summed in blocks.
    constexpr int64_t kMaxPairs = int64_t{2} * kPairsPerBlock;
    const OutputRow<P> row = geometry.output(output);
    int64_t begin = row.pairs.begin;
    do {
      const Range pairs{.begin = begin, .end = smaller(begin + kMaxPairs, row.pairs.end)};
      if (num_rows_ == kTileRows || num_taps_ + pairs.size() > Taps<T>::kCapacity) flush();
      const int first_tap = num_taps_;
      num_taps_ = append_pairs(geometry, row, pairs, *taps_, num_taps_);
      rows_[num_rows_] = {.begin = first_tap, .end = num_taps_};
      targets_[num_rows_++] = {.output = output,
                               .opens = begin == row.pairs.begin,
                               .closes = pairs.end == row.pairs.end};
      begin = pairs.end;
    } while (begin < row.pairs.end);
  }

  void flush() {
    std::fill_n(&taps_->point[num_taps_], kPairsAhead, 0);
    std::fill_n(&taps_->cell[num_taps_], kPairsAhead, 0);
    place_taps(sampler_, cells_, *taps_, num_taps_);
    const int64_t stride = method_->sum(*taps_, std::span(rows_).first(num_rows_), values_);
    const Range channels = method_->channels();
    for (int row = 0; row < num_rows_; ++row) {
      write_out(targets_[row], channels, values_ + (row * stride));
    }
    num_rows_ = num_taps_ = 0;
  }

 private:
  /// Where a row goes, and whether it has the first and the last of that output's pairs.
  struct Target {
    int32_t output;
    bool opens, closes;
  };

  void write_out(const Target& target, Range channels, T* sums) const {
    const int64_t count = channels.size();
    T* out = operands_.out + (int64_t{target.output} * operands_.out_channels) + channels.begin;
    if (!target.opens) {
      for (int64_t c = 0; c < count; ++c) sums[c] += out[c];
    }
    if (target.closes && operands_.normalizers != nullptr) {
      const T normalizer = operands_.normalizers[target.output];
      for (int64_t c = 0; c < count; ++c) sums[c] /= normalizer;
    }
    std::copy_n(sums, count, out);
  }

  const TileMethod<T>* method_;
  ConvOperands<T> operands_;
  Sampler<T> sampler_;
  Vec3<int> cells_;
  Taps<T>* taps_;
  T* values_;
  std::array<Range, kTileRows> rows_;
  std::array<Target, kTileRows> targets_{};
  int num_rows_ = 0;
  int num_taps_ = 0;
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
