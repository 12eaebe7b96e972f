#pragma once

// kNN and ball queries on the tree. Queries come along the curve, so the last one tells how far the
// next will have to look. A walk with that guess as its limit needs no order and mostly ends with
// one short sort. If it finds too many, a careful walk goes nearest first and narrows as it goes.

#include <array>
#include <bit>
#include <cstdint>

#include "backends/cpu/search/all_pairs.h"
#include "backends/cpu/search/lanes.h"
#include "backends/cpu/search/near_leaves.h"
#include "backends/cpu/search/selector.h"
#include "backends/cpu/vector_executor.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// With `kPlain`, the metric is L2 and coincident points are kept.
template <class T, bool kPlain>
class TreeSelector {
 public:
  TreeSelector(const SearchProblem<T>& problem, const TreeView<T>& tree, const FixedRows<T>& rows,
               const Selector<T>& selector)
      : problem_(&problem), tree_(&tree), rows_(&rows), selector_(selector) {}

  /// Calls `visit(slot)` for the slots whose query is `wanted`. It is to search for that query.
  template <class Wanted, class Visit>
  NF_INLINE void for_slots(Range slots, Wanted wanted, Visit visit) {
    for (int64_t first = slots.begin; first < slots.end; first += kGroup) {
      Box<T> region;
      uint32_t left = 0;
      for (int at = 0; at < smaller<int64_t>(kGroup, slots.end - first); ++at) {
        const Site<T>& query = tree_->queries[first + at];
        if (!wanted(query)) continue;
        left |= 1U << at;
        region.include(Box<T>::of(query));
      }
      near_.move_to(region, std::popcount(left));
      for (; left != 0; left &= left - 1) visit(first + std::countr_zero(left));
    }
    near_.move_to({}, 0);
  }

  void fill_row(const Site<T>& query) {
    const Probe<T> probe = problem_->probe(query);
    find(probe).write(probe);
  }

  /// The pairs of the probe, in order, until the next call.
  NF_INLINE const Selector<T>& find(const Probe<T>& probe) {
    const Site<T>& query = probe.site;
    const bool same = has_result_ && query.x == probe_.site.x && query.y == probe_.site.y &&
                      query.z == probe_.site.z && probe.begin == probe_.begin &&
                      probe.cutoff.end == probe_.cutoff.end &&
                      probe.cutoff.limit == probe_.cutoff.limit;
    probe_ = probe;
    if (!same) search();
    has_result_ = true;
    return selector_;
  }

 private:
  using Index = LaneInt<T>;
  using Distances = std::array<T, BoxBlock<T>::kSize>;
  static constexpr int kTries = 3;
  static constexpr int kGroup = 16;

  [[nodiscard]] NF_INLINE Metric metric() const { return kPlain ? Metric::l2 : problem_->metric; }

  void search() {
    Cutoff<T> cutoff = probe_.cutoff;
    selector_.start(cutoff, false);
    if (!is_finite(probe_.site.x)) return;
    const int top = tree_->wide_top();
    const Range cloud{.begin = probe_.begin, .end = cutoff.end};
    if (cloud.begin != cloud_.begin || cloud.end != cloud_.end) {
      cloud_ = cloud;
      for (int level = 0; level <= top; level += 2)
        nodes_[level / 2] = tree_->nodes_over(cloud, level);
    }

    T limit = rows_->sort == Sort::index ? cutoff.limit : guess_;
    for (int tries = 0; tries < kTries && limit < kInfinity<T>; ++tries) {
      const bool whole = !(limit < cutoff.limit);
      selector_.start(
          {.limit = whole ? cutoff.limit : limit, .last_tie = cutoff.last_tie, .end = cutoff.end},
          false);
      const bool is_listed = kPlain && near_.cover(*tree_, cloud, selector_.cutoff().limit);
      const bool complete = is_listed ? sweep_listed() : sweep(top, 0);
      if (!complete || whole || selector_.size() >= selector_.wanted()) {
        selector_.cut();
        if (complete) return learn();
        cutoff = selector_.cutoff();
        break;
      }
      if (limit == 0) break;
      limit *= smaller(margin() * static_cast<T>(selector_.wanted()) /
                           static_cast<T>(selector_.size() + 1),
                       T{4}) +
               static_cast<T>(0.125);
    }
    selector_.start(cutoff, true);
    descend(top, 0);
    selector_.cut();
    learn();
  }

  /// By how much a guess exceeds the last distance. The fewer the pairs, the more that varies.
  [[nodiscard]] NF_INLINE T margin() const {
    return distance_term(
        metric(), 1 + (static_cast<T>(0.75) / std::sqrt(static_cast<T>(selector_.wanted()))));
  }

  NF_INLINE void learn() { guess_ = selector_.cutoff().limit * margin(); }

  /// A bit for each box of a block that lies within the limit.
  NF_INLINE LaneMask test(int level, int64_t number, Distances& distances) const {
    box_distances(metric(), tree_->block(level, number), probe_.site, distances.data());
    const Vec<T> limit = broadcast(selector_.cutoff().limit);
    LaneMask near = 0;
    NF_UNROLL
    for (int at = 0; at < BoxBlock<T>::kSize; at += kLanes<T>) {
      near |= at_most(load(&distances[at]), limit) << at;
    }
    return near & boxes_among(nodes_[level / 2], number);
  }

