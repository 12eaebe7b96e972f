#pragma once

// The two passes of a periodic radius search on the cell list. Each gathers the images around a bin
// once, and then tests its queries one by one.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "backends/cpu/search/groups.h"
#include "backends/cpu/search/image_block.h"
#include "backends/cpu/search/image_buffer.h"
#include "backends/cpu/search/row_writer.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// Queries that lie in one bin.
template <class T>
struct BinGroup {
  int32_t cloud = 0;
  Bin bin{};
  int size = 0;
  std::array<Probe<T>, kMaxGroup> probes;
  std::array<Shift3, kMaxGroup> shifts;
};

/// Calls `body(group)` for the queries at some slots, and `skip(query)` for those in no bin.
template <class T, class Body, class Skip>
NF_INLINE void for_each_bin(const SearchProblem<T>& problem, const CellListView<T>& list,
                            Range slots, Body body, Skip skip) {
  BinGroup<T> group;
  std::array<QueryPlace, kMaxGroup> places;
  for (int64_t first = slots.begin; first < slots.end;) {
    allow_interruption();
    // A bucket may hold several bins.
    uint64_t left = 0;
    int size = 0;
    for (; size < kMaxGroup && first + size < slots.end &&
           list.query_buckets[first + size] == list.query_buckets[first];
         ++size) {
      places[size] = list.place(problem.queries, list.queries[first + size]);
      if (places[size].cloud >= 0) {
        left |= uint64_t{1} << size;
      } else {
        skip(list.query_at(first + size));
      }
    }
    while (left != 0) {
      const QueryPlace& leader = places[std::countr_zero(left)];
      group.cloud = leader.cloud;
      group.bin = leader.bin;
      group.size = 0;
      for (uint64_t others = left; others != 0;) {
        const int at = pop_bit(others);
        if (!places[at].shares_bin(leader)) continue;
        left ^= uint64_t{1} << at;
        group.probes[group.size] = problem.probe(list.queries[first + at]);
        group.shifts[group.size++] = places[at].shift;
      }
      body(group);
    }
    first += size;
  }
}

/// Fills rows on one thread.
template <class T>
class CellFiller {
 public:
  CellFiller(const SearchProblem<T>& problem, const CellListView<T>& list, const Rows<T>& rows,
             T* memory, const ImageBuffer<T>& buffer)
      : problem_(&problem),
        list_(&list),
        rows_(&rows),
        block_(problem, list, memory),
        buffer_(buffer) {}

  void fill(const BinGroup<T>& group) {
    std::array<int64_t, kMaxGroup> next;
    for (int i = 0; i < group.size; ++i) next[i] = rows_->splits[group.probes[i].site.index];
    const bool took_all = block_.gather(group.cloud, group.bin, AllBins{}, [&](bool complete) {
      for (int i = 0; i < group.size; ++i) {
        if (i + 1 < group.size) look_ahead(group.probes[i + 1].site.index);
        const Probe<T>& probe = group.probes[i];
        if (!needs_whole_row(probe)) {
          next[i] += write(probe, next[i], block_.template match<true>(probe, group.shifts[i]));
        } else if (complete) {
          collect(probe, group.shifts[i]);
          write_whole_row(probe);
        }
      }
    });
    for (int i = 0; i < group.size && !took_all; ++i) {
      if (needs_whole_row(group.probes[i])) fill_alone(group, i);
    }
  }

 private:
  /// For a row to be cut or sorted whose candidates take several blocks.
  void fill_alone(const BinGroup<T>& group, int member) {
    Probe<T> probe = group.probes[member];
    const int32_t query = probe.site.index;
    const int64_t nearest = rows_->nearest(rows_->counts[query], rows_->slots(query).size());
    if (rows_->slots(query).size() == 0) return;
    for (int number = 0; number < BinRound::kCount; ++number) {
      block_.gather(group.cloud, group.bin, list_->round(*problem_, probe, number),
                    [&](bool) { collect(probe, group.shifts[member]); });
      if (buffer_.size() <= nearest) continue;
      buffer_.keep_first(Sort::distance, nearest);
      probe.cutoff.limit = buffer_.back().distance;
    }
    write_whole_row(probe);
  }

  NF_INLINE void look_ahead(int32_t query) const {
    prefetch_row(*rows_, query);
    const Range slots = rows_->slots(query);
    const int64_t dim = problem_->points.dim;
    prefetch(rows_->shifts + (slots.begin * dim), slots.size() * dim * int64_t{sizeof(int32_t)},
             16 * kCacheLine);
  }

  [[nodiscard]] NF_INLINE bool needs_whole_row(const Probe<T>& probe) const {
    const int32_t query = probe.site.index;
    return rows_->sort != Sort::none ||
           (rows_->may_cut && rows_->slots(query).size() < rows_->counts[query]);
  }

