// Farthest point sampling of large clouds, many picks at a time, in one cooperative launch.
//
// Distances only fall. So if no point with a better claim has another within its own distance,
// that other one will be picked with the distance that it has now, and picking it early changes
// nothing for the better ones. It is *free*. The points lie in chunks, the leaves of a k-d tree,
// and in each wave every chunk picks its best point if that is free. The claims of the picks fall
// strictly along the sequence of one pick at a time, so a sort by them restores it.
//
// A wave takes as long as its slowest chunk. That rules out pieces of a curve, some of which span
// the whole cloud and so meet every pick.

#include <cooperative_groups.h>

#include <cstdint>
#include <type_traits>
#include <vector>

#include "algorithms/wide/order.h"
#include "backends/gpu/sampling/greedy.h"
#include "backends/gpu/search/warp_box.h"
#include "backends/gpu/together.h"

namespace nearfield::gpu {
namespace {

constexpr int kWaveThreads = 1024;
constexpr int kMostLanePoints = 4;
/// Chunks are found by way of groups of this many, and groups by way of regions of as many.
constexpr int kGroupChunks = kWarpSize;

/// Where a chunk lies. Chunks and groups end where clouds do, and at the multiples of their sizes.
/// The *number* of one counts those multiples, and its place in memory is that plus its cloud.
struct alignas(16) Place {
  int32_t cloud;       ///< Negative for a place that has no chunk.
  int32_t begin, end;  ///< The cloud's positions.
  int32_t m;
};

/// The best point of a chunk.
template <class T>
struct Lead {
  Site<T> site;
  T distance;
  int32_t position;

  [[nodiscard]] __device__ Claim<T> claim() const { return {distance, site.index}; }
};

template <class T>
struct alignas(16) ChunkBox : Box<T> {};

template <class T>
struct alignas(16) Group {
  Box<T> box;
  T bounds[2];        ///< On its distances. A wave reads one and writes the other.
  int32_t last_wave;  ///< In which it had a pick.
};

/// Of a chunk's picks. One is settled once no point that is left can come before it.
struct alignas(8) PickCounts {
  int32_t made, settled;
};

template <class T>
struct CloudState {
  T bound;  ///< On its distances.
  int32_t settled;
  bool is_done;
};

template <class T>
struct Waves {
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  static constexpr int32_t kNoPick = -1;
  static constexpr int32_t kIdle = -2;

  SampleProblem<T> problem;
  const Site<T>* sites;
  int chunk_bits;
  int32_t num_chunks;
  T* distances;  ///< By position.
  T* history;    ///< From each chunk's first position on, the distances of its picks.
  Key* keys;     ///< By index. They sort the picks, and then the rest.
  int32_t* order;
  Place* places;  ///< This and the next four by chunk.
  ChunkBox<T>* boxes;
  Lead<T>* leads;
  Site<T>* picks;  ///< Of this wave, with the position or one of the above in place of the index.
  PickCounts* counts;
  Group<T>* groups;
  ChunkBox<T>* regions;
  CloudState<T>* clouds;
  int32_t* last_busy_wave;

  __device__ static Key key_of(T distance) {
    return static_cast<Key>(bits_of(kInfinity<T>) - bits_of(distance) + 1);
  }
};

/// A warp's work on one chunk.
template <class T>
class WaveChunk {
 public:
  __device__ WaveChunk(const Waves<T>& waves, int32_t chunk, const Place& place)
      : waves_(waves), place_(place), chunk_(chunk), number_(chunk - place.cloud) {}

  __device__ static Place place_of(const Waves<T>& waves, int32_t chunk) {
    const Clouds<T>& points = waves.problem.points;
    const Range own = CloudParts<T>{points, waves.chunk_bits}.positions(chunk);
    if (own.size() <= 0) return {.cloud = -1};
    const int64_t cloud = points.cloud_of(static_cast<int32_t>(own.begin));
    const Range range = points.range_of(cloud);
    return {.cloud = static_cast<int32_t>(cloud),
            .begin = static_cast<int32_t>(range.begin),
            .end = static_cast<int32_t>(range.end),
            .m = cloud < waves.problem.num_jobs ? waves.problem.job(cloud).m : 0};
  }

