#include "nearfield/segments.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>

#include "core/backend.h"
#include "ops/clouds.h"
#include "ops/outputs.h"
#include "ops/prepare.h"
#include "ops/ragged.h"
#include "ops/value_checks.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

/// The splits or ids of a call. The constructor checks all that needs no look at their values.
class Grouping {
 public:
  Grouping(const Checker& check, const Segments& segments, Dim& num_rows)
      : check_(&check), given_(segments), num_segments_(segments.num_segments) {
    if (segments.splits) {
      if (segments.ids) check.fail("splits and ids must not both be given");
      source_ = *segments.splits;
      Dim length{.name = "num_segments + 1"};
      check.shape("splits", source_, {length});
      check.at_least("the length of splits", *length, 1);
      if (num_segments_.value_or(*length - 1) != *length - 1) {
        check.fail("splits must have length ", num_segments_.value_or(0) + 1, ", got ", *length);
      }
      num_segments_ = *length - 1;
    } else {
      if (!segments.ids) check.fail("splits or ids must be given");
      source_ = *segments.ids;
      check.shape("ids", source_, {num_rows});
    }
    check.index_dtype(name(), source_.dtype());
    check.at_least("num_segments", num_segments_.value_or(0), 0);
    check_limit("segments", num_segments_.value_or(0));
    check_limit("rows", *num_rows);
    num_rows_ = num_rows.length;
  }

  [[nodiscard]] bool has_splits() const { return given_.splits.has_value(); }

  /// Checks the values, and learns the counts that were not given.
  void inspect() {
    const Context& ctx = check_->context();
    indices_ = prepare(ctx, source_, has_splits() ? int64 : source_.dtype());
    std::optional<int64_t>& count = has_splits() ? num_rows_ : num_segments_;
    const int64_t beyond = has_splits() ? 0 : 1;
    if (indices_.size() == 0 || (count && !given_.check)) {
      count = count.value_or(0);
      return;
    }
    const IndexRule rule{.highest = count.value_or(kMaxPoints) - beyond,
                         .never_falls = has_splits() || given_.is_sorted,
                         .wants_largest = !count};
    const IndexSurvey found = ops_for(ctx).segments.survey(ctx, indices_, rule);
    if (given_.check && found.first_bad < indices_.size()) report(found.first_bad, rule.highest);
    count = count.value_or(std::max<int64_t>(found.largest + beyond, 0));
  }

  // After `inspect`.

  [[nodiscard]] int64_t num_segments() const { return num_segments_.value_or(0); }
  [[nodiscard]] int64_t num_rows() const { return num_rows_.value_or(0); }
  [[nodiscard]] const Tensor& indices() const { return indices_; }

  [[nodiscard]] SegmentSlots slots() const {
    if (has_splits()) {
      return {.splits = {indices_.owner(), indices_.data<int64_t>()},
              .rows = nullptr,
              .num_segments = num_segments(),
              .num_rows = num_rows()};
    }
    const Context& ctx = check_->context();
    return ops_for(ctx).segments.arrange(ctx, indices_, num_segments(), given_.is_sorted);
  }

 private:
  [[nodiscard]] const char* name() const { return has_splits() ? "splits" : "ids"; }

  void check_limit(const char* what, int64_t count) const {
    if (count > kMaxPoints)
      check_->fail("there must be at most ", kMaxPoints, " ", what, ", got ", count);
  }

  [[noreturn]] void report(int64_t position, int64_t highest) const {
    const std::string element = element_text(check_->context(), indices_, position);
    const std::string got = text(", got ", element, " at position ", position);
    if (has_splits()) check_->fail("splits must rise within 0 to ", highest, got);
    if (const int64_t id = std::stoll(element); id >= 0 && id <= highest) {
      check_->fail("ids must be sorted", got);
    }
    check_->fail<IndexError>("ids must be from 0 to ", highest, got);
  }

  const Checker* check_;
  Segments given_;
  TensorView source_;
  Tensor indices_;
  std::optional<int64_t> num_segments_, num_rows_;
};

