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

TEST_P(ContinuousConv, TheTransposeLooksFromTheInput) {
  const Neighbors one_pair =
      make_neighbors(context(), put<int32_t>({0}, {1}, int32), put<int64_t>({0, 1}, {2}, int64));
  const Tensor out = context().empty({1, 1}, float32);
  const Tensor importance = put<float>({3}, {1});

  continuous_conv_transpose_into(
      context(), put<float>({2}, {1, 1}), put<float>({10, 20}, {1, 1, 2, 1, 1}),
      put<float>({1, 0, 0}, {1, 3}), put<float>({0, 0, 0}, {1, 3}), one_pair, out,
      {.extent = 4.0,
       .coordinate_mapping = CoordinateMapping::identity,
       .out_importance = importance});

  EXPECT_EQ(get<float>(out).at(0), 3 * 2 * 12.5);
}

TEST_P(ContinuousConv, GradientsOfOnePair) {
  const Neighbors one_pair =
      make_neighbors(context(), put<int32_t>({0}, {1}, int32), put<int64_t>({0, 1}, {2}, int64));
  const Tensor buffer = context().empty({1, 3}, float32);
  const auto backward = [&](const WantedConvGradients& wanted) {
    return continuous_conv_backward(context(), put<float>({1}, {1, 1}), put<float>({2}, {1, 1}),
                                    put<float>({10, 20}, {1, 1, 2, 1, 1}),
                                    put<float>({1, 0, 0}, {1, 3}), put<float>({0, 0, 0}, {1, 3}),
                                    one_pair, wanted,
                                    {.extent = 4.0,
                                     .coordinate_mapping = CoordinateMapping::identity,
                                     .window = Window::poly6});
  };

  const ConvGradients found = backward({.features = true, .filters = true, .points = buffer});

  // The result is 2 * (15 + 2.5 x) * (1 - x^2 / 4)^3, at x = 1.
  constexpr float kWindow = 0.75F * 0.75F * 0.75F;
  constexpr float kSlope = 2 * ((2.5F * kWindow) - (17.5F * 1.5F * 0.75F * 0.75F));
  EXPECT_EQ(get<float>(found.features.value_or(Tensor())), std::vector{17.5F * kWindow});
  EXPECT_EQ(get<float>(found.filters.value_or(Tensor())),
            (std::vector{0.5F * kWindow, 1.5F * kWindow}));
  EXPECT_EQ(get<float>(buffer), (std::vector<float>{kSlope, 0, 0}));
  EXPECT_FALSE(found.out_points);
  EXPECT_THROW(backward({.inp_importance = true}), ValueError);
  EXPECT_THROW(backward({.features = buffer}), ValueError);
  EXPECT_THROW(backward({.points = buffer, .out_points = buffer}), ValueError);
}

using SparseConv = DeviceTest;
NF_ON_EVERY_DEVICE(SparseConv);

TEST_P(SparseConv, ATranspositionIsSharedBetweenCalls) {
  Neighbors list = make_neighbors(context(), put<int32_t>({1, 0, 1}, {3}, int32),
                                  put<int64_t>({0, 2, 3}, {3}, int64));
  list.distances = put<float>({0.1F, 0.2F, 0.3F}, {3});
  const Tensor cells = put<uint8_t>({0, 1, 1}, {3}, uint8);
  const Tensor features = put<float>({1, 4}, {2, 1});
  const Tensor filters = put<float>({10, 100}, {2, 1, 1});

  const Transposition by_point = transpose(context(), list);
  const SparseConvOptions options{.normalize = true, .transposition = &by_point};
  const Tensor out = sparse_conv_transpose(context(), features, filters, list, cells, options);
  const ConvGradients found =
      sparse_conv_backward(context(), put<float>({2, 3}, {2, 1}), features, filters, list, cells,
                           {.features = true}, options);

  EXPECT_EQ(get<int32_t>(by_point.neighbors.indices), (std::vector{0, 0, 1}));
  EXPECT_EQ(get<float>(by_point.neighbors.distances.value_or(Tensor())),
            (std::vector{0.2F, 0.1F, 0.3F}));
  EXPECT_EQ(get<float>(out), (std::vector<float>{120, 200}));
  EXPECT_EQ(get<float>(found.features.value_or(Tensor())), (std::vector<float>{100, 310}));
  const Transposition too_long = transpose(context(), list, {.num_points = 3});
  EXPECT_THROW(sparse_conv(context(), features, filters, list, cells, {.transposition = &too_long}),
               ValueError);
}

}  // namespace
}  // namespace nearfield::test
