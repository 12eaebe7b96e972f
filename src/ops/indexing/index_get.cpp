#include <algorithm>
#include <utility>

#include "core/backend.h"
#include "core/checker.h"
#include "nearfield/indexing.h"
#include "ops/indexing/operands.h"
#include "ops/indexing/selection.h"
#include "ops/outputs.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

Tensor get(const Checker& check, const Selection& selection, bool check_range) {
  const Context& ctx = check.context();
  Tensor out = ctx.empty(selection.base.shape(), selection.base.dtype());
  check_range &= !selection.distinct;
  const bool in_range = out.size() > 0 && ops_for(ctx).get_rows(ctx, selection, out, check_range);
  if (check_range && !in_range) check_entries(check, selection);
  return out;
}

}  // namespace

Tensor index_get(const Context& ctx, const TensorView& x, const Index& index,
                 const IndexGetOptions& options) {
  const Checker check("index_get", ctx);
  return check.run([&] { return get(check, select(check, x, index), options.check); });
}

void index_get_into(const Context& ctx, const TensorView& x, const Index& index,
                    const TensorView& out, const IndexGetOptions& options) {
  const Checker check("index_get", ctx);
  check.run([&] {
    const Selection selection = select(check, x, index);
    OutputChecks(check, {}).require("out", out, selection.base.shape(), x.dtype());
    // The kernel's own check would come too late to leave `out` untouched.
    if (options.check) check_entries(check, selection);
    if (out.size() == 0) return;
    const auto meets_out = [&](const IndexColumn& c) { return may_overlap(c.entries, out); };
    if (may_overlap(x, out) || std::ranges::any_of(selection.columns, meets_out)) {
      ops_for(ctx).convert(ctx, get(check, selection, false), out);
    } else {
      ops_for(ctx).get_rows(ctx, selection, out, false);
    }
  });
}

Tensor index_view(const Tensor& x, const Index& index) {
  const Context ctx(x.device());
  const Checker check("index_view", ctx);
  for (const IndexItem& item : index) {
    if (!std::holds_alternative<TensorView>(item)) continue;
    check.fail<IndexError>("index must hold no tensor, since only index_get can follow one");
  }
  return {select(check, x, index).base, x.owner()};
}

namespace {

void describe_ops() {
  struct Call : IndexGetOptions {
    TensorView x;
    Index index;
  };
  describe<Call>("index_get", {NF_ARG(x), NF_ARG(index), NF_ARG(check)}, {"out"},
                 [](const Context& ctx, const Call& call) {
                   return results(index_get(ctx, call.x, call.index, call));
                 });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
