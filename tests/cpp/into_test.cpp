// The forms of the ops that write to the caller's buffers.

#include <algorithm>

#include "device_test.h"

namespace nearfield::test {
namespace {

constexpr int64_t kPoints = 257;

class Into : public DeviceTest {
 protected:
  /// Starts one element into its memory, so it is aligned for its dtype and no better.
  static Tensor buffer(const Shape& shape, DType dtype) {
    const Tensor exact = context().empty(shape, dtype);
    const Tensor memory = context().empty({exact.size() + 1}, dtype);
    return {{memory.data<char>() + dtype.itemsize, shape, {}, dtype, memory.device()},
            memory.owner()};
  }

  static std::vector<char> bytes(const TensorView& tensor) {
    const Tensor host = copy_to_cpu(context(), tensor);
    return {host.data<char>(), host.data<char>() + host.nbytes()};
  }

  template <class Error, class Call>
  static std::string message_of(Call call) {
    try {
      call();
    } catch (const Error& error) {
      return error.what();
    }
    return "nothing was thrown";
  }

  static Tensor cloud() { return put(uniform(kPoints * 3, 1), {kPoints, 3}); }
};

TEST_P(Into, SearchEqualsTheAllocatingFormWithThatCapacity) {
  const Tensor points = cloud();
  for (const int64_t capacity : {0, 100, 10'000}) {
    const Tensor indices = buffer({capacity}, int32);
    const Tensor distances = buffer({capacity}, float32);
    const Tensor splits = buffer({kPoints + 1}, int64);
    const Tensor counts = buffer({kPoints}, int64);
    const Tensor overflow = buffer({}, int64);
    RadiusSearchOptions options{.radius = 0.2, .sort = Sort::distance, .index_dtype = int32};

    const Neighbors found = radius_search_into(
        context(), points, points, {indices, splits, distances, counts, overflow}, options);

    options.capacity = capacity;
    const Neighbors expected = radius_search(context(), points, points, options);
    EXPECT_EQ(bytes(indices), bytes(expected.indices));
    EXPECT_EQ(bytes(distances), bytes(expected.distances.value_or(Tensor())));
    EXPECT_EQ(bytes(splits), bytes(expected.splits));
    EXPECT_EQ(bytes(counts), bytes(expected.counts));
    EXPECT_EQ(bytes(overflow), bytes(expected.overflow));
    EXPECT_EQ(found.indices.data(), indices.data());
    EXPECT_EQ(found.index_bound, kPoints);
  }
}

TEST_P(Into, SearchNamesTheBufferThatIsWrong) {
  const Tensor points = cloud();
  const Tensor indices = buffer({kPoints}, int64);
  const Tensor splits = buffer({kPoints + 1}, int64);
  const Tensor overflow = buffer({}, int64);
  const auto search = [&](const TensorView& counts, const RadiusSearchOptions& options) {
    return message_of<ValueError>([&] {
      radius_search_into(context(), points, {indices, splits, {}, counts, overflow}, options);
    });
  };
  const Tensor counts = buffer({kPoints}, int64);
  EXPECT_EQ(search(indices, {.radius = 1.0, .return_distances = false}),
            "radius_search: out.counts must not share memory with out.indices");
  EXPECT_EQ(search(counts, {.radius = 1.0, .capacity = 5, .return_distances = false}),
            "radius_search: out.indices must have shape (5,), got (257,)");
  EXPECT_EQ(search(counts, {.radius = 1.0}),
            "radius_search: out.distances must be given if and only if return_distances is set");
}

TEST_P(Into, ConvolutionEqualsTheAllocatingForm) {
  const Tensor points = cloud();
  const Neighbors found = radius_search(context(), points, {.radius = 0.2});
  for (const auto& [in, out_channels] : {std::pair<int64_t, int64_t>{3, 4}, {32, 2}, {32, 64}}) {
    const Tensor filters = put(uniform(64 * in * out_channels, 2), {4, 4, 4, in, out_channels});
    const std::vector<uint16_t> ones(kPoints * in, 0x3c00);
    for (const Tensor& features :
         {put(uniform(kPoints * in, 3), {kPoints, in}), put(ones, {kPoints, in}, float16)}) {
      const Tensor out = buffer({kPoints, out_channels}, features.dtype());
      continuous_conv_into(context(), features, filters, points, points, found, out,
                           {.extent = 0.4});
      EXPECT_EQ(bytes(out), bytes(continuous_conv(context(), features, filters, points, points,
                                                  found, {.extent = 0.4})));
    }
  }
}

TEST_P(Into, ABadBufferIsRefusedBeforeAnythingIsWritten) {
  const Tensor points = cloud();
  const Neighbors found = radius_search(context(), points, {.radius = 0.2});
  const Tensor filters = put(uniform(9, 2), {1, 1, 1, 3, 3});
  const Tensor out = cloud();
  const auto convolve = [&](const TensorView& into) {
    return message_of<Error>([&] {
      continuous_conv_into(context(), points, filters, points, points, found, into,
                           {.extent = 1.0});
    });
  };
  const Device device = out.device();
  EXPECT_EQ(convolve(points), "continuous_conv: out must not share memory with features");
  EXPECT_EQ(convolve({out.data(), {kPoints, 3}, {1, kPoints}, float32, device}),
            "continuous_conv: out must be row-major, got strides (1, 257)");
  EXPECT_EQ(convolve({out.data<const void>(), {kPoints, 3}, {}, float32, device}),
            "continuous_conv: out must be writable, got a read-only tensor");
  EXPECT_EQ(convolve({out.data(), {kPoints, 3}, {}, int32, device}),
            "continuous_conv: out must have dtype float32, got int32");
  EXPECT_TRUE(convolve({out.data(), {kPoints, 3}, {}, float32, Device::cuda(9)})
                  .starts_with("continuous_conv: out must be on device"));
  EXPECT_EQ(bytes(out), bytes(cloud()));
  EXPECT_EQ(bytes(points), bytes(cloud()));
}

TEST_P(Into, QueryIndices) {
  const Neighbors list = make_neighbors(context(), put<int32_t>({4, 2, 0, -1}, {4}, int32),
                                        put<int64_t>({0, 2, 2, 3}, {4}, int64));
  const Tensor out = buffer({4}, int32);
  query_indices_into(context(), list, out);
  EXPECT_EQ(get<int32_t>(out), (std::vector{0, 0, 2, -1}));
}

TEST_P(Into, CopyGoesToWithinAndFromTheDevice) {
  std::vector<float> host{1, 2, 3};
  const TensorView on_host(host.data(), {3}, {}, float32, Device::cpu());
  const Tensor first = buffer({3}, float32);
  const Tensor second = buffer({3}, float32);
  const TensorView reversed(first.data<float>() + 2, {3}, {-1}, float32, first.device());

  copy_into(context(), on_host, first);
  std::ranges::fill(host, 0);
  copy_into(context(), reversed, second);
  copy_into(context(), second, on_host);

  EXPECT_EQ(host, (std::vector<float>{3, 2, 1}));
  EXPECT_EQ(message_of<ValueError>([&] { copy_into(context(), reversed, first); }),
            "copy: out must not share memory with source");
}

TEST_P(Into, VoxelizeEqualsTheAllocatingFormWithThatCapacity) {
  const Tensor points = cloud();
  const Voxels out{buffer({20, 3}, int32), buffer({kPoints}, int64), buffer({21}, int64),
                   buffer({2}, int64),     buffer({kPoints}, int64), buffer({}, int64)};
  voxelize_into(context(), points, out, {.voxel_size = {0.34}});
  const Voxels expected = voxelize(context(), points, {.voxel_size = {0.34}, .capacity = 20});
  for (const auto field : {&Voxels::coordinates, &Voxels::indices, &Voxels::splits,
                           &Voxels::voxel_splits, &Voxels::point_voxels}) {
    EXPECT_EQ(bytes(out.*field), bytes(expected.*field));
  }
  EXPECT_EQ(get<int64_t>(out.overflow).front(), 27 - 20);
}

TEST_P(Into, RaggedRows) {
  const Tensor values = put<float>({1, 2, 4}, {3});
  const Tensor splits = put<int64_t>({0, 2, 3}, {3}, int64);
  const Tensor sums = buffer({2}, float32);
  const Tensor dense = buffer({2, 2}, float32);
  ragged_sum_into(context(), values, splits, sums);
  ragged_to_dense_into(context(), values, splits, 2, dense);
  EXPECT_EQ(get<float>(sums), (std::vector<float>{3, 4}));
  EXPECT_EQ(get<float>(dense), (std::vector<float>{1, 2, 4, 0}));
}

TEST_P(Into, Trilinear) {
  const Tensor points = put<float>({0.25, 0, 0}, {1, 3});
  const Corners corners{buffer({1, 8}, int32), buffer({1, 8}, float32)};
  const Tensor values = buffer({1, 1}, float32);
  trilinear_corners_into(context(), points, {2, 1, 1}, corners);
  devoxelize_into(context(), put<float>({4, 8}, {2, 1, 1, 1}), points, values);
  EXPECT_EQ(get<int32_t>(corners.indices), (std::vector{0, 0, 0, 0, 1, 1, 1, 1}));
  EXPECT_EQ(get<float>(values).front(), 5);
}

TEST_P(Into, Boxes) {
  const Tensor boxes = put<float>({0, 0, 0, 3, 1, 1, 0, 1, 0, 0, 3, 1, 1, 0}, {2, 7});
  const Tensor points = put<float>({2, 0, 0, 0, 0, 1}, {2, 3});
  const Tensor scores = put<float>({1, 2}, {2});
  const Tensor ratios = buffer({2, 2}, float32);
  const Tensor kept = buffer({2}, int64);
  const BoxContents inside{buffer({2, 2}, int64), buffer({2}, int64)};
  const BoxContents pooled{buffer({2, 1, 3}, float32), buffer({2}, int64)};
  box_iou_into(context(), boxes, boxes, ratios);
  nms_into(context(), boxes, scores, kept, {.threshold = 0.4});
  points_in_boxes_into(context(), points, boxes, 2, inside);
  roi_pool_into(context(), points, points, boxes, 1, pooled);
  EXPECT_EQ(get<float>(ratios), (std::vector<float>{1, 0.5, 0.5, 1}));
  EXPECT_EQ(get<int64_t>(kept), (std::vector<int64_t>{1, -1}));
  EXPECT_EQ(get<int64_t>(inside.values), (std::vector<int64_t>{1, 1, 0, 1}));
  EXPECT_EQ(get<float>(pooled.values), (std::vector<float>{0, 0, 1, 2, 0, 0}));
}

NF_ON_EVERY_DEVICE(Into);

}  // namespace
}  // namespace nearfield::test
