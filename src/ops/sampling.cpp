#include "nearfield/sampling.h"

#include <algorithm>
#include <vector>

#include "core/backend.h"
#include "nearfield/copy.h"
#include "ops/clouds.h"
#include "ops/outputs.h"
#include "ops/value_checks.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

/// An option with one number for all clouds, or one for each.
class PerCloud {
 public:
  PerCloud(const Checker& check, const char* name,
           const std::variant<int64_t, std::vector<int64_t>>& given, int64_t num_clouds)
      : shared_(given.index() == 0),
        values_(shared_ ? std::vector{std::get<0>(given)} : std::get<1>(given)) {
    if (!shared_ && std::ssize(values_) != num_clouds) {
      check.fail(name, " must be one number or one for each of ", num_clouds, " clouds, got ",
                 values_.size());
    }
    for (const int64_t value : values_) check.at_least(name, value, 0);
  }

  [[nodiscard]] bool is_shared() const { return shared_; }
  [[nodiscard]] int64_t of(int64_t cloud) const { return values_.at(shared_ ? 0 : cloud); }
  [[nodiscard]] int64_t largest() const { return values_.empty() ? 0 : std::ranges::max(values_); }

 private:
  bool shared_;
  std::vector<int64_t> values_;
};

/// Returns the size of the largest cloud. Waits if there are splits.
int64_t check_sizes(const Checker& check, const CloudsArgs& clouds, const PerCloud& m,
                    const PerCloud& start) {
  const Tensor host = clouds.splits ? copy_to_cpu(check.context(), *clouds.splits) : Tensor();
  const int64_t* splits = host.data<int64_t>();
  int64_t largest = 0;
  for (int64_t cloud = 0; cloud < clouds.num_clouds; ++cloud) {
    const int64_t size =
        clouds.splits ? splits[cloud + 1] - splits[cloud] : clouds.points.shape(-2);
    const auto points = [&] {
      return text("the ", size, " points", clouds.num_clouds > 1 ? text(" of cloud ", cloud) : "");
    };
    if (m.of(cloud) > size) check.fail("m must not exceed ", points(), ", got ", m.of(cloud));
    if (m.of(cloud) > 0 && start.of(cloud) >= size) {
      check.fail("start must name one of ", points(), ", got ", start.of(cloud));
    }
    largest = std::max(largest, size);
  }
  return largest;
}

Tensor upload_per_cloud(const Context& ctx, int64_t num_clouds, const PerCloud& m,
                        const PerCloud& start) {
  std::vector<int64_t> values;
  for (int64_t cloud = 0; cloud < num_clouds; ++cloud) {
    values.insert(values.end(), {m.of(cloud), start.of(cloud)});
  }
  return copy(ctx, TensorView(values.data(), {num_clouds, 2}, {}, int64, Device::cpu()));
}

/// Allocates the result if `out` is null.
Tensor sample(const Context& ctx, const TensorView& points, const TensorView* out,
              const FarthestPointOptions& options) {
  const Checker check("farthest_point_sample", ctx);
  const CloudsArgument point_set{"points", &points, "point_splits", &options.point_splits};
  BatchDims dims{.dense = points.ndim() == 3};
  Dim num_points{.name = "num_points"};
  point_set.check(check, dims, num_points);
  check.index_dtype("index_dtype", options.index_dtype);
  const int64_t num_clouds = dims.num_clouds();
  const PerCloud m(check, "m", options.m, num_clouds);
  const PerCloud start(check, "start", options.start, num_clouds);
  const bool batched = dims.dense || options.point_splits;
  const Shape shape = batched ? Shape{num_clouds, m.largest()} : Shape{m.largest()};
  if (out != nullptr) {
    OutputChecks(check, {{"points", &points}, {"point_splits", tensor_in(options.point_splits)}})
        .require("out", *out, shape, options.index_dtype);
  }

  return check.run([&] {
    ValueChecks values(check);
    SampleArgs args{.points = point_set.pack(ctx, options.check ? &values : nullptr),
                    .largest_cloud = *num_points,
                    .m = m.largest(),
                    .local_indices = dims.dense};
    values.finish();
    if (options.check || !options.point_splits) {
      args.largest_cloud = check_sizes(check, args.points, m, start);
    } else {
      screen_splits(ctx, args.points, false);
    }
    Tensor picks = output(ctx, out, shape, options.index_dtype);
    if (picks.size() == 0) return picks;
    args.start = start.of(0);
    if (!m.is_shared() || !start.is_shared()) {
      args.per_cloud = upload_per_cloud(ctx, num_clouds, m, start);
    }
    ops_for(ctx).farthest_point_sample(ctx, args, picks);
    if (!options.distinct) ops_for(ctx).repeat_first(ctx, args, picks);
    return picks;
  });
}

}  // namespace

Tensor farthest_point_sample(const Context& ctx, const TensorView& points,
                             const FarthestPointOptions& options) {
  return sample(ctx, points, nullptr, options);
}

void farthest_point_sample_into(const Context& ctx, const TensorView& points, const TensorView& out,
                                const FarthestPointOptions& options) {
  sample(ctx, points, &out, options);
}

namespace {

void describe_ops() {
  struct Call : FarthestPointOptions {
    TensorView points;
  };
  describe<Call>(
      "farthest_point_sample",
      {NF_ARG(points), NF_ARG(m, .kind = Kind::integer_or_list),
       NF_ARG(start, .kind = Kind::integers_or_array), NF_ARG(point_splits, .kind = Kind::splits),
       NF_ARG(index_dtype), NF_ARG(check), NF_ARG(distinct)},
      {"indices"}, [](const Context& ctx, const Call& call) {
        return results(farthest_point_sample(ctx, call.points, call));
      });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
