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

/// `for_each_slot` with a thread to each slot, so that neighbouring threads write side by side. In
/// a long list, a first pass narrows down the search for the row.
template <class Exec, class Visit>
void for_single_slots(Exec& exec, const char* name, const int64_t* starts, int64_t num_rows,
                      int64_t num_pairs, const Visit& visit) {
  constexpr int kStretchBits = 7;
  const int64_t num_marks = num_pairs < (1 << 18) ? 0 : (num_pairs >> kStretchBits) + 2;
  const auto memory = num_marks > 0 ? exec.template scratch<int64_t>(num_marks) : nullptr;
  int64_t* marks = memory.get();
  exec.for_each("mark_rows", num_marks, [=] NF_HD(int64_t mark) {
    marks[mark] = split_of(starts, num_rows, mark << kStretchBits);
  });
  exec.for_each(name, num_pairs, [=] NF_HD(int64_t at) {
    const int64_t first = marks != nullptr ? marks[at >> kStretchBits] : 0;
    const int64_t last = marks != nullptr ? marks[(at >> kStretchBits) + 1] : num_rows;
    visit(at, first + split_of(starts + first, last - first, at));
  });
}

/// Calls `visit(at, row)` for each of a list's slots. Past the last row's end, `row` is `num_rows`.
template <class Exec, class Visit>
void for_each_slot(Exec& exec, const char* name, const TensorView& splits, int64_t num_pairs,
                   const Visit& visit) {
  const int64_t* starts = splits.data<int64_t>();
  const int64_t num_rows = splits.size() - 1;
  if constexpr (Exec::kSerialItems < 16) {
    for_single_slots(exec, name, starts, num_rows, num_pairs, visit);
  } else {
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