  /// Makes the first pick, if that is given.
  __device__ void begin() const {
    const int32_t start = place_.m > 0 ? waves_.problem.job(place_.cloud).start : -1;
    const Site<T> first = start >= 0 ? waves_.problem.points.site(start) : no_site<T>(0);
    Points points = load<false>(number_);
    Box<T> box;
#pragma unroll
    for (int i = 0; i < kMostLanePoints; ++i) {
      const Site<T>& site = points.sites[i];
      if (!points.has(i)) continue;
      box.include(Box<T>::of(site));
      const bool is_start = site.index == start;
      points.distances[i] = is_start ? Claim<T>::kSpent : Claim<T>::first_distance(site);
      waves_.keys[site.index] = is_start ? 0 : Waves<T>::key_of(0) + 1;
      waves_.order[site.index] = site.index;
    }
    points.lower(first, -1);
    store(points);
    box = warp_union(box);
    if (lane_id() != 0) return;
    waves_.boxes[chunk_] = {box};
    waves_.counts[chunk_] = {0, 0};
    if (number_ == first_chunk())
      waves_.clouds[place_.cloud] = {kInfinity<T>, start >= 0 ? 1 : 0, place_.m == 0};
  }

  __device__ void begin_group() const {
    if (!leads_group()) return;
    const Box<T> box =
        warp_union(is_chunk(mate()) ? Box<T>{waves_.boxes[place_.cloud + mate()]} : Box<T>{});
    if (lane_id() == 0) own_group() = {box, {kInfinity<T>, kInfinity<T>}, -1};
  }

  __device__ void begin_region() const {
    if (number_ % (kGroupChunks * kGroupChunks) != 0 && number_ != first_chunk()) return;
    const int32_t region = number_ / (kGroupChunks * kGroupChunks);
    const int32_t group = nearest_group((region * kGroupChunks) + lane_id());
    const Box<T> box = warp_union(group_at(group).box);
    if (lane_id() == 0) waves_.regions[place_.cloud + region] = {box};
  }

  __device__ void pick(int32_t wave) const {
    CloudState<T>& cloud = waves_.clouds[place_.cloud];
    const T bound = cloud.bound;
    const Lead<T> lead = waves_.leads[chunk_];
    PickCounts counts = waves_.counts[chunk_];
    if (cloud.is_done) {
      if (lane_id() == 0) waves_.picks[chunk_].index = Waves<T>::kIdle;
      return;
    }
    if (leads_group()) {
      const T most = warp_farthest(is_chunk(mate()) ? waves_.leads[place_.cloud + mate()].distance
                                                    : Claim<T>::kSpent);
      if (lane_id() == 0) own_group().bounds[(wave + 1) % 2] = most;
    }
    T* history = waves_.history + first_position(number_);
    const int waiting = counts.settled + lane_id();
    const T earlier = waiting < counts.made ? history[waiting] : Claim<T>::kSpent;
    // One that is far behind may never be needed.
    const bool picks = lead.distance >= 0 && lead.distance >= bound / 4 && is_free(lead, wave);
    const int settled = count_ones(ballot(earlier >= 0 && earlier > bound));
    if (lane_id() != 0) return;
    if (settled > 0) atomicAdd(&cloud.settled, settled);
    counts.settled += settled;
    if (picks) {
      history[counts.made++] = lead.distance;
      waves_.keys[lead.site.index] = Waves<T>::key_of(lead.distance);
      atomicMax(&own_group().last_wave, wave);
    }
    waves_.counts[chunk_] = counts;
    waves_.picks[chunk_] = {lead.site.x, lead.site.y, lead.site.z,
                            picks ? lead.position : Waves<T>::kNoPick};
  }

  __device__ void apply_picks(int32_t wave) const {
    const T most = waves_.leads[chunk_].distance;
    const Box<T> box = waves_.boxes[chunk_];
    if (waves_.picks[chunk_].index == Waves<T>::kIdle) return;
    if (number_ == first_chunk()) review_cloud(wave);
    if (most < 0) return;
    Points points;
    bool is_loaded = false;
    for (int32_t first = next_region(first_group(), box, most); first < end_group();
         first = next_region(first + kGroupChunks, box, most)) {
      const Group<T>& group = group_at(nearest_group(first + lane_id()));
      // A pick at distance 0 lowers nothing, but has to be spent.
      const bool near = (group.last_wave == wave) &
                        (nearest_group(first + lane_id()) == first + lane_id()) &
                        ((group.box.distance(Metric::l2, box) < most) |
                         (first + lane_id() == number_ / kGroupChunks));
      const auto picks_of = [&](unsigned groups) {
        const int32_t other = ((first + lowest_bit(groups)) * kGroupChunks) + lane_id();
        return groups != 0 && is_chunk(other) ? waves_.picks[place_.cloud + other]
                                              : Site<T>{0, 0, 0, Waves<T>::kNoPick};
      };
      unsigned left = ballot(near);
      Site<T> coming = picks_of(left);
      Site<T> later = picks_of(left & (left - 1));
      while (left != 0) {
        const Site<T> pick = coming;
        const bool is_own = ((first + lowest_bit(left)) * kGroupChunks) + lane_id() == number_;
        left &= left - 1;
        coming = later;
        later = picks_of(left & (left - 1));
        unsigned hits =
            ballot(pick.index >= 0 && (is_own || box.distance(Metric::l2, pick) < most));
        if (hits != 0 && !is_loaded) points = load<true>(number_);
        is_loaded = is_loaded || hits != 0;
        for (; hits != 0; hits &= hits - 1) {
          points.lower(site_of_lane(pick, lowest_bit(hits)), shuffle(pick.index, lowest_bit(hits)));
        }
      }
    }
    if (is_loaded) store(points);
  }

