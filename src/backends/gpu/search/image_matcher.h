#pragma once

// The candidates and the pairs of a periodic radius search on the cell list.

#include <cstdint>

#include "algorithms/periodic/cell_list.h"
#include "algorithms/periodic/rows.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

template <class T>
struct ImageProbe : Probe<T> {
  Shift3 shift;  ///< As Wrapped has it.
};

/// Up to 32 of the bins around a query as one sequence, as in RunCandidates.
template <class T>
class BinCandidates {
 public:
  /// The image of a point in one cell.
  struct Candidate {
    Site<T> site;
    Shift3 shift;    ///< For a query in the cell at the origin.
    int32_t barred;  ///< The query that does not keep it, or -1.
  };

  /// `wanted` is like AllBins.
  template <class Wanted>
  NF_DEVICE BinCandidates(const SearchProblem<T>& problem, const CellListView<T>& list,
                          int32_t cloud, const Bin& bin, int32_t first, const Wanted& wanted)
      : list_(list), lattice_(list.boxes.lattice(cloud)) {
    const Range own = problem.points.range_of(cloud);
    begin_ = static_cast<int32_t>(own.begin);
    count_ = static_cast<uint32_t>(own.size());
    Run run{0, 0};
    Shift3 cell{};
    const Bins<T>& bins = list.bins[cloud];
    const Shift3 away = bins.away_of(first + lane_id());
    if (first + lane_id() < bins.num_near && wanted(away)) {
      Bin near;
#pragma unroll
      for (int row = 0; row < 3; ++row) {
        const auto step = bins.step(row, bin[row], away[row]);
        near[row] = step.bin;
        cell[row] = step.cell;
      }
      run = list.run(near, cloud);
    }
    shift_ = lattice_.shift_to(cell);
    barring_ = ballot(!keeps_own_image(problem, shift_));
    end_ = warp_prefix_sum(run.end - run.begin);
    to_position_ = run.end - end_;
    size_ = shuffle(end_, kWarpSize - 1);
  }

  [[nodiscard]] NF_DEVICE uint32_t size() const { return size_; }
  [[nodiscard]] NF_DEVICE const Lattice<T, 3>& lattice() const { return lattice_; }

  /// Past the end, and from another cloud, one that matches nothing.
  [[nodiscard]] NF_DEVICE Candidate operator[](uint32_t at) const {
    int run = 0;
#pragma unroll
    for (int step = kWarpSize / 2; step > 0; step /= 2) {
      if (at >= shuffle(end_, run + step - 1)) run += step;
    }
    const uint32_t to_position = shuffle(to_position_, run);
    const uint32_t position = at < size_ ? at + to_position : 0;
    Candidate found{list_.points[position], list_.shift_at(position), -1};
#pragma unroll
    for (int row = 0; row < 3; ++row)
      found.shift[row] = shuffle(shift_[row], run) - found.shift[row];
    if (((barring_ >> run) & 1U) != 0) found.barred = found.site.index;
    if (at >= size_ || static_cast<uint32_t>(found.site.index - begin_) >= count_) {
      found.site.x = found.site.y = found.site.z = kNaN<T>;
    }
    return found;
  }

 private:
  const CellListView<T>& list_;
  const Lattice<T, 3>& lattice_;
  Shift3 shift_;  // of this lane's bin
  unsigned barring_;
  uint32_t end_, to_position_, size_;
  int32_t begin_;  // of the cloud
  uint32_t count_;
};

/// As for the grid: bin by bin.
template <int kBatch, class T, class Visit>
NF_DEVICE void visit_candidates(const SearchProblem<T>& problem, const CellListView<T>& list,
                                int64_t first_slot, const ImageProbe<T>* /*probes*/,
                                unsigned active, Visit visit) {
  QueryPlace own{.cloud = -1, .bin = {}, .shift = {}};
  if (((active >> lane_id()) & 1U) != 0)
    own = list.place(problem.queries, list.queries[first_slot + lane_id()]);
  for (active = ballot(own.cloud >= 0); active != 0;) {
    const int leader = lowest_bit(active);
    const int32_t cloud = shuffle(own.cloud, leader);
    const Bin bin{shuffle(own.bin[0], leader), shuffle(own.bin[1], leader),
                  shuffle(own.bin[2], leader)};
    const unsigned group = ballot(own.shares_bin({cloud, bin, {}}));
    active ^= group;
    for (int32_t first = 0; first < list.bins[cloud].num_near; first += kWarpSize) {
      visit(BinCandidates<T>(problem, list, cloud, bin, first, AllBins{}), group);
    }
  }
}

