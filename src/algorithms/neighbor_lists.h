#pragma once

#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/portable.h"
#include "nearfield/context.h"

namespace nearfield {

template <class Exec>
void count_rows(const Context& ctx, const TensorView& splits, const TensorView& counts,
                const TensorView& overflow) {
  Exec exec(ctx);
  const int64_t* starts = splits.data<int64_t>();
  auto* lengths = counts.data<int64_t>();
  exec.for_each("count_rows", counts.size(), [=] NF_HD(int64_t row) {
    lengths[row] = split_range(starts, row, kLargest<int64_t>).size();
  });
  exec.zero(overflow.data(), overflow.nbytes());
}

template <class Exec>
void even_splits(const Context& ctx, int64_t k, const TensorView& splits) {
  auto* starts = splits.data<int64_t>();
  Exec(ctx).for_each("even_splits", splits.size(),
                     [=] NF_HD(int64_t row) { starts[row] = row * k; });
}

/// Calls `visit(at, row)` for each of a list's slots. Past the last row's end, `row` is `num_rows`.
template <class Exec, class Visit>
void for_each_slot(Exec& exec, const char* name, const TensorView& splits, int64_t num_pairs,
                   const Visit& visit) {
  const int64_t* starts = splits.data<int64_t>();
  const int64_t num_rows = splits.size() - 1;
  exec.for_each(
      name, ceil_div(num_pairs, Exec::kSerialItems),
      [=] NF_HD(int64_t block) {
        const int64_t begin = block * Exec::kSerialItems;
        int64_t row = split_of(starts, num_rows, begin);
        for (int64_t at = begin; at < smaller(begin + Exec::kSerialItems, num_pairs); ++at) {
          if (row < num_rows && starts[row + 1] <= at) ++row;
          if (row < num_rows && starts[row + 1] <= at) row = split_of(starts, num_rows, at);
          visit(at, row);
        }
      },
      Exec::kSerialItems);
}

template <class Exec>
void query_indices(const Context& ctx, const TensorView& splits, const TensorView& out) {
  Exec exec(ctx);
  const int64_t num_rows = splits.size() - 1;
  const IndexArray rows = IndexArray::of(out);
  for_each_slot(exec, "query_indices", splits, out.size(),
                [=] NF_HD(int64_t at, int64_t row) { rows.set(at, row < num_rows ? row : -1); });
}

}  // namespace nearfield