 private:
  /// A lane's points of a chunk.
  struct Points {
    int32_t first;
    int count;  // of the positions from there to the chunk's end
    Site<T> sites[kMostLanePoints];
    T distances[kMostLanePoints];

    [[nodiscard]] __device__ bool has(int i) const { return i * kWarpSize < count; }
    [[nodiscard]] __device__ int64_t position(int i) const {
      return int64_t{first} + (i * kWarpSize);
    }

    __device__ void lower(const Site<T>& pick, int32_t at) {
#pragma unroll
      for (int i = 0; i < kMostLanePoints; ++i) {
        distances[i] = at >= 0 && at - first == i * kWarpSize
                           ? Claim<T>::kSpent
                           : lowered(distances[i], sites[i], pick);
      }
    }
  };

  // The numbers in this cloud.
  [[nodiscard]] __device__ int32_t first_chunk() const { return place_.begin >> waves_.chunk_bits; }
  [[nodiscard]] __device__ int32_t last_chunk() const {
    return (place_.end - 1) >> waves_.chunk_bits;
  }
  [[nodiscard]] __device__ int32_t first_group() const { return first_chunk() / kGroupChunks; }
  [[nodiscard]] __device__ int32_t end_group() const { return (last_chunk() / kGroupChunks) + 1; }
  [[nodiscard]] __device__ bool is_chunk(int32_t number) const {
    return number >= first_chunk() && number <= last_chunk();
  }

  [[nodiscard]] __device__ int32_t nearest_group(int32_t number) const {
    return clamped(number, first_group(), end_group() - 1);
  }

  /// The first group of the next region within reach of a box, from that of a group on.
  [[nodiscard]] __device__ int32_t next_region(int32_t group, const Box<T>& box, T reach) const {
    constexpr int kFewGroups = 4 * kGroupChunks;
    if (end_group() - first_group() <= kFewGroups) return group & -kGroupChunks;
    const int32_t last = (end_group() - 1) / kGroupChunks;
    for (int32_t first = group / kGroupChunks; first <= last; first += kWarpSize) {
      const Box<T> region = waves_.regions[place_.cloud + smaller(first + lane_id(), last)];
      const unsigned near = ballot(region.distance(Metric::l2, box) <= reach);
      if (near != 0) return (first + lowest_bit(near)) * kGroupChunks;
    }
    return end_group();
  }

  [[nodiscard]] __device__ bool leads_group() const {
    return number_ % kGroupChunks == 0 || number_ == first_chunk();
  }
  /// This lane's chunk of the group.
  [[nodiscard]] __device__ int32_t mate() const { return (number_ & -kGroupChunks) + lane_id(); }
  [[nodiscard]] __device__ Group<T>& group_at(int32_t number) const {
    return waves_.groups[place_.cloud + number];
  }
  [[nodiscard]] __device__ Group<T>& own_group() const { return group_at(number_ / kGroupChunks); }
  [[nodiscard]] __device__ int32_t first_position(int32_t number) const {
    return larger(number << waves_.chunk_bits, place_.begin);
  }

  template <bool kWithDistances>
  [[nodiscard]] __device__ Points load(int32_t number) const {
    Points points;
    const int32_t first = first_position(number);
    points.count = smaller((number + 1) << waves_.chunk_bits, place_.end) - first - lane_id();
    points.first = points.count > 0 ? first + lane_id() : first;
#pragma unroll
    for (int i = 0; i < kMostLanePoints; ++i) {
      points.sites[i] = points.has(i) ? waves_.sites[points.position(i)] : no_site<T>(0);
      points.distances[i] =
          kWithDistances && points.has(i) ? waves_.distances[points.position(i)] : Claim<T>::kSpent;
    }
    return points;
  }

