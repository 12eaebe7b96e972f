#pragma once

// Samples a large cloud in rounds, with a team of blocks. Its leader gathers all points whose
// claims reach some bound, about a thousand, and picks among them for as long as the best still
// reaches it: claims only fall, so no other point could have won. Then the team lowers all
// distances at once. The points are in curve order, in chunks with a box and a best claim each, and
// most are skipped.

#include <cstdint>

#include "backends/gpu/sampling/greedy.h"
#include "backends/gpu/search/warp_box.h"

namespace nearfield::gpu {

inline constexpr int kRoundThreads = 256;
inline constexpr int kRoundWarps = kRoundThreads / kWarpSize;
inline constexpr int kRoundHeld = 4;
inline constexpr int kMaxCandidates = kRoundThreads * kRoundHeld;
inline constexpr int kLanePoints = 4;
inline constexpr int kChunkSize = kLanePoints * kWarpSize;

template <class T>
struct alignas(kLanePoints * sizeof(T)) LaneDistances {
  T values[kLanePoints];
};

/// What a leader tells its team.
template <class T>
struct RoundPicks {
  Site<T> picks[kMaxCandidates];  ///< With their positions in the cloud in place of indices.
  int32_t count;                  ///< Zero when the cloud is done.
  T reach;                        ///< No distance is larger once they are applied.
};

template <class T>
struct RoundMemory {
  const Site<T>* sites;
  LaneDistances<T>* distances;  ///< This and the next two by chunk.
  Box<T>* boxes;
  Claim<T>* claims;

  /// A cloud's chunks start at its first point.
  NF_INLINE static int64_t first_chunk(int64_t first_point, int64_t cloud) {
    return (first_point / kChunkSize) + cloud;
  }
};

/// One block's part in sampling one cloud.
template <class T>
class Rounds {
 public:
  struct Shared {
    Site<T> sites[kMaxCandidates];  ///< The candidates, or the picks that come near this block.
    int32_t positions[kMaxCandidates];
    int32_t list[kMaxCandidates];  ///< The chunks with candidates, and then the slots picked.
    Claim<T> bests[kRoundThreads];
    Box<T> boxes[kRoundWarps];
    Claim<T> bound;
    int32_t num_chunks, num_points, num_near;
  };

  NF_DEVICE Rounds(const SampleProblem<T>& problem, const RoundMemory<T>& memory, Shared& shared,
                   int64_t cloud, int member, int team_size)
      : problem_(problem), shared_(shared), job_(problem.job(cloud)) {
    const int64_t first = memory.first_chunk(job_.cloud.begin, cloud);
    sites_ = memory.sites + job_.cloud.begin;
    distances_ = memory.distances + (first * kWarpSize);
    boxes_ = memory.boxes + first;
    claims_ = memory.claims + first;
    size_ = static_cast<int32_t>(job_.cloud.size());
    num_chunks_ = static_cast<int32_t>(ceil_div(size_, kChunkSize));
    const auto share = static_cast<int32_t>(ceil_div(num_chunks_, team_size));
    own_chunk_ = (member * share) + warp_id();
    end_chunk_ = smaller((member + 1) * share, num_chunks_);
    count_ = job_.m > 0 && job_.start >= 0 ? 1 : 0;
  }

  /// The leader's state between rounds.
  struct Progress {
    int32_t count;
    int wanted_rank;
  };

  [[nodiscard]] NF_DEVICE Progress progress() const { return {count_, wanted_rank_}; }

  NF_DEVICE void resume(Progress progress) {
    count_ = progress.count;
    wanted_rank_ = progress.wanted_rank;
  }

  /// Makes the first pick, if that is given. Returns the bounds of this block's points.
  NF_DEVICE Box<T> begin() {
    if (own_chunk_ == 0 && thread_id() == 0 && count_ > 0) problem_.write(job_, 0, job_.start);
    const Site<T> start = count_ > 0 ? problem_.points.site(job_.start) : no_site<T>(0);
    Box<T> all;
    for (int32_t chunk = own_chunk_; chunk < end_chunk_; chunk += kRoundWarps) {
      Chunk points(*this, chunk);
      Box<T> box;
#pragma unroll
      for (int i = 0; i < kLanePoints; ++i) {
        box.include(Box<T>::of(points.sites[i]));
        points.distances.values[i] = points.sites[i].index == start.index
                                         ? Claim<T>::kSpent
                                         : Claim<T>::first_distance(points.sites[i]);
      }
      points.lower(start, -1);
      points.store(*this);
      box = warp_union(box);
      all.include(box);
      if (lane_id() == 0) boxes_[chunk] = box;
    }
    if (lane_id() == 0) shared_.boxes[thread_id() / kWarpSize] = all;
    sync_block();
    for (const Box<T>& box : shared_.boxes) all.include(box);
    return all;
  }

