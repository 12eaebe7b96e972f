// Most inputs are small multiples of 1/4, which every dtype holds and whose sums are exact in
// float32. So results must equal the reference rounded once, in whatever order a kernel adds.

#include <cmath>
#include <numeric>

#include "voxel_layers.h"

namespace nearfield::test {
namespace {

class VoxelConv : public VoxelTest {
 protected:
  static std::vector<Precision> precisions() {
    std::vector<Precision> all{{float16}, {bfloat16}, {float32, true}, {float32}};
    if (device_info(GetParam().device).float64) all.push_back({float64});
    return all;
  }

  static Tensor put_as(const Values& values, const Shape& shape, DType dtype) {
    return put(encode(values, dtype), shape, dtype);
  }

  static std::vector<char> bytes_of(const std::optional<Tensor>& tensor) {
    if (!tensor) return {};
    const Tensor host = copy_to_cpu(context(), *tensor);
    const auto* first = static_cast<const char*>(host.data());
    return {first, first + host.nbytes()};
  }

  /// A buffer that shows what is left unwritten.
  static Tensor poisoned(const TensorView& like) {
    return put(std::vector<char>(like.nbytes(), -1), like.shape(), like.dtype());
  }

  /// The result and the gradients of features, filters and bias.
  static std::array<Tensor, 4> run(const KernelMap& map, const Layer& layer, int64_t in,
                                   int64_t out, Precision precision) {
    const Tensor features = put_as(layer.features, {map.num_inputs(), in}, precision.dtype);
    const Tensor filters = put_as(layer.filters, {map.num_cells(), in, out}, precision.dtype);
    const Tensor gradient = put_as(layer.out_gradient, {map.num_outputs(), out}, precision.dtype);
    std::array found{poisoned(gradient), poisoned(features), poisoned(filters),
                     poisoned(context().empty({out}, precision.dtype))};
    voxel_conv_into(context(), features, filters, map, found[0], {.allow_tf32 = precision.tf32});
    voxel_conv_backward(context(), gradient, features, filters, map,
                        {.features = found[1],
                         .filters = found[2],
                         .bias = found[3],
                         .allow_tf32 = precision.tf32});
    return found;
  }

  static std::array<Values, 4> results_of(const Layer& layer) {
    return {layer.out, layer.features_gradient, layer.filters_gradient, layer.bias_gradient};
  }

  static void expect_exact(const KernelMap& map, const std::vector<Pair>& pairs, int64_t in,
                           int64_t out) {
    const Layer layer = reference_layer(map, pairs, in, out);
    const std::array expected = results_of(layer);
    for (const Precision precision : precisions()) {
      const std::array found = run(map, layer, in, out, precision);
      for (size_t i = 0; i < found.size(); ++i) {
        EXPECT_TRUE(bytes_of(found[i]) == encode(expected[i], precision.dtype))
            << "result " << i << " of " << in << " to " << out << " channels in "
            << to_string(precision.dtype) << (precision.tf32 ? " with TF32" : "");
      }
    }
  }

  struct Scene {
    KernelMap map;
    std::vector<Pair> pairs;
  };

