#pragma once

#include <cstdint>

#include "algorithms/conv/chain_rule.h"
#include "algorithms/conv/filter_gradient.h"
#include "algorithms/conv/pair_responses.h"
#include "algorithms/conv/transpose_list.h"
#include "algorithms/inspect.h"
#include "core/conv_passes.h"

namespace nearfield {

template <class Exec>
int64_t portable_find_bad_cell(const Context& ctx, const ConvArgs& args) {
  Exec exec(ctx);
  const IndexArray indices = IndexArray::of(args.indices);
  const IndexArray cells = IndexArray::of(args.kernel_index.value_or(Tensor()));
  const int64_t num_cells = args.num_cells();
  return find_first(exec, "find_bad_cell", args.indices.size(), [=] NF_HD(int64_t pair) {
    const int64_t cell = cells.get(pair);
    return (cell < 0 || cell >= num_cells) && indices.get(pair) >= 0;
  });
}

template <class Exec>
void portable_zero(const Context& ctx, const TensorView& out) {
  if (out.size() > 0) Exec(ctx).zero(out.data(), out.nbytes());
}

template <class T, class P, class Exec>
void divide_importance(Exec& exec, const ConvGeometry<T, P>& geometry, const TensorView& out) {
  T* quotients = out.data<T>();
  exec.for_each(
      "normalized_importance", geometry.num_rows,
      [=] NF_HD(int64_t i) {
        const OutputRow<P> row = geometry.output(i);
        const T total = geometry.total_weight(row);
        quotients[i] = static_cast<T>(row.importance) / (total == 0 ? 1 : total);
      },
      200);
}

template <class Exec>
void portable_normalized_importance(const Context& ctx, const ConvArgs& args,
                                    const TensorView& out) {
  Exec exec(ctx);
  with_geometry(args, [&](const auto& geometry) { divide_importance(exec, geometry, out); });
}

template <class Exec>
ConvPasses portable_conv_passes() {
  return {.transpose_list = portable_transpose_list<Exec>,
          .find_bad_cell = portable_find_bad_cell<Exec>,
          .zero = portable_zero<Exec>,
          .normalized_importance = portable_normalized_importance<Exec>,
          .filter_gradient = portable_filter_gradient<Exec>,
          .pair_responses = portable_pair_responses<Exec>,
          .chain_rule = portable_chain_rule<Exec>,
          .sum_by_point = portable_sum_by_point<Exec>};
}

}  // namespace nearfield
