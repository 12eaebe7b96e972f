#pragma once

#include <bit>
#include <cstdint>

#include "algorithms/scratch.h"
#include "algorithms/voxel_conv/sites.h"

namespace nearfield::voxel {

/// A hash table of sites that is made by sorting, and so needs no compare-and-swap.
struct SiteBuckets {
  Sites sites;
  const int32_t* rows;
  const int32_t* starts;
  uint32_t last_bucket;

  /// The lowest row on the site, or -1.
  NF_INLINE int32_t operator()(const Site& site) const {
    const uint32_t bucket = hash_of(site) & last_bucket;
    for (int32_t at = starts[bucket]; at < starts[bucket + 1]; ++at) {
      if (same_site(sites[rows[at]], site)) return rows[at];
    }
    return -1;
  }
};

struct BucketMemory {
  Scratch<int32_t> rows, starts;
};

template <class Exec>
SiteBuckets sort_into_buckets(Exec& exec, const Sites& sites, BucketMemory& memory) {
  const uint32_t last_bucket = std::bit_ceil(static_cast<uint32_t>(sites.size())) - 1;
  auto buckets = exec.template scratch<uint32_t>(sites.size());
  memory.rows = exec.template scratch<int32_t>(sites.size());
  uint32_t* keys = buckets.get();
  int32_t* rows = memory.rows.get();
  exec.for_each(
      "hash_sites", sites.size(),
      [=] NF_HD(int64_t row) {
        keys[row] = hash_of(sites[row]) & last_bucket;
        rows[row] = static_cast<int32_t>(row);
      },
      4);
  exec.sort_by_key(buckets, memory.rows, sites.size(), std::popcount(last_bucket));

  memory.starts = exec.template scratch<int32_t>(int64_t{last_bucket} + 2);
  const uint32_t* sorted = buckets.get();
  int32_t* starts = memory.starts.get();
  exec.for_each(
      "bucket_starts", int64_t{last_bucket} + 2,
      [=] NF_HD(int64_t bucket) {
        const auto wanted = static_cast<uint32_t>(bucket);
        const auto reached = [&](int64_t at) { return sorted[at] >= wanted; };
        starts[bucket] = static_cast<int32_t>(first_where(int64_t{0}, sites.size(), reached));
      },
      20);
  return {.sites = sites, .rows = memory.rows.get(), .starts = starts, .last_bucket = last_bucket};
}

}  // namespace nearfield::voxel