  __device__ void store(const Points& points) const {
    Lead<T> lead{points.sites[0], points.distances[0], points.first};
#pragma unroll
    for (int i = 0; i < kMostLanePoints; ++i) {
      if (!points.has(i)) continue;
      waves_.distances[points.position(i)] = points.distances[i];
      if (Claim<T>{points.distances[i], points.sites[i].index}.beats(lead.claim()))
        lead = {points.sites[i], points.distances[i], static_cast<int32_t>(points.position(i))};
    }
    if (warp_best(lead.claim()).index == lead.site.index) waves_.leads[chunk_] = lead;
  }

  /// May say no for one that is, except for the best of its cloud.
  [[nodiscard]] __device__ bool is_free(const Lead<T>& lead, int32_t wave) const {
    int looks_left = 3;  // into the points of other chunks
    const int32_t own = number_ / kGroupChunks;
    if (!is_free_of_group(lead, own, looks_left)) return false;
    const Box<T> place = Box<T>::at(lead.site);
    const T reach = waves_.clouds[place_.cloud].bound;
    for (int32_t first = next_region(first_group(), place, reach); first < end_group();
         first = next_region(first + kGroupChunks, place, reach)) {
      const int32_t number = nearest_group(first + lane_id());
      const Group<T>& group = group_at(number);
      const T bound = group.bounds[wave % 2];
      const bool near = (number == first + lane_id()) & (number != own) & (bound >= lead.distance) &
                        (group.box.distance(Metric::l2, lead.site) < bound);
      for (unsigned left = ballot(near); left != 0; left &= left - 1) {
        if (!is_free_of_group(lead, first + lowest_bit(left), looks_left)) return false;
      }
    }
    return true;
  }

  [[nodiscard]] __device__ bool is_free_of_group(const Lead<T>& lead, int32_t group,
                                                 int& looks_left) const {
    const auto holds_back = [&](const Site<T>& site, T distance) {
      return Claim<T>{distance, site.index}.beats(lead.claim()) &
             (lowered(distance, site, lead.site) < distance);
    };
    const int32_t number = (group * kGroupChunks) + lane_id();
    const int32_t other = is_chunk(number) ? place_.cloud + number : chunk_;
    const Lead<T> rival = waves_.leads[other];
    const T gap = waves_.boxes[other].distance(Metric::l2, lead.site);
    const unsigned doubtful = ballot(rival.claim().beats(lead.claim()) & (gap < rival.distance));
    looks_left -= count_ones(doubtful);
    if (looks_left < 0 || warp_any(holds_back(rival.site, rival.distance))) return false;
    for (unsigned left = doubtful; left != 0; left &= left - 1) {
      const Points points = load<true>((group * kGroupChunks) + lowest_bit(left));
      bool held = false;
#pragma unroll
      for (int i = 0; i < kMostLanePoints; ++i)
        held |= holds_back(points.sites[i], points.distances[i]);
      if (warp_any(held)) return false;
    }
    return true;
  }

  __device__ void review_cloud(int32_t wave) const {
    T bound = Claim<T>::kSpent;
    for (int32_t group = first_group() + lane_id(); group < end_group(); group += kWarpSize)
      bound = larger(group_at(group).bounds[(wave + 1) % 2], bound);
    bound = warp_farthest(bound);
    if (lane_id() != 0) return;
    CloudState<T>& cloud = waves_.clouds[place_.cloud];
    cloud.bound = bound;
    cloud.is_done = bound < 0 || cloud.settled >= place_.m;
    if (!cloud.is_done) atomicMax(waves_.last_busy_wave, wave);
  }

