#pragma once

// The searches among points with more than three coordinates.

#include <array>
#include <bit>
#include <cstdint>

#include "algorithms/wide/build.h"
#include "algorithms/wide/rows.h"
#include "backends/cpu/search/selector.h"
#include "backends/cpu/search/wide_walk.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// Some queries that follow each other, and what becomes of their pairs. That is a virtual call, so
/// that there is one walk to compile for all uses.
template <class T>
class WideGroup {
 public:
  WideGroup(const SearchProblem<T>& problem, const WideView<T>& tree)
      : problem_(&problem), tree_(&tree) {}
  WideGroup(const WideGroup&) = delete;
  WideGroup& operator=(const WideGroup&) = delete;
  virtual ~WideGroup() = default;

  void search(Range slots, int most_queries, Sort order) {
    for (int64_t first = slots.begin; first < slots.end; first += most_queries) {
      allow_interruption();
      const auto size = static_cast<int>(smaller<int64_t>(slots.end - first, most_queries));
      for (int q = 0; q < size; ++q)
        begin(q, probes_[q] = problem_->probe(tree_->queries[first + q]));
      const Metric metric = problem_->metric;
      if (metric == Metric::l2) walk<Metric::l2>(size, order);
      if (metric == Metric::l1) walk<Metric::l1>(size, order);
      if (metric == Metric::linf) walk<Metric::linf>(size, order);
      for (int q = 0; q < size; ++q) end(q, probes_[q]);
    }
  }

 protected:
  /// The points of a leaf, of which those in `near` are within a probe's limit.
  struct Leaf {
    const T* distances;
    const int32_t* indices;
    uint32_t near;
  };

  [[nodiscard]] const SearchProblem<T>& problem() const { return *problem_; }

  /// A bit for each point that a probe with no cut keeps.
  [[nodiscard]] NF_INLINE uint32_t kept(const Probe<T>& probe, const Leaf& leaf) const {
    uint32_t allowed = 0;
    NF_UNROLL
    for (int at = 0; at < kWide; at += kLanes<int32_t>) {
      const Vec<int32_t> index = load(leaf.indices + at);
      allowed |= mask_of((index >= probe.lowest) & (index != probe.excluded)) << at;
    }
    return allowed & distinct(probe, leaf);
  }

  /// Those in `near`, without the coincident ones if they are excluded.
  [[nodiscard]] NF_INLINE uint32_t distinct(const Probe<T>& probe, const Leaf& leaf) const {
    uint32_t near = leaf.near;
    for (uint32_t left = problem_->exclude_coincident ? near : 0; left != 0; left &= left - 1) {
      const int at = std::countr_zero(left);
      if (!problem_->keeps(probe, leaf.distances[at], leaf.indices[at])) near ^= 1U << at;
    }
    return near;
  }

  /// Calls `keep(pair)` for those that the probe keeps.
  template <class Keep>
  NF_INLINE void for_each_pair(const Probe<T>& probe, const Leaf& leaf, Keep keep) const {
    for (uint32_t left = leaf.near; left != 0; left &= left - 1) {
      const int at = std::countr_zero(left);
      const Pair<T> pair{leaf.distances[at], leaf.indices[at]};
      if (problem_->keeps(probe, pair.distance, pair.index)) keep(pair);
    }
  }

 private:
  struct Visit {
    WideGroup* group;

    NF_INLINE void operator()(int q, int64_t leaf, const WideDistances<T>& lanes,
                              uint32_t near) const {
      std::array<T, kWide> distances;
      store(distances.data(), lanes);
      group->add(q, group->probes_[q],
                 {distances.data(), group->tree_->order + (leaf * kWide), near});
    }
  };

  virtual void begin(int q, Probe<T>& probe) = 0;
  virtual void add(int q, Probe<T>& probe, const Leaf& leaf) = 0;
  virtual void end(int q, const Probe<T>& probe) = 0;

  template <Metric kMetric>
  void walk(int size, Sort order) {
    WideWalk<T, kMetric, Visit>(*problem_, *tree_, probes_.data(), size, order, {this});
  }

  const SearchProblem<T>* problem_;
  const WideView<T>* tree_;
  std::array<Probe<T>, kWideGroup> probes_{};
};

template <class T>
class WideCounter final : public WideGroup<T> {
 public:
  WideCounter(const SearchProblem<T>& problem, const WideView<T>& tree, int64_t* counts)
      : WideGroup<T>(problem, tree), counts_(counts) {}

 private:
  void begin(int q, Probe<T>& /*probe*/) override { found_[q] = 0; }

  void add(int q, Probe<T>& probe, const WideGroup<T>::Leaf& leaf) override {
    found_[q] += std::popcount(this->kept(probe, leaf));
  }

  void end(int q, const Probe<T>& probe) override { counts_[probe.site.index] = found_[q]; }

  int64_t* counts_;
  std::array<int64_t, kWideGroup> found_{};
};

template <class T>
class WideFiller final : public WideGroup<T> {
 public:
  WideFiller(const SearchProblem<T>& problem, const WideView<T>& tree, const Rows<T>& rows)
      : WideGroup<T>(problem, tree), rows_(&rows) {}