  static Scene submanifold(int64_t count, int64_t side, const KernelMapOptions& options = {}) {
    const std::vector<Site> sites = random_sites(count, 3, -3, side, 4);
    return {submanifold_map(context(), put_sites(sites), options),
            reference_map(sites, 3, MapKind::submanifold, options).pairs};
  }
};
NF_ON_EVERY_DEVICE(VoxelConv);

TEST_P(VoxelConv, TakesAnyChannelCounts) {
  const auto [map, pairs] = submanifold(270, 11);
  for (const auto& [in, out] :
       {std::pair{1, 1}, {3, 20}, {6, 32}, {48, 64}, {96, 35}, {96, 128}, {72, 264}, {0, 8}}) {
    expect_exact(map, pairs, in, out);
  }
}

TEST_P(VoxelConv, TakesKernelsOfOneCellAndOfMany) {
  for (const int64_t size : {1, 5}) {
    const auto [map, pairs] = submanifold(300, 12, {.kernel_size = {size}});
    expect_exact(map, pairs, 16, 40);
  }
}

TEST_P(VoxelConv, GoesDownAndUp) {
  const std::vector<Site> sites = random_sites(400, 3, 0, 9, 5);
  const KernelMapOptions options{.kernel_size = {2, 3, 2}, .stride = {2}, .shape = {9, 9, 9}};
  for (const MapKind kind : {MapKind::strided, MapKind::transposed}) {
    const auto make = kind == MapKind::strided ? strided_map : transposed_map;
    const KernelMap map = make(context(), put_sites(sites), options).map;
    const std::vector<Pair> pairs = reference_map(sites, 3, kind, options).pairs;
    expect_exact(map, pairs, 8, 40);
    expect_exact(map.inverse(), exchanged(pairs), 40, 8);
  }
}

TEST_P(VoxelConv, TakesNoInputsAndNoOutputs) {
  expect_exact(submanifold(0, 1).map, {}, 8, 8);
  const KernelMapOptions options{.kernel_size = {2}, .stride = {2}, .shape = {3, 3, 3}};
  const KernelMap dropped = strided_map(context(), put_sites({{0, 2, 2, 2}}), options).map;
  expect_exact(dropped, {}, 8, 8);
  expect_exact(dropped.inverse(), {}, 8, 8);
}

// Only with this many voxels does a GPU take its largest tiles, and each block several.
TEST_P(VoxelConv, EqualsThePortableKernelsOnAFullGpu) {
  if (!device_info(GetParam().device).is_gpu) GTEST_SKIP() << "too slow for a CPU";
  const int64_t count = 40'000;
  const KernelMap map = submanifold_map(context(), put_sites(random_sites(count, 3, 0, 50, 7)));
  for (const auto& [in, out] : {std::pair{32, 64}, {96, 128}, {72, 256}}) {
    const Layer layer{.features = quarters(count * in, 1),
                      .filters = quarters(map.num_cells() * in * out, 2),
                      .out_gradient = quarters(count * out, 3)};
    for (const Precision precision : {Precision{float16}, {bfloat16}, {float32, true}, {float32}}) {
      use_kernels(GetParam().device, GetParam().kernels);
      const std::array found = run(map, layer, in, out, precision);
      use_kernels(GetParam().device, "portable");
      const std::array expected = run(map, layer, in, out, precision);
      for (size_t i = 0; i < found.size(); ++i) {
        EXPECT_TRUE(bytes_of(found[i]) == bytes_of(expected[i]))
            << "result " << i << " of " << in << " channels in " << to_string(precision.dtype);
      }
    }
  }
}

// A block plans few tiles of a large kernel, so that these take more blocks than run at once.
TEST_P(VoxelConv, EqualsThePortableKernelsOnManyTiles) {
  if (!device_info(GetParam().device).is_gpu) GTEST_SKIP() << "too slow for a CPU";
  const KernelMap map = submanifold_map(context(), put_sites(random_sites(36'000, 3, 0, 100, 8)),
                                        {.kernel_size = {9}});
  const Tensor features = put_as(quarters(map.num_inputs() * 8, 1), {map.num_inputs(), 8}, float16);
  const Tensor filters =
      put_as(quarters(map.num_cells() * 8 * 520, 2), {map.num_cells(), 8, 520}, float16);

  const Tensor found = voxel_conv(context(), features, filters, map);

  use_kernels(GetParam().device, "portable");
  EXPECT_TRUE(bytes_of(found) == bytes_of(voxel_conv(context(), features, filters, map)));
}

TEST_P(VoxelConv, IsAccurateAndRepeatableInFloat32) {
  const auto [map, pairs] = submanifold(1500, 10);
  const Layer layer = reference_layer(map, pairs, 40, 48, all_digits);
  const std::array expected = results_of(layer);
  for (const bool tf32 : {false, true}) {
    const std::array found = run(map, layer, 40, 48, {float32, tf32});
    const std::array again = run(map, layer, 40, 48, {float32, tf32});
    for (size_t i = 0; i < found.size(); ++i) {
      const std::vector<float> values = get<float>(found[i]);
      double error = 0;
      for (size_t at = 0; at < values.size(); ++at) {
        error += std::pow(values[at] - expected[i][at], 2);
      }
      const double norm =
          std::inner_product(expected[i].begin(), expected[i].end(), expected[i].begin(), 0.0);
      EXPECT_LT(std::sqrt(error / norm), tf32 ? 1e-3 : 1e-6) << "result " << i;
      EXPECT_TRUE(values == get<float>(again[i]));
    }
  }
}

TEST_P(VoxelConv, FinishesEachSum) {
  const auto [map, pairs] = submanifold(100, 6);
  for (const auto& [out, slope] : {std::pair{int64_t{72}, 0.0}, {13, 0.25}}) {
    const Layer layer = reference_layer(map, pairs, 8, out);
    const Values scale = quarters(out, 6);
    const Values bias = quarters(out, 7);
    Values expected = layer.out;
    for (size_t y = 0; y < expected.size(); ++y) {
      const double sum = (expected[y] * scale[y % out]) + bias[y % out] + layer.out_gradient[y];
      expected[y] = std::max(sum, 0.0) + (slope * std::min(sum, 0.0));
    }
    for (const auto& [dtype, tf32] : precisions()) {
      const Tensor found = voxel_conv(context(), put_as(layer.features, {100, 8}, dtype),
                                      put_as(layer.filters, {27, 8, out}, dtype), map,
                                      {.scale = put_as(scale, {out}, float32),
                                       .bias = put_as(bias, {out}, dtype),
                                       .residual = put_as(layer.out_gradient, {100, out}, dtype),
                                       .negative_slope = slope,
                                       .allow_tf32 = tf32});
      EXPECT_TRUE(bytes_of(found) == encode(expected, dtype)) << to_string(dtype) << " " << out;
    }
  }
}

TEST_P(VoxelConv, ReadsOtherLayoutsAndWritesAtAnyAddress) {
  const auto [map, pairs] = submanifold(100, 6);
  const Layer layer = reference_layer(map, pairs, 8, 16);
  const auto shifted = [](Values values, const Shape& shape) {
    values.insert(values.begin(), 0);
    const Tensor all = put_as(values, {std::ssize(values)}, float16);
    return Tensor({static_cast<char*>(all.data()) + 2, shape, {}, float16, all.device()},
                  all.owner());
  };
  Values out_first(layer.filters.size());
  for (size_t w = 0; w < out_first.size(); ++w)
    out_first[(w % 16 * 27 * 8) + (w / 16)] = layer.filters[w];
  const Tensor stored = put_as(out_first, {16, 27, 8}, float16);
  const TensorView filters(stored.data(), {27, 8, 16}, {8, 1, 216}, float16, stored.device());
  const Tensor features = shifted(layer.features, {100, 8});
  const Tensor out = shifted(layer.out_gradient, {100, 16});

  const VoxelConvGradients found = voxel_conv_backward(context(), out, features, filters, map);
  voxel_conv_into(context(), features, filters, KernelMap(map.data(), map.sizes()), out);

  EXPECT_TRUE(bytes_of(out) == encode(layer.out, float16));
  EXPECT_TRUE(bytes_of(found.features) == encode(layer.features_gradient, float16));
  EXPECT_TRUE(bytes_of(found.filters) == encode(layer.filters_gradient, float16));
  EXPECT_FALSE(found.bias);
}

TEST_P(VoxelConv, KeepsNanToThePairsOfItsRow) {
  const KernelMap map = submanifold_map(context(), put_sites({{0, 0}, {0, 5}, {0, 6}}, 1));
  const std::vector<Pair> pairs{{0, 2, 1}, {1, 0, 0}, {1, 1, 1}, {1, 2, 2}, {2, 1, 2}};
  Layer layer = reference_layer(map, pairs, 8, 8);
  layer.features[0] = layer.out_gradient[0] = std::nan("");
  for (const bool tf32 : {false, true}) {
    const std::array found = run(map, layer, 8, 8, {float32, tf32});
    const std::vector<float> out = get<float>(found[0]);
    const std::vector<float> filters = get<float>(found[2]);
    EXPECT_TRUE(std::isnan(out[0]) && std::isnan(filters[64]));
    EXPECT_TRUE(std::equal(out.begin() + 8, out.end(), layer.out.begin() + 8));
    EXPECT_TRUE(std::equal(filters.begin(), filters.begin() + 64, layer.filters_gradient.begin()));
  }
}

TEST_P(VoxelConv, SaysWhatIsWrong) {
  const KernelMap map = submanifold(10, 3, {.forward_only = true}).map;
  const Tensor features = context().empty({10, 4}, float32);
  const Tensor filters = context().empty({27, 4, 4}, float32);
  EXPECT_EQ(
      message_of([&] { voxel_conv(context(), context().empty({9, 4}, float32), filters, map); }),
      "voxel_conv: features must have shape (num_inputs=10, in_channels) to match kernel_map, got "
      "(9, 4)");
  EXPECT_EQ(message_of<TypeError>([&] {
              voxel_conv(context(), features, context().empty({27, 4, 4}, float16), map);
            }),
            "voxel_conv: filters must have dtype float32 to match features, got float16");
  EXPECT_EQ(message_of([&] { voxel_conv_backward(context(), features, features, filters, map); }),
            "voxel_conv_backward: kernel_map must not be forward_only");
  EXPECT_THROW(voxel_conv(context(), features, context().empty({8, 4, 4}, float32), map),
               ValueError);
  EXPECT_THROW(voxel_conv(context(), features, filters, map, {.bias = features}), ValueError);
  EXPECT_THROW(voxel_conv_into(context(), features, filters, map, features), ValueError);
}

}  // namespace
}  // namespace nearfield::test
