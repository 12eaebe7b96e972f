// Scan and sort for any size of work-group and sub-group. oneDPL's would block the calling thread
// and allocate behind the context's back.

#include "backends/sycl/executor.h"

#include <array>

namespace nearfield::gpu {
namespace {

constexpr int kRun = 8;  // consecutive elements per work item
constexpr int kDigitBits = 4;
constexpr int kDigits = 1 << kDigitBits;
constexpr int64_t kMaxScanGroups = 1024;
constexpr int kGroupSize = 256;

/// A work item's place, in signed numbers.
struct Place {
  explicit Place(const sycl::nd_item<1>& item)
      : lane(static_cast<int>(item.get_local_id(0))),
        lanes(static_cast<int>(item.get_local_range(0))),
        group(static_cast<int64_t>(item.get_group(0))),
        groups(static_cast<int64_t>(item.get_group_range(0))) {}

  int lane;
  int lanes;
  int64_t group;
  int64_t groups;
};

/// The sum of values[begin, end), for every item of the work-group.
int64_t group_sum(const sycl::nd_item<1>& item, const int64_t* values, int64_t begin, int64_t end) {
  const Place place(item);
  int64_t sum = 0;
  for (int64_t i = begin + place.lane; i < end; i += place.lanes) sum += values[i];
  return sycl::reduce_over_group(item.get_group(), sum, sycl::plus<>());
}

/// One pass of a radix sort, in which each work-group takes one tile of the keys.
template <class Key>
struct RadixPass {
  const Key* keys;
  int64_t count;
  int shift;
  int mask;

  /// Calls `visit(position, digit)` for the item's run of keys.
  template <class Visit>
  void for_run(const Place& place, Visit visit) const {
    const int64_t first = ((place.group * place.lanes) + place.lane) * kRun;
    for (int64_t i = first; i < smaller(first + kRun, count); ++i) {
      visit(i, static_cast<int>(keys[i] >> shift) & mask);
    }
  }

