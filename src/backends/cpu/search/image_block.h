#pragma once

// The images that the queries of one bin might keep, and the loops that test a query against them.

#include <array>
#include <cstdint>
#include <type_traits>

#include "algorithms/periodic/cell_list.h"
#include "backends/cpu/search/candidates.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

template <class T>
class ImageBlock {
 public:
  using Index = LaneInt<T>;
  static constexpr int kCapacity = Candidates<T>::kCapacity;
  /// Of each of its arrays. The odd length keeps them on different lines of the cache.
  static constexpr int kStride = kCapacity + (3 * kCacheLine / sizeof(T));
  /// How many T it takes.
  static constexpr int64_t kValues = int64_t{13} * kStride;

  ImageBlock(const SearchProblem<T>& problem, const CellListView<T>& list, T* memory)
      : problem_(&problem),
        list_(&list),
        sites_(Candidates<T>::in(memory, kStride)),
        shifts_(Candidates<T>::in(memory + (4 * kStride), kStride)),
        offsets_{memory + (8 * kStride), memory + (9 * kStride), memory + (10 * kStride)},
        hits_{memory + (11 * kStride), reinterpret_cast<Index*>(memory + (12 * kStride))} {}

  /// Calls `consume(complete)` whenever the block is full, and at the end. `complete` tells that
  /// this block is the only one. `wanted` is like AllBins.
  template <class Wanted, class Consume>
  NF_INLINE bool gather(int32_t cloud, const Bin& bin, const Wanted& wanted, Consume consume) {
    lattice_ = &list_->boxes.lattice(cloud);
    sites_.size = 0;
    bool complete = true;
    const Bins<T>& bins = list_->bins[cloud];
    for (NearBins<T> near(bins, bin); near.has_more();) {
      const Shift3 cell = near.cell();
      const uint32_t bucket = list_->hash.bucket_at(near.bin(), cloud);
      // The buckets of bins along the first axis follow each other.
      const uint32_t length = std::is_same_v<Wanted, AllBins>
                                  ? smaller(near.in_line(), list_->hash.num_buckets() - bucket)
                                  : 1;
      const Run run{list_->starts[bucket],
                    list_->starts[bucket + (wanted(near.away()) ? length : 0)]};
      near.advance(length);
      if (run.begin == run.end) continue;
      const Shift3 shift = lattice_->shift_to(cell);
      for (uint32_t at = run.begin; at < run.end; at += kLanes<T>) {
        if (sites_.size >= kCapacity) {
          allow_interruption();
          flush(consume, complete = false);
        }
        append(at, static_cast<int>(smaller<uint32_t>(run.end - at, kLanes<T>)), shift);
      }
    }
    flush(consume, complete);
    return complete;
  }

  /// The number of images that a query keeps. With `kStore`, `hit` gives them.
  template <bool kStore>
  NF_INLINE int match(const Probe<T>& probe, const Shift3& shift) {
    if (!has_met_ || shift[0] != met_[0] || shift[1] != met_[1] || shift[2] != met_[2]) meet(shift);
    const bool plain = problem_->metric == Metric::l2 && !problem_->exclude_coincident;
    return plain ? match_as<kStore, true>(probe) : match_as<kStore, false>(probe);
  }

  [[nodiscard]] NF_INLINE const T* distances() const { return hits_.distance; }

  [[nodiscard]] NF_INLINE Image<T, 3> hit(int number) const {
    const Index at = hits_.index[number];
    return {hits_.distance[number],
            static_cast<int32_t>(sites_.index[at]),
            {static_cast<int32_t>(shifts_.x[at]), static_cast<int32_t>(shifts_.y[at]),
             static_cast<int32_t>(shifts_.z[at])}};
  }

