#pragma once

// An order in which points that follow each other lie close together, at every scale.

#include <array>
#include <bit>
#include <cstdint>

#include "algorithms/scratch.h"
#include "algorithms/search/clouds.h"

namespace nearfield {

/// The position of a cell along the Hilbert curve through a cube of 2^bits cells a side
/// (J. Skilling, Programming the Hilbert curve, 2004).
NF_INLINE uint64_t hilbert_key(uint32_t x, uint32_t y, uint32_t z, int bits) {
  uint64_t key = 0;
  uint32_t parity = 0;
  for (int level = bits - 1; level >= 0; --level) {
    const uint32_t below = (1U << level) - 1;
    // Mirror or exchange the finer bits, so that the octant is entered at its corner.
    const auto turn = [&](uint32_t& axis) {
      const uint32_t bit = (axis >> level) & 1U;
      const uint32_t exchanged = (x ^ axis) & below & (bit - 1);
      axis ^= exchanged;
      x ^= exchanged | (below & -bit);
      parity ^= bit;
      key = (key << 1) | parity;
    };
    turn(x);
    turn(y);
    turn(z);
  }
  return key;
}

/// Orders space by cubic shells around `centre`, each twice as wide as the last, and by a Hilbert
/// curve within each. Unlike a curve through the bounding box, outliers take no resolution from it.
template <class T>
NF_INLINE uint64_t curve_key(const Site<T>& site, const Site<T>& centre) {
  constexpr int kBits = 19;
  if (!is_finite(site.x)) return kLargest<uint64_t>;
  const auto x = static_cast<float>(site.x - centre.x);
  const auto y = static_cast<float>(site.y - centre.y);
  const auto z = static_cast<float>(site.z - centre.z);
  const float norm = larger(larger(std::fabs(x), std::fabs(y)), std::fabs(z));
  // Shell s holds the norms below 2^(s - 63).
  const int shell = clamped(static_cast<int>(bits_of(norm) >> 23) - 63, 0, 127);
  const auto scale = bits_as<float>(static_cast<uint32_t>(127 + kBits - 1 + 63 - shell) << 23);
  const auto cell = [scale](float offset) {
    constexpr float kHalf = 1 << (kBits - 1);
    return static_cast<uint32_t>(clamped((offset * scale) + kHalf, 0.0F, (2 * kHalf) - 1));
  };
  return (static_cast<uint64_t>(shell) << (3 * kBits)) |
         hilbert_key(cell(x), cell(y), cell(z), kBits);
}

/// A place amid most of a cloud: on each axis, the median of a few of its finite points.
template <class T>
NF_HD Site<T> rough_centre(const Clouds<T>& clouds, Range cloud) {
  constexpr int kWanted = 7;
  constexpr uint32_t kTries = 64;
  std::array<std::array<T, kWanted>, 3> sorted{};
  int count = 0;
  const auto insert = [&count](std::array<T, kWanted>& values, T value) {
    int at = count;
    for (; at > 0 && values[at - 1] > value; --at) values[at] = values[at - 1];
    values[at] = value;
  };
  for (uint32_t i = 1; i <= kTries && count < kWanted && cloud.size() > 0; ++i) {
    const int64_t offset = (cloud.size() * static_cast<uint32_t>(i * 0x9e3779b9U)) >> 32;
    const Site<T> site = clouds.site(static_cast<int32_t>(cloud.begin + offset));
    if (!is_finite(site.x)) continue;
    insert(sorted[0], site.x);
    insert(sorted[1], site.y);
    insert(sorted[2], site.z);
    ++count;
  }
  return {sorted[0][count / 2], sorted[1][count / 2], sorted[2][count / 2], 0};
}

/// The sites cloud by cloud, and along the curve within each.
template <class T, class Exec>
Scratch<Site<T>> sort_along_curve(Exec& exec, const Clouds<T>& clouds) {
  const auto centres = exec.template scratch<Site<T>>(clouds.num_clouds);
  Site<T>* centre = centres.get();
  exec.for_each(
      "curve_centres", clouds.num_clouds,
      [=] NF_HD(int64_t cloud) { centre[cloud] = rough_centre(clouds, clouds.range_of(cloud)); },
      100);

  auto keys = exec.template scratch<uint64_t>(clouds.size);
  auto order = exec.template scratch<int32_t>(clouds.size);
  uint64_t* key = keys.get();
  int32_t* index = order.get();
  exec.for_each(
      "curve_keys", clouds.size,
      [=] NF_HD(int64_t i) {
        index[i] = static_cast<int32_t>(i);
        key[i] = curve_key(clouds.site(index[i]), centre[clouds.cloud_of(index[i])]);
      },
      100);
  exec.sort_by_key(keys, order, clouds.size, 64);

  if (clouds.num_clouds > 1) {
    key = keys.get();
    index = order.get();
    exec.for_each(
        "cloud_keys", clouds.size, [=] NF_HD(int64_t i) { key[i] = clouds.cloud_of(index[i]); },
        10);
    exec.sort_by_key(keys, order, clouds.size, std::bit_width<uint64_t>(clouds.num_clouds - 1));
  }
  keys.reset();
  return gather_sites(exec, clouds, order.get());
}

}  // namespace nearfield
