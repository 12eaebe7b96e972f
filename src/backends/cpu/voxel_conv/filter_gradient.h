#pragma once

// Each cell's pairs are cut into parts by their number alone, and the parts' sums are added in
// order. So the result does not depend on the threads.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "backends/cpu/executor.h"
#include "backends/cpu/voxel_conv/product.h"
#include "backends/cpu/voxel_conv/rows.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA::sparse {

/// The pairs whose rows are gathered at a time. A panel of them stays in the first-level cache.
inline constexpr int64_t kGatheredPairs = 96;

struct GradientPart {
  int cell;
  int64_t begin, end;
  int64_t place;  ///< Among the stored sums, or -1 for the only part of a cell.
};

/// By cell. The stored sums take at most 32 MB.
inline std::vector<GradientPart> cut_into_parts(const voxel::PairsView& lists, int64_t part_bytes) {
  constexpr int64_t kLeastPairs = 32 * kGatheredPairs;
  constexpr int64_t kMostParts = 4096;
  int64_t total = 0;
  for (int cell = 0; cell < lists.cells; ++cell) total += lists[cell].size;
  // A cell with several parts has fewer than twice as many as its pairs would fill.
  const auto filled = clamped<int64_t>((32 << 20) / (2 * part_bytes), 1, kMostParts);
  const int64_t length = larger(ceil_div(total, filled), kLeastPairs);
  std::vector<GradientPart> parts;
  int64_t stored = 0;
  for (int cell = 0; cell < lists.cells; ++cell) {
    const int64_t size = lists[cell].size;
    const auto count = larger<int64_t>(ceil_div(size, length), 1);
    for (int64_t part = 0; part < count; ++part) {
      parts.push_back(
          {cell, size * part / count, size * (part + 1) / count, count > 1 ? stored++ : -1});
    }
  }
  return parts;
}

template <class T>
struct GradientJob {
  using Sum = SumOf<T>;

  voxel::PairsView lists;
  const T *features, *gradients;
  void* out;
  bool keeps_sums;  ///< Whether `out` has their type, and not the features'.
  int64_t in_channels, out_channels;

  [[nodiscard]] int64_t rows() const { return in_channels + (in_channels % 2); }
  [[nodiscard]] int64_t columns() const { return whole_vectors<Sum>(out_channels); }
  [[nodiscard]] int64_t part_size() const { return rows() * columns(); }

  /// An odd number of cache lines, so that a column of gathered rows spreads over the cache's sets.
  static int64_t stride_for(int64_t channels) {
    constexpr int64_t kLine = kCacheLine / sizeof(Sum);
    return (ceil_div(channels, kLine) | 1) * kLine;
  }

  [[nodiscard]] int64_t gathered_size() const {
    return kGatheredPairs * (stride_for(in_channels) + stride_for(out_channels));
  }

  void sum(const GradientPart& part, Sum* sums, Sum* gathered) const {
    const voxel::CellPairs pairs = lists[part.cell];
    const int64_t in_stride = stride_for(in_channels);
    const int64_t out_stride = stride_for(out_channels);
    const Sum* left = gathered;
    Sum* right = gathered + (kGatheredPairs * in_stride);
    std::fill_n(sums, part_size(), 0);
    std::vector<Sum*> sum_rows(rows());
    for (int64_t row = 0; row < rows(); ++row) sum_rows[row] = sums + (row * columns());
    for (int64_t first = part.begin; first < part.end; first += kGatheredPairs) {
      const int64_t count = smaller(kGatheredPairs, part.end - first);
      for (int64_t i = 0; i < count; ++i) {
        widen_row(features + (pairs.input(first + i) * in_channels), in_channels,
                  gathered + (i * in_stride));
        widen_row(gradients + (pairs.output(first + i) * out_channels), out_channels,
                  right + (i * out_stride));
      }
      // The next rows arrive during the products, a few before each piece of them.
      constexpr int64_t kPieceRows = int64_t{2} * kBlockRows;
      const auto pieces = larger<int64_t>(rows() / kPieceRows, 1);
      const int64_t share =
          ceil_div(kGatheredPairs, pieces * ceil_div(columns(), kPanelWidth<Sum>));
      int64_t next = first + count;
      const int64_t last = smaller(next + kGatheredPairs, part.end);
      for (int64_t column = 0; column < columns(); column += kPanelWidth<Sum>) {
        for (int64_t piece = 0; piece < pieces; ++piece) {
          for (const int64_t end = smaller(next + share, last); next < end; ++next) {
            fetch(features + (pairs.input(next) * in_channels), in_channels);
            fetch(gradients + (pairs.output(next) * out_channels), out_channels);
          }
          const int64_t row = piece * kPieceRows;
          const Sum* piece_left = left + row;
          multiply<Sum, true>({.left = &piece_left,
                               .first_step = 0,
                               .left_stride = in_stride,
                               .right = right + column,
                               .right_stride = out_stride,
                               .sums = &sum_rows[row],
                               .first_column = column,
                               .steps = count},
                              piece + 1 < pieces ? kPieceRows : rows() - row,
                              (columns() - column) / kLanes<Sum>);
        }
      }
      InterruptionScope::poll();
    }
  }