  /// Writes the block's hits from a slot on, and returns their number.
  [[nodiscard]] NF_INLINE int write(const Probe<T>& probe, int64_t first, int count) const {
    const auto dim = static_cast<int>(problem_->points.dim);
    const int32_t base = rows_->index_base(probe);
    int32_t* shifts = rows_->shifts + (first * dim);
    const ImageBlock<T> block = block_;  // which no store can change
    const auto write_as = [&](auto* indices) {
      for (int i = 0; i < count; ++i, shifts += dim) {
        const Image<T, 3> image = block.hit(i);
        indices[first + i] = image.index - base;
        shifts[0] = image.shift[0];
        if (dim > 1) shifts[1] = image.shift[1];
        if (dim > 2) shifts[2] = image.shift[2];
      }
    };
    rows_->indices.wide ? write_as(static_cast<int64_t*>(rows_->indices.data))
                        : write_as(static_cast<int32_t*>(rows_->indices.data));
    write_distances(*rows_, {.begin = first, .end = first + count}, block.distances());
    return count;
  }

  void collect(const Probe<T>& probe, const Shift3& shift) {
    if (rows_->slots(probe.site.index).size() == 0) return;
    const int count = block_.template match<true>(probe, shift);
    for (int i = 0; i < count; ++i) buffer_.add(block_.hit(i));
  }

  void write_whole_row(const Probe<T>& probe) {
    const Range slots = rows_->slots(probe.site.index);
    const int64_t nearest = rows_->nearest(buffer_.size(), slots.size());
    if (rows_->sort != Sort::index || nearest < buffer_.size())
      buffer_.keep_first(Sort::distance, nearest);
    if (rows_->sort == Sort::index) buffer_.keep_first(Sort::index, slots.size());
    buffer_.write(ImageRow<T, 3>::of(*problem_, list_->boxes, *rows_, probe, slots));
    buffer_.clear();
  }

  const SearchProblem<T>* problem_;
  const CellListView<T>* list_;
  const Rows<T>* rows_;
  ImageBlock<T> block_;
  ImageBuffer<T> buffer_;
};

/// The passes, as PortableRows offers them.
class CellRows {
 public:
  static double quickly_counted(const Executor& /*exec*/) { return kQuicklyCounted; }

  template <class T>
  static void count(Executor& exec, const SearchProblem<T>& problem, const CellListView<T>& list,
                    int64_t* counts) {
    const Tasks tasks = plan(exec, problem, 0);
    const auto memory = exec.scratch<T>(ImageBlock<T>::kValues * tasks.num_workers);
    tasks.run([&](int64_t begin, int64_t end, int worker) {
      count_slots(problem, list, {begin, end}, memory.get() + (ImageBlock<T>::kValues * worker),
                  counts);
    });
  }

  template <class T>
  static void fill(Executor& exec, const SearchProblem<T>& problem, const CellListView<T>& list,
                   const Rows<T>& rows) {
    const bool arranges = rows.may_cut || rows.sort != Sort::none;
    const int64_t longest = arranges ? longest_row(rows, problem.queries.size) : 0;
    const Tasks tasks = plan(exec, problem, longest);
    const auto memory = exec.scratch<T>(ImageBlock<T>::kValues * tasks.num_workers);
    const typename ImageBuffer<T>::Memory buffers(exec, longest, tasks.num_workers);
    tasks.run([&](int64_t begin, int64_t end, int worker) {
      CellFiller<T> filler(problem, list, rows, memory.get() + (ImageBlock<T>::kValues * worker),
                           buffers.get(worker));
      for_each_bin(
          problem, list, {begin, end}, [&](const BinGroup<T>& group) { filler.fill(group); },
          [](int32_t) {});
    });
  }

 private:
  /// Beyond two threads, their blocks and buffers take no more memory than the index.
  template <class T>
  static Tasks plan(Executor& exec, const SearchProblem<T>& problem, int64_t buffered) {
    const int64_t sites = int64_t{problem.points.size} + problem.queries.size;
    return exec.plan(problem.queries.size, clamped<int64_t>(problem.queries.size / 64, 64, 2048),
                     2 + (sites / ((ImageBlock<T>::kValues / 16) + buffered)));
  }

  template <class T>
  static void count_slots(const SearchProblem<T>& problem, const CellListView<T>& list, Range slots,
                          T* memory, int64_t* counts) {
    ImageBlock<T> block(problem, list, memory);
    const auto count_group = [&](const BinGroup<T>& group) {
      std::array<int64_t, kMaxGroup> found;
      std::fill_n(found.begin(), group.size, 0);
      block.gather(group.cloud, group.bin, AllBins{}, [&](bool) {
        for (int i = 0; i < group.size; ++i)
          found[i] += block.template match<false>(group.probes[i], group.shifts[i]);
      });
      for (int i = 0; i < group.size; ++i) counts[group.probes[i].site.index] = found[i];
    };
    for_each_bin(problem, list, slots, count_group, [&](int32_t query) { counts[query] = 0; });
  }
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