 private:
  void begin(int q, Probe<T>& probe) override {
    own_[q] = begin_row(this->problem(), *rows_, probe);
    const Range slots = rows_->slots(probe.site.index);
    const bool is_direct =
        rows_->sort == Sort::none && slots.size() == rows_->counts[probe.site.index];
    prefetch_row(*rows_, probe.site.index);
    next_[q] = is_direct ? slots.begin : -1;
  }

  void add(int q, Probe<T>& probe, const WideGroup<T>::Leaf& leaf) override {
    if (next_[q] < 0) {
      this->for_each_pair(probe, leaf, [&](const Pair<T>& pair) { own_[q].add(pair, probe); });
      return;
    }
    const uint32_t kept = this->kept(probe, leaf);
    int size = 0;
    NF_UNROLL
    for (int at = 0; at < kWide; at += kLanes<T>) {
      const LaneMask lanes = (kept >> at) & ((1U << kLanes<T>)-1);
      store_selected(&distances_[size], load(leaf.distances + at), lanes);
      store_selected(&indices_[size], load_as<LaneInt<T>>(leaf.indices + at), lanes);
      size += count_lanes(lanes);
    }
    write_pairs(*rows_, {.begin = next_[q], .end = next_[q] + size},
                {distances_.data(), indices_.data()}, rows_->index_base(probe));
    next_[q] += size;
  }

  void end(int q, const Probe<T>& /*probe*/) override { own_[q].finish(); }

  const Rows<T>* rows_;
  std::array<HeapRow<T>, kWideGroup> own_{};
  std::array<int64_t, kWideGroup>
      next_{};  // slot of a row that takes its pairs as they come, or -1
  std::array<T, kWide + (2 * kLanes<T>)> distances_{};
  std::array<LaneInt<T>, kWide + (2 * kLanes<T>)> indices_{};
};

template <class T>
class WideSelector final : public WideGroup<T> {
 public:
  WideSelector(const SearchProblem<T>& problem, const WideView<T>& tree, const FixedRows<T>& rows,
               const Selector<T>::Buffers& buffers, int first_buffer, int count)
      : WideGroup<T>(problem, tree), rows_(&rows) {
    for (int q = 0; q < count; ++q) selectors_[q] = buffers.get(rows, first_buffer + q);
  }

 private:
  using Index = LaneInt<T>;

  void begin(int q, Probe<T>& probe) override {
    if (rows_->is_finished(probe.site.index)) probe.cutoff.limit = -1;
    prefetch_fixed_row(*rows_, probe.site.index);
    selectors_[q].start(probe.cutoff, true);
  }

  void add(int q, Probe<T>& probe, const WideGroup<T>::Leaf& leaf) override {
    const uint32_t near = this->distinct(probe, leaf);
    Selector<T>& selector = selectors_[q];
    NF_UNROLL
    for (int at = 0; at < kWide; at += kLanes<T>) {
      selector.add(load(leaf.distances + at), load_as<Index>(leaf.indices + at),
                   (near >> at) & ((1U << kLanes<T>)-1));
    }
    if (!selector.is_full()) return;
    selector.cut();
    probe.cutoff = selector.cutoff();
  }

  void end(int q, const Probe<T>& probe) override {
    if (rows_->is_finished(probe.site.index)) return;
    selectors_[q].cut();
    selectors_[q].write(probe);
  }

  const FixedRows<T>* rows_;
  std::array<Selector<T>, kWideGroup> selectors_{};
};

/// The passes, as PortableRows offers them.
struct WideRows {
  static double quickly_counted(const Executor& /*exec*/) { return kQuicklyCounted; }

  template <class T>
  static void count(Executor& exec, const SearchProblem<T>& problem, const WideView<T>& tree,
                    int64_t* counts) {
    exec.for_blocks(problem.queries.size, kQueriesPerTask, [&](int64_t begin, int64_t end, int) {
      WideCounter<T>(problem, tree, counts).search({begin, end}, kWideGroup, Sort::none);
    });
  }

  template <class T>
  static void fill(Executor& exec, const SearchProblem<T>& problem, const WideView<T>& tree,
                   const Rows<T>& rows) {
    const Sort order = rows.max_neighbors < kLargest<int64_t> ? Sort::distance : Sort::none;
    exec.for_blocks(problem.queries.size, kQueriesPerTask, [&](int64_t begin, int64_t end, int) {
      WideFiller<T>(problem, tree, rows).search({begin, end}, kWideGroup, order);
    });
    fill_row_cut_twice(exec, problem, tree, rows);
  }

  /// Whole groups, so that the order within a row does not depend on the threads.
  static constexpr int kQueriesPerTask = 2 * kWideGroup;
};

template <class T>
void select_in_wide_tree(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  const WideTree<T> tree = build_wide_tree(exec, problem, args.tree);
  const auto rows = FixedRows<T>::of(args);
  const auto size = static_cast<int>(clamped<int64_t>(4096 / rows.k, 4, kWideGroup));
  const Tasks tasks = exec.plan(problem.queries.size, int64_t{2} * size);
  const typename Selector<T>::Buffers buffers(exec, problem, rows, tasks.num_workers * size);
  tasks.run([&](int64_t begin, int64_t end, int worker) {
    WideSelector<T>(problem, tree.view, rows, buffers, worker * size, size)
        .search({begin, end}, size, rows.sort);
  });
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
