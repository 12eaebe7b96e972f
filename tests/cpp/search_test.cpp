#include "device_test.h"

namespace nearfield::test {
namespace {

using RadiusSearch = DeviceTest;
NF_ON_EVERY_DEVICE(RadiusSearch);

TEST_P(RadiusSearch, EqualsBruteForce) {
  constexpr int64_t kSize = 700;
  constexpr float kRadius = 0.15F;
  const std::vector<float> points = uniform(3 * kSize, 1);
  std::vector<int32_t> indices;
  std::vector<float> distances;
  std::vector<int64_t> splits{0};
  for (int64_t query = 0; query < kSize; ++query) {
    for (int64_t point = 0; point < kSize; ++point) {
      float squared = 0;
      for (int64_t axis = 0; axis < 3; ++axis) {
        const float difference = points[(3 * point) + axis] - points[(3 * query) + axis];
        squared += difference * difference;
      }
      if (squared > kRadius * kRadius) continue;
      indices.push_back(static_cast<int32_t>(point));
      distances.push_back(squared);
    }
    splits.push_back(std::ssize(indices));
  }

  const Neighbors found = radius_search(
      context(), put(points, {kSize, 3}),
      {.radius = kRadius, .sort = Sort::index, .index_dtype = int32, .squared = true});

  EXPECT_EQ(get<int32_t>(found.indices), indices);
  EXPECT_EQ(get<int64_t>(found.splits), splits);
  EXPECT_EQ(get<float>(found.distances.value_or(Tensor())), distances);
}

TEST_P(RadiusSearch, ReadsTheCallersStridedMemory) {
  const Tensor records = put<float>({0, 9, 1, 9, 5, 9}, {3, 2});
  const TensorView backwards(records.data<float>() + 4, {3, 1}, {-2, 1}, float32, records.device());

  const Neighbors found = radius_search(context(), backwards, put<float>({0}, {1, 1}),
                                        {.radius = 2.0, .sort = Sort::distance, .capacity = 3});

  EXPECT_EQ(get<int64_t>(found.indices), (std::vector<int64_t>{2, 1, -1}));
  EXPECT_EQ(get<int64_t>(query_indices(context(), found)), (std::vector<int64_t>{0, 0, -1}));
}

TEST_P(RadiusSearch, AListInABoxCanBeNarrowed) {
  const Tensor points = put<float>({0.125, 0.5, 0.875}, {3, 1});
  const Tensor box = put<float>({1}, {1});
  const Neighbors wide =
      radius_search(context(), points, {.radius = 0.4, .sort = Sort::index, .box = box});
  PairsWithinOptions options;
  options.box = box;
  options.radius = 0.25;

  const Neighbors found = pairs_within(context(), points, points, wide, options);

  EXPECT_EQ(get<int64_t>(wide.counts), (std::vector<int64_t>{3, 3, 3}));
  EXPECT_EQ(get<int64_t>(found.indices), (std::vector<int64_t>{0, 2, 1, 0, 2}));
  EXPECT_EQ(get<int32_t>(found.shifts.value_or(Tensor())), (std::vector<int32_t>{0, -1, 0, 1, 0}));
}

TEST_P(RadiusSearch, NamesWhatIsWrong) {
  const Tensor points = put(uniform(6, 1), {2, 3});
  EXPECT_THROW(radius_search(context(), points, {}), ValueError);
  EXPECT_THROW(radius_search(context(), points, {.radius = 1.0, .index_dtype = int8}), TypeError);
  try {
    radius_search(context(), points, put(uniform(6, 1), {3, 2}), {.radius = 1.0});
    FAIL();
  } catch (const ValueError& error) {
    EXPECT_STREQ(error.what(),
                 "radius_search: queries must have shape (num_queries, dim=3) to match points, "
                 "got (3, 2)");
  }
}

}  // namespace
}  // namespace nearfield::test
