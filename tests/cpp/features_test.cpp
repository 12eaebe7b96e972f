#include <cmath>

#include "device_test.h"

namespace nearfield::test {
namespace {

class GeometricFeatures : public DeviceTest {
 protected:
  /// The corners of a box of 6 x 4 x 2, whose variances are 9, 4 and 1.
  static Tensor corners() {
    std::vector<float> points;
    for (const float x : {97.0F, 103.0F}) {
      for (const float y : {-2.0F, 2.0F}) {
        for (const float z : {4.0F, 6.0F}) points.insert(points.end(), {x, y, z});
      }
    }
    return put(points, {8, 3});
  }

  static void expect_rows(const TensorView& found, const std::vector<float>& row) {
    const std::vector<float> values = get<float>(found);
    ASSERT_EQ(values.size(), 8 * row.size());
    for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(values[i], row[i % row.size()], 1e-5);
  }
};
NF_ON_EVERY_DEVICE(GeometricFeatures);

TEST_P(GeometricFeatures, DescribesABox) {
  for (const FeatureOptions& options : {FeatureOptions{.radius = 8.0}, FeatureOptions{.k = 20}}) {
    const Features found = geometric_features(context(), corners(), options);

    EXPECT_EQ(found.size(), 10U);
    expect_rows(found.at(Feature::linearity), {5.0F / 9});
    expect_rows(found.at(Feature::planarity), {3.0F / 9});
    expect_rows(found.at(Feature::surface_variation), {1.0F / 14});
    expect_rows(found.at(Feature::omnivariance), {std::cbrt(36.0F)});
    expect_rows(found.at(Feature::normal), {0, 0, 1});
    EXPECT_EQ(get<int32_t>(found.at(Feature::neighbors)), std::vector<int32_t>(8, 8));
  }
}

TEST_P(GeometricFeatures, WritesToTheCallersBuffers) {
  const Tensor values = context().empty({8, 3}, float32);
  const Tensor normals = context().empty({8, 3}, float32);
  const FeatureOptions options{.k = 8, .viewpoint = std::array<double, 3>{100, 0, -50}};

  geometric_features_into(context(), corners(),
                          {{Feature::eigenvalues, values}, {Feature::normal, normals}}, options);

  expect_rows(values, {9, 4, 1});
  expect_rows(normals, {0, 0, -1});
  EXPECT_THROW(geometric_features_into(context(), corners(), {{Feature::reach, values}}, options),
               ValueError);
}

TEST_P(GeometricFeatures, StoresNoPairsWithinARadius) {
  constexpr int64_t kSize = 5000;
  const Tensor points = put(uniform(3 * kSize, 1), {kSize, 3});
  int64_t allocated = 0;
  const Context counting = context().with_allocator([&](const Shape& shape, DType dtype) {
    const Tensor memory = context().empty(shape, dtype);
    allocated += memory.nbytes();
    return std::shared_ptr<void>(memory.data(), [memory](void*) {});
  });

  geometric_features(counting, points, {.radius = 1e-3, .features = {Feature::neighbors}});
  const int64_t without_pairs = std::exchange(allocated, 0);

  const Features found =
      geometric_features(counting, points, {.radius = 2.0, .features = {Feature::neighbors}});

  EXPECT_EQ(get<int32_t>(found.at(Feature::neighbors)), std::vector<int32_t>(kSize, kSize));
  EXPECT_EQ(allocated, without_pairs);
}

}  // namespace
}  // namespace nearfield::test
