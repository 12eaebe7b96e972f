// The limits on memory beyond inputs and outputs, measured through a caller's allocator.

#include <algorithm>
#include <thread>

#include "device_test.h"

namespace nearfield::test {
namespace {

constexpr int64_t kSize = 100'000;

class ScratchMemory : public DeviceTest {
 protected:
  /// Runs `op(ctx)`, and returns the peak of what it held beyond its result.
  template <class Op>
  static int64_t measure(Op op) {
    int64_t held = 0;
    int64_t peak = 0;
    const auto caller = std::this_thread::get_id();
    const auto result = op(context().with_allocator([&](const Shape& shape, DType dtype) {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      const Tensor memory = context().empty(shape, dtype);
      held += memory.nbytes();
      peak = std::max(peak, held);
      return std::shared_ptr<void>(memory.data(),
                                   [&held, memory](void*) { held -= memory.nbytes(); });
    }));
    return peak - held;
  }

  static Tensor points_with_outlier() {
    std::vector<float> points = uniform(3 * kSize, 3);
    points.front() = 3e4F;
    return put(points, {kSize, 3});
  }
};
NF_ON_EVERY_DEVICE(ScratchMemory);

TEST_P(ScratchMemory, SearchTakesAtMost100BytesAPoint) {
  const Tensor points = points_with_outlier();
  const Tensor radii = put(std::vector<float>(kSize, 0.03F), {kSize});
  const std::vector<RadiusSearchOptions> searches{
      {.radius = 0.03},
      {.radius = radii},
      {.radius = 0.03, .max_neighbors = 8, .sort = Sort::distance, .return_distances = false}};
  for (const RadiusSearchOptions& options : searches) {
    const int64_t bytes =
        measure([&](const Context& ctx) { return radius_search(ctx, points, options); });
    EXPECT_GT(bytes, 0);
    EXPECT_LE(bytes, 100 * kSize);
  }
}

TEST_P(ScratchMemory, SelectionTakesAtMost100BytesAPoint) {
  const Tensor points = points_with_outlier();
  const int64_t most = std::max({
      measure([&](const Context& ctx) { return knn(ctx, points, {.k = 4}); }),
      measure([&](const Context& ctx) {
        return ball_query(ctx, points, {.radius = 0.02, .nsample = 4});
      }),
      measure([&](const Context& ctx) { return farthest_point_sample(ctx, points, {.m = 100}); }),
  });
  EXPECT_GT(most, 0);
  EXPECT_LE(most, 100 * kSize);
}

TEST_P(ScratchMemory, PeriodicSearchTakesAtMost100BytesAPoint) {
  const Tensor points = put(uniform(3 * kSize, 3), {kSize, 3});
  const Tensor box = put(std::vector<float>(3, 1), {3});
  const int64_t within = measure(
      [&](const Context& ctx) { return radius_search(ctx, points, {.radius = 0.03, .box = box}); });
  const int64_t nearest =
      measure([&](const Context& ctx) { return knn(ctx, points, {.k = 4, .box = box}); });
  EXPECT_GT(std::min(within, nearest), 0);
  EXPECT_LE(std::max(within, nearest), 100 * kSize);
}

TEST_P(ScratchMemory, ConvolutionKeepsNoColumnMatrix) {
  constexpr int64_t kChannels = 12;
  const Tensor points = points_with_outlier();
  const Tensor features = put(uniform(kSize * kChannels, 4), {kSize, kChannels});
  const Neighbors found = radius_search(context(), points, {.radius = 0.02});
  for (const int64_t out_channels : {3, 8}) {
    const Tensor filters =
        put(uniform(64 * kChannels * out_channels, 5), {4, 4, 4, kChannels, out_channels});
    const int64_t bytes = measure([&](const Context& ctx) {
      return continuous_conv(ctx, features, filters, points, points, found, {.extent = 0.04});
    });
    EXPECT_LE(bytes, 64'000'000 + (32 * found.indices.size()) + features.nbytes());
  }
}

TEST_P(ScratchMemory, BackwardKeepsNoColumnMatrix) {
  // The matrix would take 307 MB.
  constexpr int64_t kChannels = 12;
  const Tensor points = points_with_outlier();
  const Tensor features = put(uniform(kSize * kChannels, 4), {kSize, kChannels});
  const Tensor gradient = put(uniform(kSize * 6, 6), {kSize, 6});
  const Tensor filters = put(uniform(64 * kChannels * 6, 5), {4, 4, 4, kChannels, 6});
  const Neighbors found = radius_search(context(), points, {.radius = 0.015});
  const int64_t bytes = measure([&](const Context& ctx) {
    return continuous_conv_backward(ctx, gradient, features, filters, points, points, found,
                                    {.features = true, .filters = true, .points = true},
                                    {.extent = 0.03, .normalize = true});
  });
  EXPECT_LE(bytes, 256'000'000 + (48 * found.indices.size()) + features.nbytes());
}

TEST_P(ScratchMemory, VoxelLayersKeepNoSecondTableAndNoGatheredRows) {
  constexpr int64_t kVoxels = 2 * kSize;  // for which a table of 5x5x5 cells takes 100 MB
  std::vector<int32_t> values;
  for (const float u : uniform(4 * kVoxels, 5)) values.push_back(static_cast<int32_t>(36 * u));
  const Tensor sites = put(values, {kVoxels, 4}, int32);
  const Tensor features = put(uniform(8 * kVoxels, 6), {kVoxels, 8});
  const Tensor filters = put(uniform(int64_t{125} * 8 * 8, 7), {125, 8, 8});
  const KernelMap map = submanifold_map(context(), sites, {.kernel_size = {5}});
  const int64_t most = std::max({
      measure(
          [&](const Context& ctx) { return submanifold_map(ctx, sites, {.kernel_size = {5}}); }),
      measure([&](const Context& ctx) { return strided_map(ctx, sites, {.stride = {2}}); }),
      measure([&](const Context& ctx) { return voxel_conv(ctx, features, filters, map); }),
      measure([&](const Context& ctx) {
        return voxel_conv_backward(ctx, features, features, filters, map);
      }),
  });
  EXPECT_GT(most, 0);
  EXPECT_LE(most, (64 << 20) + (32 * kVoxels));
}

TEST_P(ScratchMemory, NonzeroTakesABitAnElementAndCounts) {
  constexpr int64_t kElements = int64_t{1} << 25;
  const Tensor x = put(std::vector<uint8_t>(kElements), {kElements}, uint8);
  for (const Tensor& view : {x, index_view(x, {Slice{.step = -1}})}) {
    const int64_t bytes = measure([&](const Context& ctx) { return nonzero(ctx, view); });
    // Besides, a GPU takes one block for all small arrays.
    EXPECT_LE(bytes, (kElements / 8) + (kElements / 100) +
                         (GetParam().device == Device::cpu() ? 0 : 4 << 20));
  }
}

TEST_P(ScratchMemory, GetSpellsOutNoBroadcastIndex) {
  const Tensor x = put(std::vector<uint8_t>{1}, {1, 1}, uint8);
  const Tensor zeros = put(std::vector<int64_t>(4096), {4096}, int64);
  const TensorView rows(zeros.data(), {4096, 4096}, {1, 0}, int64, zeros.device());
  EXPECT_LE(measure([&](const Context& ctx) { return index_get(ctx, x, {rows, zeros}); }), 5 << 20);
}

}  // namespace
}  // namespace nearfield::test