  static NF_INLINE void fetch(const T* row, int64_t count) {
    for (int64_t at = 0; at < count; at += kCacheLine / sizeof(T))
      __builtin_prefetch(row + at, 0, 2);
  }

  void write(int cell, const Sum* sums) const {
    for (int64_t in = 0; in < in_channels; ++in) {
      const int64_t at = ((cell * in_channels) + in) * out_channels;
      keeps_sums ? narrow_row(sums + (in * columns()), out_channels, static_cast<Sum*>(out) + at)
                 : narrow_row(sums + (in * columns()), out_channels, static_cast<T*>(out) + at);
    }
  }
};

template <class T>
void filter_gradient(const Context& ctx, const VoxelFilterGradientArgs& args,
                     const TensorView& out) {
  using Sum = SumOf<T>;
  Executor exec(ctx);
  const GradientJob<T> job{.lists = voxel::PairsView::of(args, out.shape(0)),
                           .features = voxel::elements_of<T>(args.features),
                           .gradients = voxel::elements_of<T>(args.out_gradient),
                           .out = out.data(),
                           .keeps_sums = out.dtype() != args.features.dtype(),
                           .in_channels = out.shape(1),
                           .out_channels = out.shape(2)};
  const int64_t size = job.part_size();
  const std::vector<GradientPart> parts = cut_into_parts(job.lists, size * sizeof(Sum));
  const auto is_stored = [](const GradientPart& part) { return part.place >= 0; };
  const Scratch<Sum> stored = exec.scratch<Sum>(size * std::ranges::count_if(parts, is_stored));

  // Parts at the same place in their lists read about the same rows, so they run one after another.
  std::vector<GradientPart> queue = parts;
  std::ranges::sort(queue, {}, [&](const GradientPart& part) {
    return static_cast<double>(part.begin) / static_cast<double>(job.lists[part.cell].size + 1);
  });
  const Tasks tasks =
      exec.plan(std::ssize(queue), 1, 1 + (args.out_gradient.size() * out.shape(1) >> 16));
  const int64_t worker_size = size + job.gathered_size();
  const Scratch<Sum> memory = exec.scratch<Sum>(tasks.num_workers * worker_size);
  tasks.run([&](int64_t at, int64_t, int worker) {
    const GradientPart& part = queue[at];
    Sum* own = memory.get() + (worker * worker_size);
    job.sum(part, is_stored(part) ? stored.get() + (part.place * size) : own, own + size);
    if (!is_stored(part)) job.write(part.cell, own);
  });

  exec.plan(std::ssize(parts), 1, tasks.num_workers).run([&](int64_t first, int64_t, int) {
    if (!is_stored(parts[first]) || parts[first].begin > 0) return;
    Sum* total = stored.get() + (parts[first].place * size);
    for (size_t at = first + 1; at < parts.size() && parts[at].cell == parts[first].cell; ++at) {
      const Sum* terms = stored.get() + (parts[at].place * size);
      for (int64_t i = 0; i < size; i += kLanes<Sum>)
        store(total + i, load(total + i) + load(terms + i));
    }
    job.write(parts[first].cell, total);
  });
}

}  // namespace nearfield::cpu::NF_ISA::sparse
NF_END_ISA
