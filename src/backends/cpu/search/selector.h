#pragma once

// Keeps the first k pairs of one query. Candidates under the cutoff pile up in a buffer, and when
// that is full a partial sort drops all but k and tightens the cutoff.

#include <cstdint>

#include "algorithms/search/select.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/search/row_writer.h"
#include "backends/cpu/search/sort_pairs.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// It leaves the query's own index in, and keeps one pair more to make up for it. So what it holds
/// also serves any other query at the same place.
template <class T>
class Selector {
 public:
  using Index = LaneInt<T>;

  /// Memory for some selectors.
  class Buffers {
   public:
    Buffers(Executor& exec, const SearchProblem<T>& problem, const FixedRows<T>& rows, int count)
        : wanted_(smaller<int64_t>(rows.k, problem.points.size) + (problem.exclude_self ? 1 : 0)),
          stride_(((ceil_div(room_for(wanted_), kLanes<T>) + 4) * kLanes<T>)+64),
          distances_(exec.scratch<T>(2 * stride_ * count)),
          indices_(exec.scratch<Index>(2 * stride_ * count)) {}

    [[nodiscard]] Selector get(const FixedRows<T>& rows, int64_t number) const {
      const auto pairs = PairArrays<T>{distances_.get(), indices_.get()}.from(2 * stride_ * number);
      return {rows, pairs, pairs.from(stride_), larger<int64_t>(wanted_, 1)};
    }

   private:
    int64_t wanted_;
    int64_t stride_;
    Scratch<T> distances_;
    Scratch<Index> indices_;
  };

  Selector() = default;

  Selector(const FixedRows<T>& rows, PairArrays<T> pairs, PairArrays<T> spare, int64_t wanted)
      : rows_(&rows), pairs_(pairs), spare_(spare), wanted_(wanted) {}

  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] const Index* indices() const { return pairs_.index; }
  [[nodiscard]] int64_t wanted() const { return wanted_; }
  [[nodiscard]] const Cutoff<T>& cutoff() const { return cutoff_; }

  /// With `eager`, it tightens the cutoff as soon as it can.
  NF_INLINE void start(const Cutoff<T>& cutoff, bool eager) {
    cutoff_ = cutoff;
    size_ = 0;
    full_at_ = eager ? wanted_ : room_for(wanted_);
  }

  /// Takes the lanes of the mask. Up to 64 pairs may come between two calls of `is_full`.
  NF_INLINE void add(Vec<T> distance, Vec<Index> index, LaneMask kept) {
    const int64_t size = size_;
    const PairArrays<T> to = pairs_.from(size);
    store_selected(to.distance, distance, kept);
    store_selected(to.index, index, kept);
    size_ = size + count_lanes(kept);
  }

  [[nodiscard]] NF_INLINE bool is_full() const { return size_ >= full_at_; }

  /// Sorts the pairs that stay, and drops the others.
  void cut() {
    if (rows_->sort == Sort::index) {
      PairSorter<T, Sort::index>(pairs_, spare_).sort({.end = size_}, wanted_);
    } else {
      PairSorter<T, Sort::distance>(pairs_, spare_).sort({.end = size_}, wanted_);
    }
    full_at_ = wanted_ + larger<int64_t>(wanted_ / 2, 8);
    if (size_ < wanted_) return;
    size_ = wanted_;
    cutoff_.stop_at(rows_->sort, pairs_.distance[size_ - 1],
                    static_cast<int32_t>(pairs_.index[size_ - 1]));
  }

  /// After `cut`: writes and pads the probe's row.
  NF_INLINE void write(const Probe<T>& probe) const {
    const Range slots = rows_->slots(probe.site.index);
    const int32_t base = rows_->index_base(probe);
    int64_t own = probe.excluded < 0 ? size_ : 0;
    while (own < size_ && pairs_.index[own] != probe.excluded) ++own;
    const int64_t middle = smaller(slots.begin + own, slots.end);
    const int64_t end = own < size_ ? smaller(slots.begin + size_ - 1, slots.end) : middle;
    write_pairs(*rows_, {.begin = slots.begin, .end = middle}, pairs_, base);
    if (middle < end)
      write_pairs(*rows_, {.begin = middle, .end = end}, pairs_.from(own + 1), base);
    rows_->pad({.begin = end, .end = slots.end});
  }

 private:
  static int64_t room_for(int64_t wanted) { return (4 * wanted) + 32; }

  const FixedRows<T>* rows_ = nullptr;
  PairArrays<T> pairs_{}, spare_{};
  int64_t wanted_ = 0;
  int64_t size_ = 0;
  int64_t full_at_ = 0;
  Cutoff<T> cutoff_{};
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