  const Waves<T>& waves_;
  Place place_;
  int32_t chunk_;
  int32_t number_;
};

template <class T>
__global__ void __launch_bounds__(kWaveThreads)
    sample_waves_kernel(const __grid_constant__ Waves<T> waves) {
  const auto everyone = cooperative_groups::this_grid();
  // Chunks that follow each other go to different multiprocessors, which evens out their work.
  const auto first = static_cast<int32_t>((warp_id() * gridDim.x) + blockIdx.x);
  const auto num_warps = static_cast<int32_t>(gridDim.x * (kWaveThreads / kWarpSize));
  const auto for_each_chunk = [&](auto work) {
    for (int32_t chunk = first; chunk < waves.num_chunks; chunk += num_warps) {
      const Place place = waves.places[chunk];
      if (place.cloud >= 0) work(WaveChunk<T>(waves, chunk, place));
    }
    everyone.sync();
  };
  for (int32_t chunk = first + (lane_id() * num_warps); chunk < waves.num_chunks;
       chunk += kWarpSize * num_warps)
    waves.places[chunk] = WaveChunk<T>::place_of(waves, chunk);
  if (everyone.thread_rank() == 0) *waves.last_busy_wave = -1;
  sync_warp();
  for_each_chunk([](const WaveChunk<T>& chunk) { chunk.begin(); });
  for_each_chunk([](const WaveChunk<T>& chunk) { chunk.begin_group(); });
  for_each_chunk([](const WaveChunk<T>& chunk) { chunk.begin_region(); });
  for (int32_t wave = 0; *waves.last_busy_wave == wave - 1; ++wave) {
    for_each_chunk([wave](const WaveChunk<T>& chunk) { chunk.pick(wave); });
    for_each_chunk([wave](const WaveChunk<T>& chunk) { chunk.apply_picks(wave); });
  }
}

/// Sorts each cloud by its keys, and writes the first.
template <class T, class Key>
void write_picks(Executor& exec, const SampleProblem<T>& problem, Scratch<Key>& keys,
                 Scratch<int32_t>& order) {
  const Clouds<T> points = problem.points;
  exec.sort_by_key(keys, order, points.size, (8 * sizeof(Key)) - 1);
  if (points.num_clouds > 1) {
    exec.for_each("cloud_keys", points.size,
                  [=, key = keys.get(), index = order.get()] __device__(int64_t at) {
                    key[at] = static_cast<Key>(points.cloud_of(index[at]));
                  });
    exec.sort_by_key(keys, order, points.size, points.cloud_bits());
  }
  const int32_t* sorted = order.get();
  exec.for_each("write_picks", problem.num_jobs * problem.row_size, [=] __device__(int64_t slot) {
    const auto job = problem.job(slot / problem.row_size);
    const int64_t at = slot - job.first_slot;
    const int32_t index = at < job.m ? sorted[job.cloud.begin + at] : -1;
    const bool is_pick = index >= 0 && is_finite(points.site(index).x);
    problem.out.set(slot, is_pick ? index - job.index_base : -1);
  });
}

}  // namespace

template <class T>
bool sample_in_waves(Executor& exec, const SampleProblem<T>& problem) {
  const int64_t size = problem.points.size;
  const int64_t num_clouds = problem.points.num_clouds;
  const int64_t threads = int64_t{exec.processors()} * kWaveThreads;
  const int chunk_bits = size <= threads ? 5 : size <= 2 * threads ? 6 : 7;
  const auto sites =
      gather_sites(exec, problem.points, kd_order(exec, problem.points, chunk_bits).get());
  Waves<T> waves{.problem = problem,
                 .sites = sites.get(),
                 .chunk_bits = chunk_bits,
                 .num_chunks = static_cast<int32_t>((size >> chunk_bits) + num_clouds)};
  auto keys = exec.scratch<typename Waves<T>::Key>(size);
  auto order = exec.scratch<int32_t>(size);
  waves.keys = keys.get();
  waves.order = order.get();
  {
    std::vector<Scratch<void>> memory;
    const auto take = [&]<class Item>(Item*& items, int64_t count) {
      items = static_cast<Item*>(memory.emplace_back(exec.scratch<Item>(count)).get());
    };
    take(waves.distances, size);
    take(waves.history, size);
    take(waves.places, waves.num_chunks);
    take(waves.boxes, waves.num_chunks);
    take(waves.leads, waves.num_chunks);
    take(waves.picks, waves.num_chunks);
    take(waves.counts, waves.num_chunks);
    take(waves.groups, ((size >> chunk_bits) / kGroupChunks) + num_clouds);
    take(waves.regions, ((size >> chunk_bits) / (kGroupChunks * kGroupChunks)) + num_clouds);
    take(waves.clouds, num_clouds);
    take(waves.last_busy_wave, 1);
    const auto blocks =
        static_cast<unsigned>(smaller<int64_t>(exec.processors(), ceil_div(waves.num_chunks, 8)));
    if (!exec.launch_together("sample_waves", sample_waves_kernel<T>, {blocks, kWaveThreads},
                              waves))
      return false;
  }
  write_picks(exec, problem, keys, order);
  return true;
}

template bool sample_in_waves(Executor&, const SampleProblem<float>&);
template bool sample_in_waves(Executor&, const SampleProblem<double>&);

}  // namespace nearfield::gpu