 private:
  /// The list's arrays end with room for a vector.
  NF_INLINE void append(uint32_t at, int count, const Shift3& shift) {
    const int size = sites_.size;
    const auto wrapping = SiteLanes<T, kLanes<T>>::of(list_->shifts + at);
    store(shifts_.x + size, static_cast<T>(shift[0]) - wrapping.x);
    store(shifts_.y + size, static_cast<T>(shift[1]) - wrapping.y);
    store(shifts_.z + size, static_cast<T>(shift[2]) - wrapping.z);
    sites_.append(list_->points + at, count);
    const Index kept = keeps_own_image(*problem_, shift) ? -1 : 0;
    store(shifts_.index + size, load(sites_.index + size) | kept);
  }

  template <class Consume>
  NF_INLINE void flush(Consume& consume, bool complete) {
    sites_.pad();
    shifts_.size = sites_.size;
    shifts_.pad();
    met_ = {};
    has_met_ = false;
    consume(complete);
    sites_.size = 0;
  }

  /// The offsets stay as long as the queries lie in one cell, which they mostly do.
  void meet(const Shift3& shift) {
    const auto vectors = lattice_->vectors;
    const std::array<T*, 3> steps{shifts_.x, shifts_.y, shifts_.z};
    const std::array<T*, 3> offsets = offsets_;
    const std::array<T, 3> change{static_cast<T>(shift[0] - met_[0]),
                                  static_cast<T>(shift[1] - met_[1]),
                                  static_cast<T>(shift[2] - met_[2])};
    for (int at = 0, size = sites_.size; at < size; at += kLanes<T>) {
      std::array<Vec<T>, 3> own;
      NF_UNROLL
      for (int row = 0; row < 3; ++row)
        store(steps[row] + at, own[row] = load(steps[row] + at) + change[row]);
      NF_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        // As `shift_offset` rounds it.
        store(offsets[axis] + at, ((own[0] * vectors[0][axis]) + (own[1] * vectors[1][axis])) +
                                      (own[2] * vectors[2][axis]));
      }
    }
    met_ = shift;
    has_met_ = true;
  }

  template <bool kStore, bool kPlain>
  [[nodiscard]] int match_as(const Probe<T>& given) const {
    const Candidates<T> sites = sites_;  // copies, which no store can change
    const std::array<T*, 3> offsets = offsets_;
    const Index* barred = shifts_.index;
    const PairArrays<T> hits = hits_;
    const Probe<T> probe = given;
    const Metric metric = kPlain ? Metric::l2 : problem_->metric;
    const bool excludes = !kPlain && problem_->exclude_coincident;
    const Vec<T> limit = broadcast(probe.cutoff.limit);
    Vec<Index> places = lane_numbers<Index>();
    int64_t found = 0;
    for (int64_t at = 0; at < sites.size; at += kLanes<T>, places += kLanes<T>) {
      const Vec<T> dx = (load(sites.x + at) - probe.site.x) + load(offsets[0] + at);
      const Vec<T> dy = (load(sites.y + at) - probe.site.y) + load(offsets[1] + at);
      const Vec<T> dz = (load(sites.z + at) - probe.site.z) + load(offsets[2] + at);
      const Vec<T> distance = distances_of<T>(metric, dx, dy, dz);
      const Vec<Index> index = load(sites.index + at);
      const Vec<Index> outside = (index - probe.lowest) | (probe.cutoff.end - 1 - index) |
                                 (load(barred + at) == probe.site.index);
      LaneMask kept = at_most(distance, limit) & ~mask_of(outside);
      if (excludes) kept &= ~at_most(distances_of<T>(Metric::l1, dx, dy, dz), Vec<T>{});
      if constexpr (kStore) {
        store_selected(hits.distance + found, distance, kept);
        store_selected(hits.index + found, places, kept);
      }
      found += count_lanes(kept);
    }
    return static_cast<int>(found);
  }

  const SearchProblem<T>* problem_;
  const CellListView<T>* list_;
  const Lattice<T, 3>* lattice_ = nullptr;
  Candidates<T> sites_;
  /// For a query with the shift `met_`. The index is that of the query that does not keep the
  /// image, or -1.
  Candidates<T> shifts_;
  std::array<T*, 3> offsets_;
  PairArrays<T> hits_;  // with places in the block
  Shift3 met_{};
  bool has_met_ = false;
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
