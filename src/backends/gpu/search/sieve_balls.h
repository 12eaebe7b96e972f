#pragma once

// The sieve of algorithms/search/slabs.h. A warp takes one query through 4,096 points at a time,
// and deals the bits that are left out to its lanes.

#include <cstdint>

#include "algorithms/search/ball_query.h"
#include "algorithms/search/slabs.h"
#include "backends/gpu/search/query_blocks.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

inline constexpr int kSieveWarps = 4;
inline constexpr int kFillWarps = 8;
inline constexpr int kSieveWords = 4 * kWarpSize;
inline constexpr int kSieveSize = 32 * kSieveWords;

/// The sets of so many points.
struct alignas(16) SieveBlock {
  uint32_t words[3][Slabs<float>::kCount][kSieveWords];
};

/// A warp makes one word of each set, and a block writes whole sectors of them.
template <class T>
NF_DEVICE void fill_sieve_kernel(Block<kFillWarps * kWarpSize> block, const Clouds<T>& points,
                                 const Slabs<T>& slabs, SieveBlock* blocks) {
  constexpr int kCount = Slabs<T>::kCount;
  constexpr int kReach = Slabs<T>::kReach;
  const int lane = lane_id();
  NF_SHARED(made, uint32_t[3 * kCount][kFillWarps + 1]);
  const int64_t first = int64_t{block.x} * kFillWarps;
  const int64_t word = first + warp_id();
  const auto index = static_cast<int32_t>(smaller<int64_t>((32 * word) + lane, points.size - 1));
  const Site<T> site = points.site(index);
  const unsigned usable = ballot((32 * word) + lane < points.size && is_finite(site.x));
  const auto own = slabs.at(site, slabs.origin_of(points, points.range_of(points.cloud_of(index))));
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    // The points in the slabs `lane` and `lane` + 32.
    unsigned alike = usable;
#pragma unroll
    for (int bit = 1; bit < kWarpSize; bit *= 2)
      alike &= ballot((own[axis] & bit) != 0) ^ ((lane & bit) != 0 ? 0 : ~0U);
    const unsigned high = alike & ballot(own[axis] >= kWarpSize);
    const unsigned low = alike ^ high;
    unsigned near_low = 0;
    unsigned near_high = 0;
#pragma unroll
    for (int step = -kReach; step <= kReach; ++step) {
      const int other = (lane + step) & (kCount - 1);
      const unsigned first = shuffle(low, other % kWarpSize);
      const unsigned second = shuffle(high, other % kWarpSize);
      near_low |= other < kWarpSize ? first : second;
      near_high |= other < kWarpSize ? second : first;
    }
    made[(axis * kCount) + lane][warp_id()] = near_low;
    made[(axis * kCount) + lane + kWarpSize][warp_id()] = near_high;
  }
  sync_block();
  auto& sets = blocks[first / kSieveWords].words;
  const unsigned column = thread_id() % kFillWarps;
  for (unsigned set = thread_id() / kFillWarps; set < 3 * kCount; set += kWarpSize)
    sets[set / kCount][set % kCount][(first % kSieveWords) + column] = made[set][column];
}

/// The bits of a warp, 128 to a lane.
class SiftedBits {
 public:
  NF_DEVICE explicit SiftedBits(const uint4& words) : words_(words) {
    const int own =
        count_ones(words.x) + count_ones(words.y) + count_ones(words.z) + count_ones(words.w);
    const auto end = static_cast<int>(warp_prefix_sum(own));
    begin_ = end - own;
    size_ = shuffle(end, kWarpSize - 1);
  }

  [[nodiscard]] NF_DEVICE int size() const { return size_; }

