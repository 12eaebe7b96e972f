#include <algorithm>
#include <numeric>

#include "core/map_layout.h"
#include "voxel_reference.h"

namespace nearfield::test {
namespace {

class KernelMaps : public VoxelTest {
 protected:
  static KernelMapParts parts(const KernelMap& map) { return parts_of(context(), map); }

  /// Also checks the table's order and masks.
  static std::vector<Pair> pairs_in(const CellTable& table, int64_t rows) {
    const auto order = get<int32_t>(table.order);
    const auto sources = get<int32_t>(table.sources);
    const int64_t slots = std::ssize(order);
    std::vector<int32_t> every_row(slots, -1);
    std::iota(every_row.begin(), every_row.begin() + rows, 0);
    std::vector<int32_t> sorted = order;
    std::sort(sorted.begin(), sorted.begin() + rows);
    EXPECT_EQ(sorted, every_row);

    std::vector<Pair> pairs;
    std::vector<int32_t> masks(table.masks.size());
    for (int64_t at = 0; at < std::ssize(sources); ++at) {
      if (sources[at] == -1) continue;
      const int64_t cell = at / slots;
      pairs.push_back({cell, order[at % slots], sources[at]});
      masks[((cell / 32 * slots) + (at % slots)) / 16] |= 1 << (cell % 32);
    }
    EXPECT_EQ(get<int32_t>(table.masks), masks);
    std::ranges::sort(pairs);
    return pairs;
  }

  static std::vector<Pair> pairs_in(const PairLists& lists) {
    const auto splits = get<int64_t>(lists.splits);
    const auto rows = get<int32_t>(lists.pairs);
    EXPECT_LE(splits.back(), lists.pairs.shape(0));
    EXPECT_EQ(std::count(rows.begin() + (2 * splits.back()), rows.end(), 0),
              std::ssize(rows) - (2 * splits.back()));
    std::vector<Pair> pairs;
    for (int64_t cell = 0; cell + 1 < std::ssize(splits); ++cell) {
      for (int64_t at = splits[cell]; at < splits[cell + 1]; ++at) {
        pairs.push_back({cell, rows[(2 * at) + 1], rows[2 * at]});
      }
    }
    std::ranges::sort(pairs);
    return pairs;
  }

  static void expect_submanifold(const std::vector<Site>& sites, int num_axes,
                                 const KernelMapOptions& options) {
    const KernelMap map = submanifold_map(context(), put_sites(sites, num_axes), options);
    std::vector<Pair> pairs = reference_map(sites, num_axes, MapKind::submanifold, options).pairs;

    EXPECT_TRUE(pairs_in(parts(map).forward, std::ssize(sites)) == pairs);
    std::erase_if(pairs, [&](const Pair& pair) { return pair.cell > map.num_cells() / 2; });
    EXPECT_TRUE(pairs_in(parts(map).pairs.value_or(PairLists{})) == pairs);
  }

  static void expect_generated(const std::vector<Site>& sites, int num_axes, MapKind kind,
                               const KernelMapOptions& options) {
    const auto make = kind == MapKind::strided ? strided_map : transposed_map;
    const GeneratedMap found = make(context(), put_sites(sites, num_axes), options);
    const auto [outputs, pairs] = reference_map(sites, num_axes, kind, options);

    ASSERT_EQ(found.coordinates.shape(), (Shape{std::ssize(outputs), 1 + num_axes}));
    EXPECT_EQ(get<int32_t>(found.coordinates), flatten(outputs));
    EXPECT_TRUE(pairs_in(parts(found.map).forward, std::ssize(outputs)) == pairs);
    EXPECT_TRUE(pairs_in(parts(found.map).pairs.value_or(PairLists{})) == pairs);
    EXPECT_TRUE(pairs_in(parts(found.map.inverse()).forward, std::ssize(sites)) ==
                exchanged(pairs));
  }