  NF_INLINE void add_leaf(int64_t leaf) {
    const Site<T> query = probe_.site;
    const Cutoff<T> cutoff = selector_.cutoff();
    const int32_t begin = probe_.begin;
    const Site<T>* sites = tree_->points + (leaf * kLeafSize);
    NF_UNROLL
    for (int at = 0; at < kLeafSize; at += kLanes<T>) {
      const auto points = SiteLanes<T>::of(sites + at);
      const Vec<T> dx = points.x - query.x;
      const Vec<T> dy = points.y - query.y;
      const Vec<T> dz = points.z - query.z;
      const Vec<T> distance = distances_of<T>(metric(), dx, dy, dz);
      const Vec<Index> outside = (points.index - begin) | (cutoff.end - 1 - points.index);
      LaneMask kept = at_most(distance, broadcast(cutoff.limit)) & ~mask_of(outside);
      if (!kPlain && problem_->exclude_coincident) {
        kept &= ~at_most(distances_of<T>(Metric::l1, dx, dy, dz), Vec<T>{});
      }
      selector_.add(distance, points.index, kept);
    }
  }

  /// Takes all within the limit. Returns false as soon as that is too many.
  bool sweep(int level, int64_t number) {  // NOLINT(misc-no-recursion)
    Distances distances;
    for (LaneMask left = test(level, number, distances); left != 0; left &= left - 1) {
      const int child = std::countr_zero(left);
      const int64_t node = (16 * number) + child;
      if (!kPlain && !tree_->box(level, node).matters(*problem_, probe_, distances[child]))
        continue;
      if (level == 0) {
        add_leaf(node);
        if (selector_.is_full()) return false;
      } else if (!sweep(level - 2, node)) {
        return false;
      }
    }
    return true;
  }

  NF_INLINE bool sweep_listed() {
    for (uint64_t left = near_.within(probe_.site, selector_.cutoff().limit); left != 0;
         left &= left - 1) {
      add_leaf(near_.leaf(std::countr_zero(left)));
      if (selector_.is_full()) return false;
    }
    return true;
  }

  void descend(int level, int64_t number) {  // NOLINT(misc-no-recursion)
    const BoxBlock<T>& block = tree_->block(level, number);
    Distances distances;
    for (LaneMask left = test(level, number, distances); left != 0;) {
      int best = std::countr_zero(left);
      for (LaneMask others = left & (left - 1); others != 0; others &= others - 1) {
        const int other = std::countr_zero(others);
        if (comes_before<T>(rows_->sort, {distances[other], block.first[other]},
                            {distances[best], block.first[best]})) {
          best = other;
        }
      }
      left ^= 1U << best;
      if (rows_->sort != Sort::index && distances[best] > selector_.cutoff().limit) return;
      if (!selector_.cutoff().admits(distances[best], block.first[best])) continue;
      if (!kPlain && !block.get(best).matters(*problem_, probe_, distances[best])) continue;
      if (level > 0) {
        descend(level - 2, (16 * number) + best);
      } else {
        add_leaf((16 * number) + best);
        if (selector_.is_full()) selector_.cut();
      }
    }
  }

  NearLeaves<T> near_;
  Probe<T> probe_{};
  const SearchProblem<T>* problem_;
  const TreeView<T>* tree_;
  const FixedRows<T>* rows_;
  Selector<T> selector_;
  Range cloud_{};
  std::array<Range, (TreeShape::kMaxLevels + 1) / 2> nodes_{};  // over that cloud
  T guess_ = kInfinity<T>;
  bool has_result_ = false;
};

template <class T, bool kPlain>
void select_slots(const SearchProblem<T>& problem, const TreeView<T>& tree,
                  const FixedRows<T>& rows, const Selector<T>& selector, Range slots) {
  TreeSelector<T, kPlain> search(problem, tree, rows, selector);
  search.for_slots(
      slots, [&](const Site<T>& query) { return !rows.is_finished(query.index); },
      [&](int64_t slot) {
        if (slot + 2 < slots.end) prefetch_fixed_row(rows, tree.queries[slot + 2].index);
        search.fill_row(tree.queries[slot]);
      });
}

/// `select_by_tree` for up to three coordinates.
template <class T>
void simd_select_by_tree(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  // Sorting a point takes about as long as testing a few hundred pairs.
  const bool small = has_few_pairs(problem, 6 * kLanes<T>);
  VectorExecutor vectors(exec.context());
  const Tree<T> tree =
      build_tree(vectors, problem, args.tree, small ? TreeOrder::given : TreeOrder::curve);
  const auto rows = FixedRows<T>::of(args);
  const Tasks tasks = exec.plan(problem.queries.size, clamped<int64_t>(4096 / rows.k, 8, 256));
  const typename Selector<T>::Buffers buffers(exec, problem, rows, tasks.num_workers);
  const bool plain = problem.metric == Metric::l2 && !problem.exclude_coincident;
  tasks.run([&](int64_t begin, int64_t end, int worker) {
    (plain ? select_slots<T, true> : select_slots<T, false>)(problem, tree.view, rows,
                                                             buffers.get(rows, worker),
                                                             {.begin = begin, .end = end});
  });
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
