// Searches with nanoflann at its best: an OpenMP loop, with queries in the tree's leaf order. Each
// builds its trees, and returns the seconds taken, which leave out freeing the results.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <nanoflann.hpp>
#include <numeric>
#include <vector>

namespace {

constexpr size_t kLeafSize = 32;
constexpr size_t kKnnLeafSize = 24;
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

Tree build(const Cloud& cloud, size_t leaf_size, [[maybe_unused]] unsigned threads) {
#if NANOFLANN_VERSION >= 0x150
  return Tree(3, cloud, {leaf_size, nanoflann::KDTreeSingleIndexAdaptorFlags::None, threads});
#else
  return Tree(3, cloud, {leaf_size});
#endif
}

const auto& order_of(const Tree& tree) {
#if NANOFLANN_VERSION >= 0x150
  return tree.vAcc_;
#else
  return tree.vAcc;
#endif
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

extern "C" int nanoflann_version() { return NANOFLANN_VERSION; }

/// The row splits, indices and squared distances of every point's neighbours, in the caller's
/// order.
extern "C" double radius_search(const float* points, int64_t size, float radius, int threads,
                                int64_t* num_pairs) {
  const auto start = std::chrono::steady_clock::now();
  const Cloud cloud{points, static_cast<size_t>(size)};
  const Tree tree = build(cloud, kLeafSize, threads);
  const auto& leaf_order = order_of(tree);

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
  return seconds_since(start);
}

/// The threads share the clouds of a batch, or else the queries.
extern "C" double knn(const float* points, int64_t batch, int64_t size, int64_t k, int threads,
                      int32_t* indices, float* distances) {
  const auto start = std::chrono::steady_clock::now();
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (batch > 1)
  for (int64_t number = 0; number < batch; ++number) {
    const Cloud cloud{points + 3 * number * size, static_cast<size_t>(size)};
    const Tree tree = build(cloud, kKnnLeafSize, batch > 1 ? 1 : threads);
#pragma omp parallel for num_threads(threads) schedule(dynamic, kBlockSize) if (batch == 1)
    for (int64_t i = 0; i < size; ++i) {
      const int64_t query = (number * size) + order_of(tree)[i];
      nanoflann::KNNResultSet<float, int32_t> found(k);
      found.init(indices + query * k, distances + query * k);
      tree.findNeighbors(found, points + 3 * query, {});
    }
  }
  return seconds_since(start);
}

/// The centers are the first points of each cloud, so no row is empty.
extern "C" double ball_query(const float* points, int64_t batch, int64_t size, int64_t num_centers,
                             float radius, int64_t nsample, int threads, int32_t* indices) {
  const auto start = std::chrono::steady_clock::now();
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int64_t number = 0; number < batch; ++number) {
    const Cloud cloud{points + 3 * number * size, static_cast<size_t>(size)};
    const Tree tree = build(cloud, kLeafSize, 1);
    Collector found{radius * radius, {}};
    for (const int64_t center : order_of(tree)) {
      if (center >= num_centers) continue;
      found.pairs.clear();
      tree.findNeighbors(found, cloud.points + 3 * center, {});
      std::ranges::sort(found.pairs, {}, &Pair::index);
      int32_t* row = indices + (number * num_centers + center) * nsample;
      for (int64_t i = 0; i < nsample; ++i) {
        row[i] = found.pairs[i < std::ssize(found.pairs) ? i : 0].index;
      }
    }
  }
  return seconds_since(start);
}