/// Returns the length of its first axis.
Dim check_values(const Checker& check, const TensorView& values, const char* length) {
  check.device("values", values);
  if (values.ndim() == 0) check.fail("values must have shape (", length, ", ...), got ()");
  return {.name = length, .length = values.shape(0), .source = "values"};
}

void check_alike(const Checker& check, const char* name, const TensorView& tensor,
                 const TensorView& values) {
  check.device(name, tensor);
  if (tensor.shape() != values.shape()) {
    check.fail(name, " must have the shape of values, ", values.shape(), ", got ", tensor.shape());
  }
}

Shape with_rows(int64_t count, const TensorView& like) {
  Shape shape = like.shape();
  shape.front() = count;
  return shape;
}

Tensor as_matrix(const Context& ctx, const TensorView& array) {
  const auto channels =
      std::reduce(array.shape().begin() + 1, array.shape().end(), int64_t{1}, std::multiplies());
  return reshaped(ctx, {array, nullptr}, {array.shape(0), channels});
}

Tensor softmax(const Checker& check, const TensorView* out_gradient, const TensorView& values,
               const Segments& segments, bool log) {
  const Context& ctx = check.context();
  Dim num_rows = check_values(check, values, "num_rows");
  check.floating("values", values);
  if (out_gradient != nullptr) {
    check_alike(check, "out_gradient", *out_gradient, values);
    check.same_dtype("out_gradient", *out_gradient, "values", values);
  }
  Grouping grouping(check, segments, num_rows);
  return check.run([&] {
    grouping.inspect();
    Tensor out = ctx.empty(values.shape(), values.dtype());
    if (out.size() == 0) return out;
    const Tensor gradient = out_gradient != nullptr ? as_matrix(ctx, *out_gradient) : Tensor();
    ops_for(ctx).segments.softmax(ctx, grouping.slots(), as_matrix(ctx, values),
                                  out_gradient != nullptr ? &gradient : nullptr, log, out);
    return out;
  });
}

}  // namespace

Reduced segment_reduce(const Context& ctx, const TensorView& values, const Segments& segments,
                       const SegmentReduceOptions& options) {
  using enum SegmentReduction;
  const Checker check("segment_reduce", ctx);
  Dim num_rows = check_values(check, values, "num_rows");
  check_reducible(check, "values", values);
  if (options.reduce == logsumexp) check.floating("values", values);
  if ((options.return_positions || options.skip_nan) && options.reduce != min &&
      options.reduce != max) {
    check.fail(options.skip_nan ? "skip_nan" : "return_positions", " needs a minimum or a maximum");
  }
  Grouping grouping(check, segments, num_rows);
  return check.run([&] {
    grouping.inspect();
    const Shape shape = with_rows(grouping.num_segments(), values);
    Reduced out{.values = ctx.empty(shape, values.dtype()), .positions = {}, .counts = {}};
    if (options.return_positions) out.positions = ctx.empty(shape, int64);
    if (options.return_counts) out.counts = ctx.empty({shape.front()}, int64);
    if (shape.front() == 0) return out;
    const SegmentOps& ops = ops_for(ctx).segments;
    const SegmentSlots slots = grouping.slots();
    if (out.values.size() > 0) ops.reduce(ctx, slots, as_matrix(ctx, values), options, out);
    if (out.counts) ops.count(ctx, slots, *out.counts);
    return out;
  });
}

Tensor segment_softmax(const Context& ctx, const TensorView& values, const Segments& segments,
                       bool log) {
  return softmax(Checker("segment_softmax", ctx), nullptr, values, segments, log);
}

Tensor segment_softmax_backward(const Context& ctx, const TensorView& out_gradient,
                                const TensorView& values, const Segments& segments, bool log) {
  return softmax(Checker("segment_softmax_backward", ctx), &out_gradient, values, segments, log);
}