  /// Where the `rank`-th that is set lies among all.
  [[nodiscard]] NF_DEVICE int operator[](int rank) const {
    int lane = 0;
#pragma unroll
    for (int step = kWarpSize / 2; step > 0; step /= 2) {
      if (rank >= shuffle(begin_, lane + step)) lane += step;
    }
    rank -= shuffle(begin_, lane);
    int place = 128 * lane;
    const auto passes = [&](int ones, int width) {
      const bool is_later = rank >= ones;
      rank -= is_later ? ones : 0;
      place += is_later ? width : 0;
      return is_later;
    };
    const uint4 all{shuffle(words_.x, lane), shuffle(words_.y, lane), shuffle(words_.z, lane),
                    shuffle(words_.w, lane)};
    const bool is_far = passes(count_ones(all.x) + count_ones(all.y), 64);
    uint32_t word = is_far ? all.z : all.x;
    if (passes(count_ones(word), 32)) word = is_far ? all.w : all.y;
#pragma unroll
    for (int width = 16; width > 0; width /= 2) {
      if (passes(count_ones(word & ((1U << width) - 1)), width)) word >>= width;
    }
    return place;
  }

 private:
  uint4 words_;
  int begin_, size_;
};

template <class T>
NF_DEVICE void sieve_balls_kernel(Block<kSieveWarps * kWarpSize> block,
                                  const SearchProblem<T>& problem, const FixedRows<T>& rows,
                                  const Slabs<T>& slabs, const SieveBlock* blocks) {
  const int64_t number = (int64_t{block.x} * kSieveWarps) + warp_id();
  if (number >= problem.queries.size) return;
  const auto query = static_cast<int32_t>(number);
  const Probe<T> probe = problem.probe(problem.queries.site(query));
  const auto own = slabs.at(probe.site, slabs.origin_of(problem.points, probe.cloud()));
  const auto sift = [&](int64_t at) {
    const auto load = [&](int axis) {
      const uint32_t* set = blocks[at / kSieveSize].words[axis][own[axis]];
      return load_constant(reinterpret_cast<const uint4*>(set) + lane_id());
    };
    const uint4 x = load(0);
    const uint4 y = load(1);
    const uint4 z = load(2);
    return uint4{x.x & y.x & z.x, x.y & y.y & z.y, x.z & y.z & z.z, x.w & y.w & z.w};
  };
  const int64_t end = is_finite(probe.site.x) ? probe.cutoff.end : 0;
  int64_t found = 0;
  for (int64_t first = probe.begin & -kSieveSize; first < end && found < rows.k;
       first += kSieveSize) {
    const SiftedBits bits(sift(first));
#pragma unroll 1
    for (int rank = 0; rank < bits.size() && found < rows.k; rank += kWarpSize) {
      const auto index =
          static_cast<int32_t>(first + bits[smaller(rank + lane_id(), bits.size() - 1)]);
      T distance;
      const bool hit = problem.matches(probe, problem.points.site(index), distance) &&
                       rank + lane_id() < bits.size();
      const unsigned lanes = ballot(hit);
      const int64_t slot = found + count_ones(lanes & lower_lanes());
      if (hit && slot < rows.k)
        rows.indices.set((number * rows.k) + slot, index - rows.index_base(probe));
      found += count_ones(lanes);
    }
  }
  found = smaller(found, rows.k);
  sync_warp();
  if (lane_id() == 0) rows.scanned[query] = found;
  pad_ball(problem, rows, query, found, lane_id(), kWarpSize);
}

template <class T>
void sieve_balls(Executor& exec, const SearchProblem<T>& problem, const FixedRows<T>& rows) {
  const int64_t num_blocks = ceil_div(problem.points.size, kSieveSize);
  const auto blocks = exec.scratch<SieveBlock>(num_blocks);
  const Slabs<T> slabs(problem);
  exec.launch("fill_sieve", kernel<fill_sieve_kernel<T>>(),
              {blocks_for(num_blocks * kSieveWords, kFillWarps), kFillWarps * kWarpSize},
              problem.points, slabs, blocks.get());
  exec.launch("sieve_balls", kernel<sieve_balls_kernel<T>>(), query_blocks(problem, 1, kSieveWarps),
              problem, rows, slabs, blocks.get());
}

}  // namespace nearfield::gpu
