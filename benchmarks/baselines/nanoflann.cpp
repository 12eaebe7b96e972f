// Radius search with nanoflann at its best: an OpenMP loop, with queries in the tree's leaf order.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <nanoflann.hpp>
#include <numeric>
#include <vector>

namespace {

constexpr int kLeafSize = 32;
constexpr int64_t kBlockSize = 1024;

struct Cloud {
  const float* points;
  size_t size;

  [[nodiscard]] size_t kdtree_get_point_count() const { return size; }
  [[nodiscard]] float kdtree_get_pt(size_t i, size_t axis) const { return points[3 * i + axis]; }
  template <class Box>
  bool kdtree_get_bbox(Box& /*box*/) const {
    return false;
  }
};

using Tree =
    nanoflann::KDTreeSingleIndexAdaptor<nanoflann::L2_Simple_Adaptor<float, Cloud>, Cloud, 3>;

struct Pair {
  int32_t index;
  float squared_distance;
};

/// A nanoflann result set that appends to one buffer, which spares an allocation per query.
struct Collector {
  using DistanceType = float;

  float squared_radius;
  std::vector<Pair> pairs;

  [[nodiscard]] float worstDist() const { return squared_radius; }
  [[nodiscard]] static bool full() { return true; }
  static void sort() {}
  bool addPoint(float squared_distance, uint32_t index) {
    pairs.push_back({static_cast<int32_t>(index), squared_distance});
    return true;
  }
};

}  // namespace

extern "C" int nanoflann_version() { return NANOFLANN_VERSION; }

/// Builds the tree and the row splits, indices and squared distances of every point's neighbours,
/// in the caller's order. Returns the seconds taken, which leave out freeing them.
extern "C" double radius_search(const float* points, int64_t size, float radius, int threads,
                                int64_t* num_pairs) {
  const auto start = std::chrono::steady_clock::now();
  const Cloud cloud{points, static_cast<size_t>(size)};
#if NANOFLANN_VERSION >= 0x150
  const Tree tree(
      3, cloud,
      {kLeafSize, nanoflann::KDTreeSingleIndexAdaptorFlags::None, static_cast<unsigned>(threads)});
  const auto& leaf_order = tree.vAcc_;
#else
  const Tree tree(3, cloud, {kLeafSize});
  const auto& leaf_order = tree.vAcc;
#endif

  const int64_t num_blocks = (size + kBlockSize - 1) / kBlockSize;
  std::vector<std::vector<Pair>> blocks(num_blocks);
  std::vector<int64_t> splits(size + 1);
#pragma omp parallel num_threads(threads)
  {
    Collector found{radius * radius, {}};
#pragma omp for schedule(dynamic)
    for (int64_t block = 0; block < num_blocks; ++block) {
      found.pairs.clear();
      for (int64_t i = block * kBlockSize; i < std::min(size, (block + 1) * kBlockSize); ++i) {
        const size_t query = leaf_order[i];
        const size_t before = found.pairs.size();
        tree.findNeighbors(found, points + 3 * query, {});
        splits[query + 1] = static_cast<int64_t>(found.pairs.size() - before);
      }
      blocks[block] = found.pairs;
    }
  }
  std::partial_sum(splits.begin(), splits.end(), splits.begin());

  const auto indices = std::make_unique_for_overwrite<int32_t[]>(splits.back());
  const auto distances = std::make_unique_for_overwrite<float[]>(splits.back());
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int64_t block = 0; block < num_blocks; ++block) {
    const Pair* pair = blocks[block].data();
    for (int64_t i = block * kBlockSize; i < std::min(size, (block + 1) * kBlockSize); ++i) {
      const size_t query = leaf_order[i];
      for (int64_t slot = splits[query]; slot < splits[query + 1]; ++slot, ++pair) {
        indices[slot] = pair->index;
        distances[slot] = pair->squared_distance;
      }
    }
  }
  *num_pairs = splits.back();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}
