#pragma once

// What each spatial index must tell the search: which queries share their candidates
// (`group_end`), and where among the sorted points those lie (`for_each_run`). Candidates come in
// the order of the index's own `walk`, so rows do not depend on how queries are grouped.

#include <array>
#include <cstdint>

#include "algorithms/search/grid.h"
#include "algorithms/search/tree.h"
#include "backends/cpu/search/all_pairs.h"
#include "backends/cpu/search/candidates.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

inline constexpr int kMaxGroup = 64;

/// The queries at some consecutive slots of an index.
template <class T>
struct Group {
  int64_t first_slot;
  int size;
  const Probe<T>* probes;
};

/// The queries of a bucket. Where they are few, those of the next buckets join them: testing more
/// candidates then costs less than gathering again.
template <class T>
int64_t group_end(const SearchProblem<T>& /*problem*/, const GridView<T>& grid, Range slots) {
  constexpr int64_t kFew = kLanes<T> / 2;
  constexpr uint32_t kSpan = 4;
  static_assert(kSpan <= GridHash<T>::kMaxSpan);
  const uint32_t* buckets = grid.query_buckets;
  int64_t end = slots.begin + 1;
  while (end < smaller(slots.begin + kFew, slots.end) &&
         buckets[end] < buckets[slots.begin] + kSpan) {
    ++end;
  }
  while (end < slots.end && buckets[end] == buckets[end - 1]) ++end;
  return end;
}

template <class T, class Visit>
NF_INLINE void for_each_run(const GridView<T>& grid, const Group<T>& group, Visit& visit) {
  constexpr uint32_t kBucketsAhead = 48;
  const uint32_t bucket = grid.query_buckets[group.first_slot];
  const uint32_t span = grid.query_buckets[group.first_slot + group.size - 1] - bucket + 1;
  const uint32_t size = grid.num_points;
  for (int r = grid.hash.first_run; r < grid.hash.end_run; ++r) {
    const Run run = grid.run(bucket, r, span);
    __builtin_prefetch(grid.starts + grid.hash.run_start(bucket + kBucketsAhead, r));
    visit(run.begin, smaller(run.end, size));
    if (run.end > size) visit(0, run.end - size);
  }
}

/// The end of the slots whose queries are in the same cloud as the first.
template <class T>
int64_t cloud_end(const Clouds<T>& queries, const Site<T>* sites, Range slots) {
  if (queries.num_clouds == 1) return slots.end;
  const int64_t cloud = queries.cloud_of(sites[slots.begin].index);
  int64_t end = slots.begin + 1;
  while (end < slots.end && queries.cloud_of(sites[end].index) == cloud) ++end;
  return end;
}

template <class T>
int64_t group_end(const SearchProblem<T>& problem, const AllPairsView<T>& view, Range slots) {
  return cloud_end(problem.queries, view.queries, slots);
}

template <class T, class Visit>
NF_INLINE void for_each_run(const AllPairsView<T>& /*view*/, const Group<T>& group, Visit& visit) {
  visit(group.probes->begin, group.probes->cutoff.end);
}

/// A vector of queries, which walk the tree together.
template <class T>
int64_t group_end(const SearchProblem<T>& problem, const TreeView<T>& tree, Range slots) {
  slots.end = smaller(slots.end, slots.begin + kLanes<T>);
  return cloud_end(problem.queries, tree.queries, slots);
}

/// The leaves that any of the queries reaches, each with its own radius.
template <class T, class Visit>
NF_INLINE void for_each_run(const TreeView<T>& tree, const Group<T>& group, Visit& visit) {
  Vec<T> x{};
  Vec<T> y{};
  Vec<T> z{};
  Vec<T> limit = broadcast(T{-1});
  for (int lane = 0; lane < group.size; ++lane) {
    const Probe<T>& probe = group.probes[lane];
    if (!is_finite(probe.site.x)) continue;
    x[lane] = probe.site.x;
    y[lane] = probe.site.y;
    z[lane] = probe.site.z;
    limit[lane] = probe.cutoff.limit;
  }
  const auto reaches = [&](const Box<T>& box) {
    const Vec<T> dx = lane_max(lane_max(box.low[0] - x, x - box.high[0]), Vec<T>{});
    const Vec<T> dy = lane_max(lane_max(box.low[1] - y, y - box.high[1]), Vec<T>{});
    const Vec<T> dz = lane_max(lane_max(box.low[2] - z, z - box.high[2]), Vec<T>{});
    return at_most(distances_of<T>(tree.metric, dx, dy, dz), limit) != 0;
  };
  const Range cloud{.begin = group.probes->begin, .end = group.probes->cutoff.end};
  tree.for_each_leaf(cloud, reaches, [&](Range leaf) { visit(leaf.begin, leaf.end); });
}

/// Collects runs of sites, and calls `consume(block, complete)` when the block is full and at the
/// end. `complete` tells that this block is the only one.
template <class T, class Consume>
class Gatherer {
 public:
  Gatherer(const Site<T>* sites, int64_t num_sites, const Candidates<T>& block, Consume consume)
      : sites_(sites), num_sites_(num_sites), block_(block), consume_(consume) {}

  NF_INLINE void operator()(int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; at += kLanes<T>) {
      if (block_.size >= Candidates<T>::kCapacity) {
        allow_interruption();
        complete_ = false;
        flush();
      }
      const auto count = static_cast<int>(smaller<int64_t>(end - at, kLanes<T>));
      if (at + kLanes<T> <= num_sites_) {
        prefetch(sites_ + at + kSitesAhead, kSitesBytes, kSitesBytes);
        block_.append(sites_ + at, count);
      } else {
        append_last(at, count);
      }
    }
  }

  /// Returns whether one block took all.
  bool finish() {
    flush();
    return complete_;
  }

 private:
  // From group to group, each run moves on through the sites in steps too irregular for the
  // processor's own prefetching.
  static constexpr int64_t kSitesAhead = 32;
  static constexpr int64_t kSitesBytes = kLanes<T> * sizeof(Site<T>);

  __attribute__((noinline)) void flush() {
    block_.pad();
    consume_(block_, complete_);
    block_.size = 0;
  }

  __attribute__((noinline)) void append_last(int64_t at, int count) {
    std::array<Site<T>, kLanes<T>> padded{};
    std::memcpy(padded.data(), sites_ + at, count * sizeof(Site<T>));
    block_.append(padded.data(), count);
  }

  const Site<T>* sites_;
  int64_t num_sites_;
  Candidates<T> block_;
  Consume consume_;
  bool complete_ = true;
};

/// Passes the candidates of a group to `consume`, as Gatherer does, by way of the empty `block`.
template <class T, class View, class Consume>
bool gather(const SearchProblem<T>& problem, const View& index, const Group<T>& group,
            const Candidates<T>& block, Consume consume) {
  Gatherer<T, Consume> gatherer(index.points, problem.points.size, block, consume);
  for_each_run(index, group, gatherer);
  return gatherer.finish();
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
