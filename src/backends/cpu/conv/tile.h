#pragma once

// A thread's tile: some outputs that go through the steps of a pass together.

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

  template <class T, class P>
  static ConvShape of(const ConvArgs& args, const ConvGeometry<T, P>& geometry) {
    return {.num_points = args.num_points,
            .num_cells = geometry.num_cells(),
            .corners = Corners::of(geometry.size, geometry.sampler().nearest)};
  }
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

/// An output with a long list takes several of the tile's rows, so that it is summed in blocks.
struct Tile {
  /// A row's pairs, and whether they are the first and the last of their output.
  struct Source {
    int32_t output;
    Range pairs;
    bool opens, closes;
  };

  std::array<Range, kTileRows> taps;
  std::array<Source, kTileRows> sources{};
  int num_rows = 0;
  int num_taps = 0;

  [[nodiscard]] std::span<const Range> rows() const { return std::span(taps).first(num_rows); }
};

/// The outputs in the order in which tiles take them.
template <class T, class P>
struct TileWalk {
  ConvGeometry<T, P> geometry;
  const int32_t* order;
  const T* rows;  ///< [M, `channels`]: what the pass reads or writes for each output.
  int64_t channels;

  /// Calls `visit(tile)` for the outputs at `slots` of the order, with the tile's taps placed.
  template <class Visit>
  void run(Range slots, Taps<T>& taps, Visit visit) const {
    constexpr int64_t kMaxPairs = int64_t{2} * kPairsPerBlock;
    const Sampler<T> sampler = geometry.sampler();
    Tile tile;
    const auto flush = [&] {
      allow_interruption();
      std::fill_n(&taps.point[tile.num_taps], kPairsAhead, 0);
      std::fill_n(&taps.cell[tile.num_taps], kPairsAhead, 0);
      place_taps(sampler, geometry.size, taps, tile.num_taps);
      visit(tile);
      tile.num_rows = tile.num_taps = 0;
    };
    for (int64_t at = slots.begin; at < slots.end; ++at) {
      look_ahead(at);
      const OutputRow<P> row = geometry.output(order[at]);
      int64_t begin = row.pairs.begin;
      do {
        const Range pairs{.begin = begin, .end = smaller(begin + kMaxPairs, row.pairs.end)};
        if (tile.num_rows == kTileRows || tile.num_taps + pairs.size() > Taps<T>::kCapacity)
          flush();
        const int first_tap = tile.num_taps;
        tile.num_taps = append_pairs(geometry, row, pairs, taps, first_tap);
        tile.taps[tile.num_rows] = {.begin = first_tap, .end = tile.num_taps};
        tile.sources[tile.num_rows++] = {.output = order[at],
                                         .pairs = pairs,
                                         .opens = begin == row.pairs.begin,
                                         .closes = pairs.end == row.pairs.end};
        begin = pairs.end;
      } while (begin < row.pairs.end);
    }
    flush();
  }

 private:
  /// In spatial order, the outputs' lists lie anywhere. Each first needs its splits.
  NF_INLINE void look_ahead(int64_t at) const {
    constexpr int64_t kListsAhead = 3;
    constexpr int64_t kSplitsAhead = 8;
    constexpr int64_t kEnough = 6 * kCacheLine;
    prefetch(rows + (order[at] * channels), channels * sizeof(T), kEnough);
    if (at + kSplitsAhead >= geometry.num_rows) return;
    const int64_t later = order[at + kSplitsAhead];
    __builtin_prefetch(geometry.splits + later);
    __builtin_prefetch(geometry.splits + later + 1);
    if (!geometry.sparse()) __builtin_prefetch(geometry.out_points + (3 * later));
    const Range pairs = geometry.pairs_of(order[at + kListsAhead]);
    const int64_t index_bytes = geometry.indices.wide ? 8 : 4;
    prefetch(static_cast<const char*>(geometry.indices.data) + (pairs.begin * index_bytes),
             pairs.size() * index_bytes, kEnough);
    if (geometry.neighbors_importance == nullptr) return;
    prefetch(geometry.neighbors_importance + pairs.begin, pairs.size() * sizeof(T), kEnough);
  }
};

/// How many threads may each have taps and `num_values` of their own. Large problems may take a
/// little memory for each pair, and so any number of threads.
template <class T>
int64_t affordable_workers(int64_t num_values, int64_t num_pairs) {
  return (kScratchBytes + (4 * num_pairs)) / ((num_values * sizeof(T)) + sizeof(Taps<T>));
}

inline int64_t rows_per_task(int64_t num_rows) {
  return clamped<int64_t>(num_rows / (int64_t{256} * kTileRows), 1, 16) * kTileRows;
}

/// Larger filters are mostly cells that an output does not touch.
inline bool fits_a_tile(const ConvArgs& args) {
  constexpr int64_t kMaxCells = 4096;
  return args.num_cells() <= kMaxCells;
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
