#include "device_test.h"

namespace nearfield::test {
namespace {

using ContinuousConv = DeviceTest;
NF_ON_EVERY_DEVICE(ContinuousConv);

TEST_P(ContinuousConv, OnesSumToTheNumberOfNeighbours) {
  constexpr int64_t kSize = 30;
  const Tensor points = put(uniform(3 * kSize, 2), {kSize, 3});
  const Neighbors all = radius_search(context(), points, {.radius = 2.0});

  const Tensor out = continuous_conv(context(), put(std::vector<float>(2 * kSize, 1), {kSize, 2}),
                                     put(std::vector<float>(270, 1), {3, 3, 3, 2, 5}), points,
                                     points, all, {.extent = 4.0});

  EXPECT_EQ(out.shape(), (Shape{kSize, 5}));
  for (const float value : get<float>(out)) EXPECT_NEAR(value, 60, 60e-5);
}

TEST_P(ContinuousConv, TheLastFilterAxisOfSpaceIsX) {
  const Neighbors one_pair =
      make_neighbors(context(), put<int32_t>({0}, {1}, int32), put<int64_t>({0, 1}, {2}, int64));

  // A quarter of the extent along x is three quarters of the way between two cells.
  const Tensor out = continuous_conv(
      context(), put<float>({2}, {1, 1}), put<float>({10, 20}, {1, 1, 2, 1, 1}),
      put<float>({1, 0, 0}, {1, 3}), put<float>({0, 0, 0}, {1, 3}), one_pair,
      {.extent = 4.0, .coordinate_mapping = CoordinateMapping::identity, .window = Window::poly6});

  EXPECT_NEAR(get<float>(out).at(0), 2 * 17.5 * 0.75 * 0.75 * 0.75, 1e-4);
}

}  // namespace
}  // namespace nearfield::test