/// See long_rows.h.
template <class T, class Visit>
NF_DEVICE void visit_nearest_first(const SearchProblem<T>& problem, const CellListView<T>& list,
                                   int64_t /*slot*/, const ImageProbe<T>& probe, Visit visit) {
  const QueryPlace own = list.place(problem.queries, probe.site);
#pragma unroll 1
  for (int number = 0; number < BinRound::kCount; ++number) {
    const BinRound round = list.round(problem, probe, number);
    for (int32_t first = 0; first < list.bins[own.cloud].num_near; first += kWarpSize) {
      visit(BinCandidates<T>(problem, list, own.cloud, own.bin, first, round));
    }
  }
}

/// As SiteMatcher. With `kPlain`, the metric is L2 and coincident images are kept.
template <class T, bool kPlain>
struct ImageMatcher {
  using Value = T;
  using View = CellListView<T>;
  using Query = ImageProbe<T>;
  using Hit = Image<T, 3>;
  using Count = int64_t;

  static constexpr int kHeld = sizeof(T) == 4 ? 4 : 2;
  static constexpr int kPool = 256;
  static constexpr int kResident = 4;
  static constexpr bool kNarrowsProbes = false;

  Metric metric;
  bool exclude_coincident;

  NF_DEVICE static Query query_at(const SearchProblem<T>& problem, const View& list, int64_t slot) {
    const Site<T> site = list.queries[slot];
    return {problem.probe(site), list.place(problem.queries, site).shift};
  }

  NF_DEVICE static ImageRow<T, 3> row_of(const SearchProblem<T>& problem, const View& list,
                                         const Rows<T>& rows, const Probe<T>& probe) {
    return ImageRow<T, 3>::of(problem, list.boxes, rows, probe, rows.slots(probe.site.index));
  }

  template <int kCount>
  class Batch {
   public:
    NF_DEVICE Batch(const ImageMatcher& match, const BinCandidates<T>& candidates, uint32_t first)
        : match_(match), lattice_(candidates.lattice()) {
#pragma unroll
      for (int k = 0; k < kCount; ++k) held_[k] = candidates[first + (k * kWarpSize) + lane_id()];
    }

    /// The offsets stay as long as the queries lie in one cell, which they mostly do.
    NF_DEVICE void meet(const Query& probe) {
      const Shift3& shift = probe.shift;
      if (has_met_ && shift[0] == met_[0] && shift[1] == met_[1] && shift[2] == met_[2]) return;
#pragma unroll
      for (int k = 0; k < kCount; ++k) {
#pragma unroll
        for (int row = 0; row < 3; ++row) held_[k].shift[row] += shift[row] - met_[row];
        offsets_[k] = lattice_.offset(held_[k].shift);
      }
      met_ = shift;
      has_met_ = true;
    }

    NF_DEVICE bool test(int k, const Query& probe, Hit& hit) const {
      const Site<T>& point = held_[k].site;
      const T dx = (point.x - probe.site.x) + offsets_[k][0];
      const T dy = (point.y - probe.site.y) + offsets_[k][1];
      const T dz = (point.z - probe.site.z) + offsets_[k][2];
      hit = {distance_of(kPlain ? Metric::l2 : match_.metric, dx, dy, dz), point.index,
             held_[k].shift};
      const bool differs =
          kPlain || (!match_.exclude_coincident | (dx != 0) | (dy != 0) | (dz != 0));
      return (hit.distance <= probe.cutoff.limit) & (point.index >= probe.lowest) &
             (held_[k].barred != probe.site.index) & differs;
    }

   private:
    const ImageMatcher& match_;
    const Lattice<T, 3>& lattice_;
    typename BinCandidates<T>::Candidate held_[kCount];
    std::array<T, 3> offsets_[kCount]{};
    Shift3 met_{};
    bool has_met_ = false;
  };

  /// No cutoff can part the images of one point, so one lane fills such a row.
  template <class ForEachHit>
  NF_DEVICE static void narrow_to_row(const SearchProblem<T>& problem, const View& list,
                                      const Rows<T>& rows, Query& probe,
                                      ForEachHit /*for_each_hit*/) {
    Rows<T> unfinished = rows;
    unfinished.take_root = rows.take_root && rows.sort == Sort::none;
    if (lane_id() == 0) fill_image_row<3>(problem, list, unfinished, probe.site.index);
  }
};

}  // namespace nearfield::gpu
