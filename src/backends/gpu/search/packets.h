#pragma once

// How the queries of a selection are shared among warps, and where each warp begins to look.

#include <cstdint>

#include "algorithms/search/tree.h"
#include "backends/gpu/search/kd_blocks.h"

namespace nearfield::gpu {

/// Up to here a cloud is not sorted: testing all pairs takes less time than the sort's launches.
inline constexpr int32_t kSmallCloud = 512;

/// The queries of a warp follow each other in the tree's order. The leaf at their place and its
/// closest kin are the seeds, whose points bound the rest of the search.
template <class T>
struct Packets {
  int size;
  bool is_seeded;
  const int32_t* homes;  ///< Null if the queries are the points.

  [[nodiscard]] NF_DEVICE int32_t home(int64_t packet) const {
    return homes != nullptr ? homes[packet] : static_cast<int32_t>(packet * size / kLeafSize);
  }

  /// For rows of some length.
  [[nodiscard]] NF_DEVICE int num_seeds(int k) const {
    return is_seeded ? 2 + (2 * larger(k / kLeafSize, 1)) : 0;
  }
};

/// Finds the leaf nearest to the middle query of each packet. The curve leads to its k-d block.
template <class T>
void find_homes(Executor& exec, const SearchProblem<T>& problem, const TreeView<T>& tree,
                const Curves<T>& curves, int size, int32_t* homes) {
  const int block_leaves = InKdBlocks::size_for(problem.points) / kLeafSize;
  exec.for_each(
      "find_homes", ceil_div(problem.queries.size, size),
      [=] NF_HD(int64_t packet) {
        const Site<T> query =
            tree.queries[smaller<int64_t>((packet * size) + (size / 2), problem.queries.size - 1)];
        const int64_t cloud = problem.queries.cloud_of(query.index);
        const Range leaves = tree.nodes_over(problem.points.range_of(cloud), 0);
        const uint64_t key = curves.key(query, cloud);
        const int64_t after = first_where(leaves.begin + 1, leaves.end, [&](int64_t leaf) {
          const int64_t middle = (leaf * kLeafSize) + (kLeafSize / 2);
          return curves.key(tree.points[middle], cloud) >= key;
        });
        const int64_t end = smaller(after + block_leaves, leaves.end);
        int64_t home = after - 1;
        T least = kInfinity<T>;
        for (int64_t leaf = larger(after - block_leaves, leaves.begin); leaf < end; ++leaf) {
          if (leaf % 4 == 0 && tree.top_level > 0 &&
              !(tree.box(1, leaf / 4).distance(tree.metric, query) < least)) {
            leaf += 3;
          } else if (const T gap = tree.box(0, leaf).distance(tree.metric, query); gap < least) {
            least = gap;
            home = leaf;
          }
        }
        homes[packet] = static_cast<int32_t>(home);
      },
      500);
}

/// Owns the memory behind Packets.
template <class T>
struct PacketPlan {
  Scratch<int32_t> homes;
  Packets<T> packets;

  /// The tree of a `small` cloud is in the given order.
  PacketPlan(Executor& exec, const SearchProblem<T>& problem, const Tree<T>& tree, bool small,
             bool wants_seeds) {
    // Queries that lie far apart among the points share no leaves, and few should still fill the
    // GPU.
    const int64_t num_queries = problem.queries.size;
    const int64_t sharing = small ? kWarpSize : 256 * num_queries / larger(problem.points.size, 1);
    const int64_t filling = num_queries / (8 * exec.processors());
    const auto size = static_cast<int>(clamped<int64_t>(smaller(sharing, filling), 1, kWarpSize));
    // A lone query finds its way down the tree.
    if (wants_seeds && tree.curves.centres && size > 1) {
      homes = exec.scratch<int32_t>(ceil_div(num_queries, size));
      find_homes(exec, problem, tree.view, tree.curves.view, size, homes.get());
    }
    packets = {size, wants_seeds && (problem.self || homes), homes.get()};
  }
};

}  // namespace nearfield::gpu