  /// For the leader.
  NF_DEVICE void pick(RoundPicks<T>& round) {
    const int32_t found = count_ < job_.m ? gather_candidates() : 0;
    int32_t count = 0;
    if (found > 0) {
      HeldPoints<T, kRoundHeld> held = load_candidates(found);
      count = pick_greedily(shared_.sites, held, shared_.bound, job_.m - count_, -1,
                            [&](int32_t at, int32_t slot) { shared_.list[at] = slot; });
      sync_block();
    }
    for (int32_t at = thread_id(); at < count; at += kRoundThreads) {
      Site<T> site = shared_.sites[shared_.list[at]];
      problem_.write(job_, count_ + at, site.index);
      site.index = shared_.positions[shared_.list[at]];
      round.picks[at] = site;
    }
    count_ += count;
    const bool done = count == 0 || count_ == job_.m;
    if (done) problem_.pad(job_, count_ + thread_id(), kRoundThreads);
    if (thread_id() != 0) return;
    round.count = done ? 0 : count;
    if (!done) round.reach = shared_.bound.distance;
  }

  NF_DEVICE void apply(const RoundPicks<T>& round, int32_t count, const Box<T>& own_box) {
    const T reach = round.reach;
    if (thread_id() == 0) shared_.num_near = 0;
    sync_block();
    for (int32_t at = thread_id(); at < count; at += kRoundThreads) {
      const Site<T> pick = round.picks[at];
      if (own_box.distance(Metric::l2, pick) <= reach)
        shared_.sites[SharedAtomics::add(&shared_.num_near, 1)] = pick;
    }
    sync_block();
    const int32_t num_near = shared_.num_near;
    for (int32_t chunk = own_chunk_; chunk < end_chunk_ && num_near > 0; chunk += kRoundWarps) {
      const Box<T> box = boxes_[chunk];
      const T most = claims_[chunk].distance;
      const auto hits_from = [&](int32_t first) {
        const Site<T> pick = shared_.sites[smaller(first + lane_id(), num_near - 1)];
        const T gap = box.distance(Metric::l2, pick);
        const bool hit = (gap < most && gap <= reach) || pick.index / kChunkSize == chunk;
        return ballot(hit && first + lane_id() < num_near);
      };
      int32_t first = 0;
      while (first < num_near && hits_from(first) == 0) first += kWarpSize;
      if (first >= num_near) continue;
      Chunk points(*this, chunk);
      points.distances = distances_[points.first / kLanePoints];
      for (; first < num_near; first += kWarpSize) {
        for (unsigned hits = hits_from(first); hits != 0; hits &= hits - 1) {
          const Site<T> pick = shared_.sites[first + lowest_bit(hits)];
          points.lower(pick, pick.index);
        }
      }
      points.store(*this);
    }
  }

 private:
  /// A lane's points of a chunk.
  struct Chunk {
    int32_t first;
    Site<T> sites[kLanePoints];
    LaneDistances<T> distances;

    NF_DEVICE Chunk(const Rounds& rounds, int32_t chunk)
        : first((chunk * kChunkSize) + (lane_id() * kLanePoints)) {
#pragma unroll
      for (int i = 0; i < kLanePoints; ++i) {
        sites[i] = first + i < rounds.size_ ? rounds.sites_[first + i] : no_site<T>(0);
      }
    }

    NF_DEVICE void lower(const Site<T>& pick, int32_t position) {
#pragma unroll
      for (int i = 0; i < kLanePoints; ++i) {
        distances.values[i] =
            first + i == position ? Claim<T>::kSpent : lowered(distances.values[i], sites[i], pick);
      }
    }

    NF_DEVICE void store(const Rounds& rounds) const {
      rounds.distances_[first / kLanePoints] = distances;
      Claim<T> best;
#pragma unroll
      for (int i = 0; i < kLanePoints; ++i) best.include({distances.values[i], sites[i].index});
      best = warp_best(best);
      if (lane_id() == 0) rounds.claims_[first / kChunkSize] = best;
    }
  };

