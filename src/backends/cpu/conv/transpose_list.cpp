// A counting sort, which moves each pair once. Every part of the list counts for itself, so the
// pairs of a point keep their order however many parts there are.

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "algorithms/index_array.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"

namespace nearfield::cpu {
namespace {

struct ListedPairs {
  IndexArray indices;
  const int64_t* splits;
  int64_t num_rows, rows_per_cloud;
  int64_t num_points, points_per_cloud;

  /// Calls `visit(pair, point, row)`, with the row counted in its cloud. A pair that is not used
  /// has the point after the last, and the row -1.
  template <class Visit>
  void for_each(Range pairs, Visit visit) const {
    for (int64_t pair = pairs.begin, row = -1; pair < pairs.end;) {
      const bool is_next = row >= 0 && row + 2 <= num_rows && splits[row + 2] > pair;
      row = is_next ? row + 1 : split_of(splits, num_rows, pair);
      const bool is_row = row < num_rows;
      const int64_t end = is_row ? clamped(splits[row + 1], pair + 1, pairs.end) : pairs.end;
      const int64_t cloud = is_row && row >= rows_per_cloud ? row / rows_per_cloud : 0;
      for (; pair < end; ++pair) {
        const int64_t index = indices.get(pair);
        const bool used = is_row && index >= 0 && index < points_per_cloud;
        visit(pair, used ? (cloud * points_per_cloud) + index : num_points,
              used ? row - (cloud * rows_per_cloud) : -1);
      }
    }
  }
};

}  // namespace

void transpose_list(const Context& ctx, const TensorView& indices, const TensorView& splits,
                    int64_t num_clouds, const std::optional<Tensor>& cargo,
                    const TransposedList& out) {
  constexpr int64_t kLeastPairs = 1 << 14;
  constexpr int kPairsAhead = 16;
  Executor exec(ctx);
  const int64_t num_pairs = indices.size();
  const int64_t num_rows = splits.size() - 1;
  const int64_t num_points = out.splits.size() - 1;
  const ListedPairs list{.indices = IndexArray::of(indices),
                         .splits = splits.data<int64_t>(),
                         .num_rows = num_rows,
                         .rows_per_cloud = num_rows / num_clouds,
                         .num_points = num_points,
                         .points_per_cloud = num_points / num_clouds};
  // The counts take at most 16 bytes a pair, beyond those of one part.
  const int64_t stride = num_points + 1;
  const int64_t part_size =
      std::max({ceil_div(num_pairs, exec.num_threads()), stride / 4, kLeastPairs});
  const int64_t num_parts = ceil_div(num_pairs, part_size);
  const auto memory = exec.scratch<uint32_t>(num_parts * stride);
  uint32_t* places = memory.get();
  exec.for_blocks(num_pairs, part_size, [&](int64_t begin, int64_t end, int) {
    uint32_t* own = places + (begin / part_size * stride);
    std::fill_n(own, stride, 0);
    list.for_each({begin, end}, [own](int64_t, int64_t point, int64_t) { ++own[point]; });
  });

  auto* new_splits = out.splits.data<int64_t>();
  exec.for_each(
      "point_counts", stride,
      [&](int64_t point) {
        uint32_t count = 0;
        for (int64_t at = point; at < num_parts * stride; at += stride)
          places[at] = std::exchange(count, count + places[at]);
        new_splits[point] = count;
      },
      1 + num_parts);
  exec.prefix_sums(new_splits, new_splits, num_points);

  const IndexArray new_indices = IndexArray::of(out.indices);
  const IndexArray order = IndexArray::of(out.order);
  const auto* carried = data_or_null<float>(cargo);
  exec.for_blocks(num_pairs, part_size, [&](int64_t begin, int64_t end, int) {
    uint32_t* own = places + (begin / part_size * stride);
    for (int64_t point = 0; point < stride; ++point)
      own[point] += static_cast<uint32_t>(new_splits[point]);
    // A pair is written some steps after its place is known, which is fetched meanwhile.
    std::array<std::pair<uint32_t, int32_t>, kPairsAhead> waiting{};
    const auto write = [&](int64_t pair) {
      const auto [place, row] = waiting[pair % kPairsAhead];
      new_indices.set(place, row);
      order.set(place, carried != nullptr ? bits_as<int32_t>(carried[pair]) : pair);
    };
    list.for_each({begin, end}, [&](int64_t pair, int64_t point, int64_t row) {
      if (pair - kPairsAhead >= begin) write(pair - kPairsAhead);
      const uint32_t place = own[point]++;
      waiting[pair % kPairsAhead] = {place, static_cast<int32_t>(row)};
      for (const IndexArray& array : {new_indices, order})
        __builtin_prefetch(static_cast<char*>(array.data) + (size_t{place} * (array.wide ? 8 : 4)));
    });
    for (int64_t pair = larger(end - kPairsAhead, begin); pair < end; ++pair) write(pair);
  });
}

}  // namespace nearfield::cpu
