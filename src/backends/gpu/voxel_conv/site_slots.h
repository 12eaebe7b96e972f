#pragma once

#include <bit>
#include <cstdint>

#include "algorithms/voxel_conv/sites.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {

/// A hash table of sites, in buckets of four entries that fill in order. An entry is 0, or its
/// row + 1 below a tag from the hash, which spares most comparisons with other sites. Which entry a
/// site gets depends on timing, but not which row is found.
class SiteSlots {
 public:
  /// `is_repeat` needs only the second.
  struct Memory {
    Scratch<uint4> buckets, repeats;
  };

  static SiteSlots of(Executor& exec, const voxel::Sites& sites, Memory& memory);

  /// The lowest row on the site, or -1.
  NF_DEVICE int32_t find(const voxel::Site& site) const {
    const uint32_t hash = voxel::hash_of(site);
    const uint32_t tag = tag_of(hash);
    for (uint32_t at = hash;; at += kStep) {
      uint4 bucket = load_constant(buckets_ + (at & last_bucket_));
      const bool full = bucket.w != 0;
      // The lanes of a warp compare together, wherever in their buckets the tag is.
      while (true) {
        uint32_t entry = 0;
        const auto take = [&](uint32_t& other) {
          if (entry != 0 || (other & ~row_bits_) != tag) return;
          entry = other;
          other = 0;
        };
        take(bucket.x);
        take(bucket.y);
        take(bucket.z);
        take(bucket.w);
        if (entry == 0) break;
        if (voxel::same_site(sites_[row_of(entry)], site)) return row_of(entry);
      }
      if (!full) return -1;
    }
  }

  /// Whether a lower row is on the same site.
  NF_DEVICE bool is_repeat(int64_t row) const { return repeats_[row]; }

  NF_DEVICE void insert(int64_t row) const {
    if (row >= sites_.size()) return;
    const voxel::Site site = sites_[row];
    const uint32_t hash = voxel::hash_of(site);
    const uint32_t own = tag_of(hash) | static_cast<uint32_t>(row + 1);
    for (uint32_t at = hash;; at += kStep) {
      auto* entries = reinterpret_cast<uint32_t*>(buckets_ + (at & last_bucket_));
      for (int i = 0; i < 4; ++i) {
        const uint32_t entry = GlobalAtomics::set_if_zero(entries + i, own);
        if (entry == 0) return;
        if ((entry & ~row_bits_) == tag_of(hash) && voxel::same_site(sites_[row_of(entry)], site)) {
          repeats_[row_of(larger(GlobalAtomics::min(entries + i, own), own))] = true;
          return;
        }
      }
    }
  }

 private:
  /// Odd, so that it reaches every bucket, and long, so that it leaves a run of neighbours at once.
  static constexpr uint32_t kStep = 0x61c88647U;

  explicit SiteSlots(const voxel::Sites& sites) : sites_(sites) {}

  NF_DEVICE uint32_t tag_of(uint32_t hash) const { return (hash * 0x85ebca6bU) & ~row_bits_; }
  NF_DEVICE int32_t row_of(uint32_t entry) const { return (entry & row_bits_) - 1; }

  voxel::Sites sites_;
  uint4* buckets_ = nullptr;
  bool* repeats_ = nullptr;
  uint32_t last_bucket_ = 0;
  uint32_t row_bits_ = 0;
};

}  // namespace nearfield::gpu