  static void expect_all_kinds(const std::vector<Site>& sites, int num_axes) {
    expect_submanifold(sites, num_axes, {});
    expect_generated(sites, num_axes, MapKind::strided, {.stride = {2}, .padding = {1}});
    expect_generated(sites, num_axes, MapKind::transposed, {.kernel_size = {2}, .stride = {2}});
  }
};
NF_ON_EVERY_DEVICE(KernelMaps);

TEST_P(KernelMaps, HaveOneToFourAxes) {
  expect_all_kinds(random_sites(257, 1, -100, 200, 1), 1);
  expect_all_kinds(random_sites(256, 2, -9, 20, 2), 2);
  expect_all_kinds(random_sites(700, 3, -5, 11, 3), 3);
  expect_all_kinds(random_sites(130, 4, -2, 4, 4), 4);
}

TEST_P(KernelMaps, TakeNoVoxelsOneVoxelAndOneSite) {
  for (const int count : {0, 1, 300}) expect_all_kinds(random_sites(count, 3, 5, 1, 5), 3);
}

TEST_P(KernelMaps, TakeAnyKernel) {
  const std::vector<Site> sites = random_sites(200, 3, -4, 9, 6);
  expect_submanifold(sites, 3, {.kernel_size = {1}});
  expect_submanifold(sites, 3, {.kernel_size = {5}});
  expect_submanifold(sites, 3, {.kernel_size = {3, 1, 7}, .dilation = {2, 5, 1}});
  for (const MapKind kind : {MapKind::strided, MapKind::transposed}) {
    expect_generated(sites, 3, kind, {.kernel_size = {3, 1, 1}, .stride = {2, 1, 1}});
    expect_generated(sites, 3, kind, {.kernel_size = {1}, .stride = {2}});
    expect_generated(sites, 3, kind, {.kernel_size = {4, 4, 2}, .stride = {3}});
    expect_generated(sites, 3, kind,
                     {.kernel_size = {3, 2, 4},
                      .stride = {2, 3, 6},
                      .padding = {2, 0, 5},
                      .dilation = {2, 2, 4}});
  }
}

TEST_P(KernelMaps, CropNewSitesToTheGrid) {
  const std::vector<Site> sites = random_sites(200, 3, 0, 7, 7);
  const KernelMapOptions options{.kernel_size = {2, 3, 3},
                                 .stride = {2},
                                 .padding = {0, 1, 1},
                                 .dilation = {1, 1, 2},
                                 .shape = {7, 8, 7}};
  expect_generated(sites, 3, MapKind::strided, options);
  expect_generated(sites, 3, MapKind::transposed, options);
  expect_generated({{0, 6, 0, 1}}, 3, MapKind::strided, options);
  expect_generated({{0, 6, 0, 1}, {0, 0, 0, 0}}, 3, MapKind::strided, options);

  EXPECT_EQ(strided_map(context(), put_sites(sites), options).shape, (Shape{3, 4, 3}));
  EXPECT_EQ(transposed_map(context(), put_sites(sites), options).shape, (Shape{14, 15, 13}));
}

TEST_P(KernelMaps, ReachTheEndsOfInt32WithoutWrapping) {
  std::vector<Site> sites = random_sites(150, 3, -2, 4, 8);
  for (Site& site : sites) {
    for (int64_t& value : site) value += value < 0 ? int64_t{INT32_MAX} + 1 : INT32_MIN;
  }
  sites.push_back({INT32_MAX, 0, 0, 0});
  expect_submanifold(sites, 3, {});
  expect_generated(sites, 3, MapKind::strided, {.stride = {2}, .padding = {1}});
  expect_generated(sites, 3, MapKind::strided, {.kernel_size = {1}});
  EXPECT_EQ(message_of([&] { transposed_map(context(), put_sites(sites), {}); }),
            "transposed_map: the outputs' coordinates must fit int32, got 2147483649");
}

TEST_P(KernelMaps, PutRowsWithTheSameCellsTogether) {
  if (GetParam().device == Device::cpu() && GetParam().kernels != "portable") {
    GTEST_SKIP() << "these kernels put rows that are close in space together";
  }
  std::vector<Site> sites;
  for (int64_t i = 0; i < 64; ++i) sites.insert(sites.end(), {{0, 4 * i}, {0, (4 * i) + 1}});

  const KernelMap map = submanifold_map(context(), put_sites(sites, 1));

  const auto masks = get<int32_t>(parts(map).forward.masks);
  EXPECT_EQ(std::ranges::count(masks, 0b011), 4);
  EXPECT_EQ(std::ranges::count(masks, 0b110), 4);
}

// At these sizes a GPU sorts in another way, and moves the sources in several rounds.
TEST_P(KernelMaps, EqualTheCpusWhenLarge) {
  if (!device_info(GetParam().device).is_gpu) GTEST_SKIP() << "only a GPU has other paths";
  for (const auto& [count, size] : {std::pair{600'000, 3}, {300'000, 3}, {110'000, 5}}) {
    const Tensor sites = put_sites(random_sites(count, 3, -50, 120, 9));
    const Tensor on_cpu = copy_to_cpu(context(), sites);
    const auto expect_same = [](const KernelMap& map, const KernelMap& expected) {
      const KernelMap moved(copy(context(), expected.data()), expected.sizes());
      EXPECT_TRUE(pairs_in(parts(map).forward, map.num_outputs()) ==
                  pairs_in(parts(moved).forward, map.num_outputs()));
    };
    const KernelMapOptions same{.kernel_size = {size}};
    const KernelMap map = submanifold_map(context(), sites, same);
    expect_same(map, submanifold_map(Context::cpu(), on_cpu, same));
    std::vector<Pair> pairs = pairs_in(parts(map).forward, count);
    std::erase_if(pairs, [&](const Pair& pair) { return pair.cell > map.num_cells() / 2; });
    EXPECT_TRUE(pairs_in(parts(map).pairs.value_or(PairLists{})) == pairs);

    const KernelMapOptions down{.kernel_size = {2}, .stride = {2}};
    expect_same(strided_map(context(), sites, down).map.inverse(),
                strided_map(Context::cpu(), on_cpu, down).map.inverse());
  }
}

TEST_P(KernelMaps, SayWhatIsWrong) {
  const Tensor sites = put_sites({{0, 1, 2, 3}, {1, 4, -5, 6}});
  const auto refusal = [&](const KernelMapOptions& options) {
    return message_of([&] { submanifold_map(context(), sites, options); });
  };
  EXPECT_EQ(refusal({.kernel_size = {3, 2, 3}}),
            "submanifold_map: kernel_size must be odd, got (3, 2, 3)");
  EXPECT_EQ(refusal({.stride = {2}}), "submanifold_map: stride must be 1, got (2,)");
  EXPECT_EQ(refusal({.dilation = {0}}),
            "submanifold_map: dilation must be from 1 to 1048576, got (0,)");
  EXPECT_EQ(
      refusal({.kernel_size = {3, 3}}),
      "submanifold_map: kernel_size must have one entry, or one for each of 3 axes, got (3, 3)");
  EXPECT_EQ(refusal({.kernel_size = {17}}),
            "submanifold_map: kernel_size must make at most 4096 cells, got (17,)");
  EXPECT_EQ(
      refusal({.shape = {5, 9, 9}}),
      "submanifold_map: coordinates must be from 0 to below shape (5, 9, 9) in column 2, got -5");
  EXPECT_EQ(refusal({.batch_size = 1}),
            "submanifold_map: coordinates must be from 0 to below batch_size=1 in column 0, got 1");
  EXPECT_EQ(message_of([&] { strided_map(context(), sites, {.shape = {9, 9, 2}}); }),
            "strided_map: shape (9, 9, 2) must leave a grid of outputs, got (7, 7, 0)");
  EXPECT_EQ(
      message_of<TypeError>([] { submanifold_map(context(), context().empty({2, 4}, int64)); }),
      "submanifold_map: coordinates must be int32, got int64");
  EXPECT_EQ(message_of([&] { return submanifold_map(context(), sites).inverse(); }),
            "inverse: the map must not be a submanifold map");
  EXPECT_EQ(message_of([&] {
              return strided_map(context(), sites, {.forward_only = true}).map.inverse();
            }),
            "inverse: the map must not be forward_only");

  const Tensor data = submanifold_map(context(), sites).data();
  EXPECT_EQ(message_of([&] {
              return KernelMap(data, {.num_inputs = 257, .num_outputs = 257, .num_cells = 27});
            }),
            "KernelMap: data must be that of a map with 257 inputs, 257 outputs and 27 cells, got "
            "shape (7270,)");
}

}  // namespace
}  // namespace nearfield::test
