#include "device_test.h"

namespace nearfield::test {
namespace {

using Longs = std::vector<int64_t>;
using Floats = std::vector<float>;

class Select : public DeviceTest {
 protected:
  static Tensor on_line(const Floats& values) { return put(values, {std::ssize(values), 1}); }
};
NF_ON_EVERY_DEVICE(Select);

TEST_P(Select, KnnEqualsACappedRadiusSearch) {
  constexpr int64_t kSize = 1500;
  const Tensor points = put(uniform(3 * kSize, 2), {kSize, 3});
  for (const int64_t k : {1, 20, 100}) {
    const Neighbors nearest = to_neighbors(context(), knn(context(), points, {.k = k}));
    const Neighbors capped = radius_search(
        context(), points, {.radius = 0.6, .max_neighbors = k, .sort = Sort::distance});
    EXPECT_EQ(get<int64_t>(nearest.indices), get<int64_t>(capped.indices));
    EXPECT_EQ(get<int64_t>(nearest.splits), get<int64_t>(capped.splits));
  }
}

TEST_P(Select, WritesToTheCallersBuffers) {
  const Context ctx = context();
  const Tensor points = on_line({0, 4, 9, 1});
  const Tensor query = on_line({3});
  const Tensor indices = ctx.empty({1, 3}, int64);
  const Tensor distances = ctx.empty({1, 3}, float32);
  const Tensor counts = ctx.empty({1}, int64);

  knn_into(ctx, points, query, {.indices = indices, .distances = distances}, {.k = 3});
  EXPECT_EQ(get<int64_t>(indices), (Longs{1, 3, 0}));
  EXPECT_EQ(get<float>(distances), (Floats{1, 2, 3}));
  EXPECT_THROW(knn_into(ctx, points, query, {.indices = indices}, {.k = 3}), ValueError);

  const Tensor sum = ctx.empty({1, 1}, float32);
  interpolate_into(ctx, points, indices, distances, sum);
  EXPECT_EQ(get<float>(sum), (Floats{6}));

  ball_query_into(ctx, points, query, indices, counts,
                  {.radius = 3.0, .nsample = 3, .pad = Pad::minus_one});
  EXPECT_EQ(get<int64_t>(indices), (Longs{1, 3, -1}));
  EXPECT_EQ(get<int64_t>(counts), (Longs{2}));

  const Tensor rows = ctx.empty({1, 3, 1}, float32);
  gather_into(ctx, points, indices, rows);
  EXPECT_EQ(get<float>(rows), (Floats{4, 1, 0}));

  const Tensor picks = ctx.empty({3}, int64);
  farthest_point_sample_into(ctx, points, picks, {.m = 3, .start = 1});
  EXPECT_EQ(get<int64_t>(picks), (Longs{1, 2, 0}));
  EXPECT_THROW(farthest_point_sample_into(ctx, points, picks, {.m = 2}), ValueError);
}

TEST_P(Select, AnIndexOutlivesItsPoints) {
  const SpatialIndex index(context(), on_line({0, 4, 9, 1}));
  const Tensor query = on_line({8});
  EXPECT_EQ(get<int64_t>(index.knn(context(), query, {.k = 2}).indices), (Longs{2, 1}));
  EXPECT_EQ(get<int64_t>(index.radius_search(context(), query, {.radius = 1.0}).indices),
            (Longs{2}));
}

TEST_P(Select, VectorsCrossAPeriodicBox) {
  const Tensor points = on_line({1, 9});
  const Tensor box = put<float>({10}, {1});
  const Neighbors found =
      radius_search(context(), points, {.radius = 3.0, .exclude_self = true, .box = box});
  EXPECT_EQ(get<int32_t>(found.shifts.value_or(Tensor())), (std::vector<int32_t>{-1, 1}));
  EXPECT_THROW(transpose(context(), found), ValueError);
  const Tensor vectors = context().empty({2, 1}, float32);
  pair_vectors_into(context(), points, points, found, vectors, {.box = box});
  EXPECT_EQ(get<float>(vectors), (Floats{-2, 2}));
}

TEST_P(Select, LargeCloudsAgreeWithTheirOwnSearch) {
  constexpr int64_t kSize = 20'000;
  const Tensor points = put(uniform(3 * kSize, 3), {kSize, 3});
  const Tensor centers =
      gather(context(), points, farthest_point_sample(context(), points, {.m = 2000}));
  const BallQueryResult balls =
      ball_query(context(), points, centers, {.radius = 0.03, .nsample = 32});
  EXPECT_EQ(get<int64_t>(balls.counts),
            get<int64_t>(radius_search(context(), points, centers, {.radius = 0.03}).counts));
}

}  // namespace
}  // namespace nearfield::test