  /// Sets the bound, lists the positions of all points that reach it, and returns their number. The
  /// bound is the n-th best of the threads' best chunks. Going by rank makes n the same at any
  /// scale and among ties, so that the last round's yield tells the next n.
  NF_DEVICE int32_t gather_candidates() {
    Claim<T> own;
#pragma unroll 8
    for (int32_t chunk = thread_id(); chunk < num_chunks_; chunk += kRoundThreads)
      own.include(claims_[chunk]);
    shared_.bests[thread_id()] = own;
    const int alive = block_count(own.distance >= 0);
    if (alive == 0) return 0;
    int rank = 1;
#pragma unroll 8
    for (const Claim<T>& other : shared_.bests) rank += other.beats(own) ? 1 : 0;

    while (true) {
      const int used = smaller(wanted_rank_, alive);
      if (rank == used) {
        shared_.bound = own;
        shared_.num_chunks = shared_.num_points = 0;
      }
      sync_block();
      const int32_t found = list_reaching(shared_.bound);
      wanted_rank_ = clamped(used * (kMaxCandidates * 13 / 16) / found, 1, 2 * used);
      if (found <= kMaxCandidates) return found;
      sync_block();
    }
  }

  /// May return more than it has listed.
  NF_DEVICE int32_t list_reaching(const Claim<T> bound) {
    const auto append = [](int32_t* list, int32_t& size, int32_t value) {
      const int32_t at = SharedAtomics::add(&size, 1);
      if (at < kMaxCandidates) list[at] = value;
    };
    constexpr int kAtOnce = 8;  // loads in flight
    for (int32_t first = thread_id(); first < num_chunks_; first += kAtOnce * kRoundThreads) {
      Claim<T> claims[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + (i * kRoundThreads) < num_chunks_)
          claims[i] = claims_[first + (i * kRoundThreads)];
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (!bound.beats(claims[i]))
          append(shared_.list, shared_.num_chunks, first + (i * kRoundThreads));
      }
    }
    sync_block();
    const int32_t num_chunks = shared_.num_chunks;
    if (num_chunks > kMaxCandidates) return num_chunks;
    for (int32_t first = warp_id() * kAtOnce; first < num_chunks; first += kAtOnce * kRoundWarps) {
      LaneDistances<T> distances[kAtOnce];
      const auto part = [&](int i) {
        return (shared_.list[smaller(first + i, num_chunks - 1)] * kWarpSize) + lane_id();
      };
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) distances[i] = distances_[part(i)];
      uint32_t above = 0;
      uint32_t level = 0;
#pragma unroll
      for (int i = 0; i < kAtOnce * kLanePoints; ++i) {
        const T distance = distances[i / kLanePoints].values[i % kLanePoints];
        if (distance > bound.distance) above |= 1U << i;
        if (distance == bound.distance) level |= 1U << i;
      }
      for (uint32_t left = above | level; left != 0; left &= left - 1) {
        const int i = lowest_bit(left);
        if (first + (i / kLanePoints) >= num_chunks) break;
        const int32_t position = (part(i / kLanePoints) * kLanePoints) + (i % kLanePoints);
        if (((above >> i) & 1U) != 0 || sites_[position].index <= bound.index) {
          append(shared_.positions, shared_.num_points, position);
        }
      }
    }
    sync_block();
    return shared_.num_points;
  }

  /// Puts them as `pick_greedily` needs them.
  NF_DEVICE HeldPoints<T, kRoundHeld> load_candidates(int32_t found) {
    HeldPoints<T, kRoundHeld> points;
    struct Held {
      Site<T> site;
      T distance;
      int32_t position;
    } held[kRoundHeld];
#pragma unroll
    for (int i = 0; i < kRoundHeld; ++i) {
      const int32_t slot = thread_id() + (i * kRoundThreads);
      held[i] = {no_site<T>(slot), Claim<T>::kSpent, 0};
      if (slot >= found) continue;
      const int32_t position = shared_.positions[slot];
      held[i] = {sites_[position],
                 distances_[position / kLanePoints].values[position % kLanePoints], position};
    }
#pragma unroll
    for (int i = 0; i < kRoundHeld; ++i) {
#pragma unroll
      for (int j = i + 1; j < kRoundHeld; ++j) {
        if (held[j].site.index > held[i].site.index) continue;
        const Held first = held[j];
        held[j] = held[i];
        held[i] = first;
      }
      shared_.sites[thread_id() + (i * kRoundThreads)] = held[i].site;
      shared_.positions[thread_id() + (i * kRoundThreads)] = held[i].position;
      points.sites[i] = held[i].site;
      points.distances[i] = held[i].distance;
    }
    sync_block();
    return points;
  }

  const SampleProblem<T>& problem_;
  Shared& shared_;
  typename SampleProblem<T>::Job job_;
  const Site<T>* sites_;
  LaneDistances<T>* distances_;
  Box<T>* boxes_;
  Claim<T>* claims_;
  int32_t size_, num_chunks_;
  int32_t own_chunk_, end_chunk_;  // this warp's first, and the end of the block's
  int32_t count_;                  // picks so far
  int wanted_rank_ = 8;
};

}  // namespace nearfield::gpu