  /// Sets ranks[digit * lanes + lane] to the number of keys in the tile that have a lower digit, or
  /// the same one in an earlier run. One more entry holds the size of the tile.
  void rank(const sycl::nd_item<1>& item, int32_t* ranks) const {
    const Place place(item);
    for (int digit = 0; digit < kDigits; ++digit) ranks[(digit * place.lanes) + place.lane] = 0;
    for_run(place, [&](int64_t, int digit) { ++ranks[(digit * place.lanes) + place.lane]; });
    sycl::group_barrier(item.get_group());

    int32_t* share = ranks + (int64_t{place.lane} * kDigits);
    int32_t sum = 0;
    for (int i = 0; i < kDigits; ++i) sum += share[i];
    int32_t before = sycl::exclusive_scan_over_group(item.get_group(), sum, sycl::plus<>());
    for (int i = 0; i < kDigits; ++i) before += std::exchange(share[i], before);
    if (place.lane == place.lanes - 1) share[kDigits] = before;
    sycl::group_barrier(item.get_group());
  }
};

}  // namespace

int64_t Executor::slice_size(int group_size, double group_steps) const {
  // Fewer work items than this would leave a processor idle for much of each launch.
  constexpr int kFillingItems = 4096;
  constexpr int kMostItems = 1 << 30;  // DPC++ keeps ids in an int
  const double each =
      larger<double>(most_block_steps() / (group_steps + 1), kFillingItems / group_size);
  return smaller<int64_t>(static_cast<int64_t>(each) * processors(), kMostItems / group_size);
}

void Executor::prefix_sums(const int64_t* counts, int64_t* sums, int64_t count) {
  const int size = smaller(limits().group_size, kGroupSize);
  const int64_t tile = int64_t{size} * kRun;
  const int64_t share = ceil_div(count + 1, tile * kMaxScanGroups) * tile;
  const int64_t groups = ceil_div(count + 1, share);
  const auto totals = groups > 1 ? scratch<int64_t>(groups) : nullptr;
  int64_t* total = totals.get();

  launch_groups("sum_shares", groups - 1, size, [=](sycl::nd_item<1> item) {
    const Place place(item);
    const int64_t sum = group_sum(item, counts, place.group * share, (place.group + 1) * share);
    if (place.lane == 0) total[place.group] = sum;
  });
  launch_groups("scan_shares", groups, size, [=](sycl::nd_item<1> item) {
    const Place place(item);
    int64_t carried = group_sum(item, total, 0, place.group);
    const int64_t end = smaller((place.group + 1) * share, count + 1);
    for (int64_t start = place.group * share; start < end; start += tile) {
      const int64_t first = start + (int64_t{place.lane} * kRun);
      std::array<int64_t, kRun> run{};
      int64_t sum = 0;
      for (int i = 0; i < kRun; ++i) sum += run[i] = first + i < count ? counts[first + i] : 0;
      int64_t before =
          carried + sycl::exclusive_scan_over_group(item.get_group(), sum, sycl::plus<>());
      for (int i = 0; i < kRun; ++i) {
        if (first + i < end) sums[first + i] = before;
        before += run[i];
      }
      carried = sycl::group_broadcast(item.get_group(), before, place.lanes - 1);
    }
  });
}

template <class Key>
void Executor::sort_with_any_groups(Scratch<Key>& keys, Scratch<int32_t>& values, int64_t count,
                                    int bits) {
  const int size = smaller(limits().group_size, kGroupSize);
  const int64_t groups = ceil_div(count, int64_t{size} * kRun);
  const auto launch_ranking = [&](const char* name, const auto& kernel) {
    stream_.submit(name, [&](sycl::handler& group) {
      const sycl::local_accessor<int32_t> ranks((kDigits * size) + 1, group);
      group.parallel_for(sycl::nd_range<1>(groups * size, size),
                         [=](sycl::nd_item<1> item) { kernel(item, &ranks[0]); });
    });
  };
  auto other_keys = scratch<Key>(count);
  auto other_values = scratch<int32_t>(count);
  // By digit and then tile: first how many keys there are, and then where they go.
  const auto starts = groups > 1 ? scratch<int64_t>((kDigits * groups) + 1) : nullptr;
  int64_t* start = starts.get();

  for (int shift = 0; shift < bits; shift += kDigitBits) {
    const RadixPass<Key> pass{.keys = keys.get(),
                              .count = count,
                              .shift = shift,
                              .mask = (1 << smaller(bits - shift, kDigitBits)) - 1};
    if (start != nullptr) {
      const auto count_digits = [=](sycl::nd_item<1> item, int32_t* ranks) {
        pass.rank(item, ranks);
        const Place place(item);
        for (int64_t digit = place.lane; digit < kDigits; digit += place.lanes) {
          start[(digit * place.groups) + place.group] =
              ranks[(digit + 1) * place.lanes] - ranks[digit * place.lanes];
        }
      };
      launch_ranking("count_digits", count_digits);
      prefix_sums(start, start, kDigits * groups);
    }
    const int32_t* from = values.get();
    Key* to_keys = other_keys.get();
    int32_t* to = other_values.get();
    const auto move_by_digit = [=](sycl::nd_item<1> item, int32_t* ranks) {
      pass.rank(item, ranks);
      const Place place(item);
      uint64_t seen = 0;  // four bits per digit
      static_assert(kRun < 16 && kDigits <= 16);
      pass.for_run(place, [&](int64_t i, int digit) {
        const int32_t* of_digit = ranks + (int64_t{digit} * place.lanes);
        int64_t at = of_digit[place.lane] + static_cast<int>((seen >> (4 * digit)) & 15U);
        if (start != nullptr) at += start[(digit * place.groups) + place.group] - of_digit[0];
        seen += uint64_t{1} << (4 * digit);
        to_keys[at] = pass.keys[i];
        to[at] = from[i];
      });
    };
    launch_ranking("move_by_digit", move_by_digit);
    keys.swap(other_keys);
    values.swap(other_values);
  }
}

template void Executor::sort_with_any_groups(Scratch<uint32_t>&, Scratch<int32_t>&, int64_t, int);
template void Executor::sort_with_any_groups(Scratch<uint64_t>&, Scratch<int32_t>&, int64_t, int);

}  // namespace nearfield::gpu
