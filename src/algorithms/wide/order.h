#pragma once

// The order of a k-d tree: each part of a cloud is sorted along the axis that it spreads most on,
// and then halved or quartered. Parts end where the nodes of tree.h do.

#include <bit>
#include <cstdint>

#include "algorithms/scratch.h"
#include "algorithms/search/clouds.h"
#include "algorithms/wide/tree.h"

namespace nearfield {

/// Where most of a part lies on one axis.
template <class T>
struct AxisSpread {
  T low = 0;
  T width = 0;
  int64_t axis = 0;

  /// From a sample without its lowest and highest value, so that an outlier does not decide. Its
  /// steps are uneven, or a lattice might look flat. `order` may be null.
  NF_INLINE static AxisSpread of(const Clouds<T>& clouds, Range part, const int32_t* order,
                                 int64_t axis) {
    constexpr uint32_t kSamples = 32;
    T lowest = kInfinity<T>;
    T low = kInfinity<T>;
    T high = -kInfinity<T>;
    T highest = -kInfinity<T>;
    for (uint32_t i = 1; i <= kSamples; ++i) {
      const int64_t at =
          part.begin + ((part.size() * static_cast<uint32_t>(i * 0x9e3779b9U)) >> 32);
      const T value = clouds.row(order != nullptr ? order[at] : at)[axis];
      if (!is_finite(value)) continue;
      low = smaller(low, larger(lowest, value));
      lowest = smaller(lowest, value);
      high = larger(high, smaller(highest, value));
      highest = larger(highest, value);
    }
    return {low, larger(high - low, T{0}), axis};
  }
};

/// The aligned runs of 2^bits positions, cut where a cloud ends. Some numbers have no part.
template <class T>
struct CloudParts {
  Clouds<T> clouds;
  int bits;

  [[nodiscard]] int64_t count() const { return (int64_t{clouds.size} >> bits) + clouds.num_clouds; }

  [[nodiscard]] NF_INLINE int64_t part_at(int32_t position) const {
    return (int64_t{position} >> bits) + clouds.cloud_of(position);
  }

  [[nodiscard]] NF_INLINE Range positions(int64_t part) const {
    const auto is_later = [&](int64_t cloud) {
      return (clouds.range_of(cloud).begin >> bits) + cloud > part;
    };
    const int64_t cloud = first_where<int64_t>(1, clouds.num_clouds, is_later) - 1;
    const Range own = clouds.range_of(cloud);
    return {.begin = larger(own.begin, (part - cloud) << bits),
            .end = smaller(own.end, (part - cloud + 1) << bits)};
  }
};

/// Sorts each part along its widest axis, as finely as the split into halves needs.
template <class T, class Exec>
void sort_parts(Exec& exec, const CloudParts<T>& parts, Scratch<uint32_t>& keys,
                Scratch<int32_t>& order) {
  const Clouds<T> clouds = parts.clouds;
  const int64_t count = parts.count();
  // On a GPU, few parts alone would leave it idle.
  const int64_t teams = !Exec::kIsCpu && count < 4096 ? smaller<int64_t>(clouds.dim, 32) : 1;
  const auto memory = exec.template scratch<AxisSpread<T>>(count * teams);
  AxisSpread<T>* spreads = memory.get();
  const int32_t* index = order.get();
  exec.for_each(
      "widest_axes", count * teams,
      [=] NF_HD(int64_t item) {
        const Range part = parts.positions(item / teams);
        AxisSpread<T> widest;
        for (int64_t axis = item % teams; axis < clouds.dim && part.size() > 1; axis += teams) {
          const auto spread = AxisSpread<T>::of(clouds, part, index, axis);
          if (spread.width > widest.width) widest = spread;
        }
        spreads[item] = widest;
      },
      100 * clouds.dim);

  const auto part_bits = static_cast<int>(std::bit_width<uint64_t>(count - 1));
  const int bits = smaller(larger(22 - part_bits, 7), 32 - part_bits);
  const auto steps = static_cast<T>(1 << bits);
  uint32_t* key = keys.get();
  exec.for_each(
      "axis_keys", clouds.size,
      [=] NF_HD(int64_t at) {
        const int64_t part = parts.part_at(static_cast<int32_t>(at));
        AxisSpread<T> widest = spreads[part * teams];
        for (int64_t team = 1; team < teams; ++team) {
          const AxisSpread<T> other = spreads[(part * teams) + team];
          if (other.width > widest.width) widest = other;
        }
        const T share = (clouds.row(index[at])[widest.axis] - widest.low) / widest.width;
        const T step = clamped((share + T{0.5}) * (steps / 2), T{0}, steps - 1);
        key[at] = static_cast<uint32_t>(part << bits) | static_cast<uint32_t>(step);
      },
      10);
  exec.sort_by_key(keys, order, clouds.size, part_bits + bits);
}

/// The index at each position, where leaves have 2^`leaf_bits` of them.
template <class T, class Exec>
Scratch<int32_t> kd_order(Exec& exec, const Clouds<T>& clouds, int leaf_bits) {
  auto keys = exec.template scratch<uint32_t>(clouds.size);
  auto order = exec.template scratch<int32_t>(clouds.size);
  int32_t* index = order.get();
  exec.for_each("number_points", clouds.size,
                [=] NF_HD(int64_t i) { index[i] = static_cast<int32_t>(i); });
  const auto top =
      static_cast<int>(std::bit_width<uint32_t>(larger(clouds.largest_cloud(), 1) - 1));
  // A sort along one axis can serve two halvings. The last ones decide the leaves' shapes.
  for (int bits = top; bits > leaf_bits; bits -= bits > kWideBits + 4 ? 2 : 1) {
    // At first a part is a whole cloud, wherever that begins.
    sort_parts(exec, CloudParts<T>{clouds, bits == top ? 31 : bits}, keys, order);
  }
  return order;
}

/// Up to a whole leaf of tree.h. Unless it `splits`, the index is the position.
template <class T, class Exec>
Scratch<int32_t> wide_order(Exec& exec, const Clouds<T>& clouds, bool splits) {
  const auto sorted = splits ? kd_order(exec, clouds, kWideBits) : nullptr;
  const int64_t count = ceil_div(clouds.size, kWide) * kWide;
  auto order = exec.template scratch<int32_t>(count);
  int32_t* padded = order.get();
  const int32_t* index = sorted.get();
  exec.for_each("pad_order", count, [=] NF_HD(int64_t i) {
    padded[i] = index != nullptr && i < clouds.size ? index[i] : static_cast<int32_t>(i);
  });
  return order;
}

}  // namespace nearfield