Tensor segment_expand(const Context& ctx, const TensorView& values, const Segments& segments,
                      const SegmentExpandOptions& options) {
  const Checker check("segment_expand", ctx);
  const Dim count = check_values(check, values, "num_segments");
  check_reducible(check, "values", values);
  if (segments.num_segments.value_or(*count) != *count) {
    check.fail("values must have ", segments.num_segments.value_or(0), " rows, got ", *count);
  }
  if (options.positions) {
    check_alike(check, "positions", *options.positions, values);
    check.index_dtype("positions", options.positions->dtype());
  }
  check.at_least("num_rows", options.num_rows.value_or(0), 0);
  Dim num_rows{.name = "num_rows", .length = options.num_rows, .source = "num_rows"};
  Segments counted = segments;
  counted.num_segments = *count;
  Grouping grouping(check, counted, num_rows);
  return check.run([&] {
    grouping.inspect();
    Tensor out = ctx.empty(with_rows(grouping.num_rows(), values), values.dtype());
    if (out.size() == 0) return out;
    ops_for(ctx).segments.expand(ctx, as_matrix(ctx, values), grouping.indices(),
                                 grouping.has_splits(), prepare(ctx, options.positions, int64),
                                 as_matrix(ctx, out));
    return out;
  });
}

Tensor segment_ranks(const Context& ctx, const Segments& segments) {
  const Checker check("segment_ranks", ctx);
  if (!segments.ids) check.fail("ids must be given");
  Dim num_rows{.name = "num_rows"};
  Grouping grouping(check, segments, num_rows);
  return check.run([&] {
    grouping.inspect();
    Tensor out = ctx.empty({*num_rows}, int64);
    if (out.size() > 0) ops_for(ctx).segments.rank(ctx, grouping.slots(), out);
    return out;
  });
}

namespace {

template <class Call>
registry::Members<Call> segment_members() {
  return {NF_ARG(splits, .kind = Kind::splits), NF_ARG(ids), NF_ARG(num_segments),
          NF_ARG(is_sorted), NF_ARG(check)};
}

void describe_ops() {
  using enum SegmentReduction;
  using registry::join;
  struct Reduce : Segments, SegmentReduceOptions {
    TensorView values;
  };
  describe<Reduce>(
      "segment_reduce",
      join<Reduce>({{NF_ARG(values), NF_ARG(reduce, .choices = {{"sum", sum},
                                                                {"mean", mean},
                                                                {"prod", prod},
                                                                {"min", min},
                                                                {"max", max},
                                                                {"logsumexp", logsumexp}})},
                    segment_members<Reduce>(),
                    {NF_ARG(skip_nan), NF_ARG(return_positions), NF_ARG(return_counts)}}),
      {"out", "positions?", "counts?"}, [](const Context& ctx, const Reduce& call) {
        auto [out, positions, counts] = segment_reduce(ctx, call.values, call, call);
        return results(std::move(out), std::move(positions), std::move(counts));
      });

  struct Softmax : Segments {
    TensorView values, out_gradient;
    bool log;
  };
  const auto softmax_members =
      join<Softmax>({{NF_ARG(values)}, segment_members<Softmax>(), {NF_ARG(log)}});
  describe<Softmax>("segment_softmax", softmax_members, {"out"},
                    [](const Context& ctx, const Softmax& call) {
                      return results(segment_softmax(ctx, call.values, call, call.log));
                    });
  describe<Softmax>("segment_softmax_backward",
                    join<Softmax>({{NF_ARG(out_gradient)}, softmax_members}), {"out"},
                    [](const Context& ctx, const Softmax& call) {
                      return results(segment_softmax_backward(ctx, call.out_gradient, call.values,
                                                              call, call.log));
                    });

  struct Expand : Segments, SegmentExpandOptions {
    TensorView values;
  };
  describe<Expand>(
      "segment_expand",
      join<Expand>(
          {{NF_ARG(values)}, segment_members<Expand>(), {NF_ARG(num_rows), NF_ARG(positions)}}),
      {"out"}, [](const Context& ctx, const Expand& call) {
        return results(segment_expand(ctx, call.values, call, call));
      });

  describe<Segments>("segment_ranks",
                     {NF_ARG(ids, .presence = Presence::required), NF_ARG(num_segments),
                      NF_ARG(is_sorted), NF_ARG(check)},
                     {"out"}, [](const Context& ctx, const Segments& call) {
                       return results(segment_ranks(ctx, call));
                     });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
