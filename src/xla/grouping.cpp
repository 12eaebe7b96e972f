// Neighbour lists, and reading through them.

#include "ops/grouping_gradients.h"
#include "ops/prepare.h"
#include "xla/ops.h"

namespace nearfield::xla {

void run_make_neighbors(const Call& call) {
  const Neighbors list = make_neighbors(call.context(), call.array("indices"), call.array("splits"),
                                        {.check = call.flag("check")});
  call.deliver("counts", list.counts);
  call.deliver("overflow", list.overflow);
}

void run_query_indices(const Call& call) {
  query_indices_into(call.context(), call.neighbors(), call.result("rows"));
}

void run_transpose(const Call& call) {
  const auto [list, order] = transpose(call.context(), call.neighbors(),
                                       {.num_points = call.optional_integer("num_points")});
  call.deliver("indices", list.indices);
  call.deliver("splits", list.splits);
  call.deliver("counts", list.counts);
  call.deliver("overflow", list.overflow);
  call.deliver("order", order);
}

void run_gather(const Call& call) {
  gather_into(call.context(), call.array("features"), call.array("indices"), call.result("out"),
              {.fill = call.numbers("fill"), .check = call.flag("check")});
}

void run_interpolate(const Call& call) {
  interpolate_into(call.context(), call.array("features"), call.array("indices"),
                   call.array("weights"), call.result("out"), {.check = call.flag("check")});
}

void run_spread_rows(const Call& call) {
  call.deliver("out", detail::spread_rows(call.context(), call.array("values"),
                                          call.array("indices"), call.optional_array("weights"),
                                          call.result("out").shape(), /*check_range=*/false));
}

void run_dot_rows(const Call& call) {
  call.deliver("out", detail::dot_rows(call.context(), call.array("features"),
                                       call.array("indices"), call.array("values")));
}

void run_pair_vectors(const Call& call) {
  const Context& ctx = call.context();
  const Neighbors list = call.neighbors();
  const Tensor out(call.result("out"), nullptr);
  pair_vectors_into(
      ctx, call.array("points"), call.array("queries"), list,
      reshaped(ctx, out, {list.indices.size(), out.shape(-1)}),
      {.box = call.optional_array("box"), .query_splits = call.optional_array("query_splits")});
}

}  // namespace nearfield::xla
