#pragma once

// An order in which points that follow each other lie close together, at every scale.

#include <array>
#include <bit>
#include <cstdint>
#include <limits>

#include "algorithms/curves/cells.h"
#include "algorithms/scratch.h"
#include "algorithms/search/clouds.h"
#include "algorithms/search/metric.h"

namespace nearfield {

/// Where a curve starts, and a power of two that brings the points around it near 1.
template <class T>
struct CurveCentre {
  Site<T> site;
  T scale;

  /// `spread` may be zero or not finite.
  NF_INLINE static CurveCentre of(const Site<T>& site, T spread) {
    constexpr int kFraction = std::numeric_limits<T>::digits - 1;
    constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
    const int exponent = spread > 0 ? static_cast<int>(bits_of(spread) >> kFraction) : kBias;
    const auto inverse = static_cast<uint64_t>(larger((2 * kBias) - exponent, 1));
    return {site, from_bits<T>(inverse << kFraction)};
  }
};

/// Orders space by cubic shells around a centre, each twice as wide as the last, and by a Hilbert
/// curve within each. Unlike a curve through the bounding box, outliers take no resolution from it.
template <int kCount>
class CurveKeys {
 public:
  static constexpr int kShellBits = 7;

  /// A shell is 2^bits cells wide.
  NF_INLINE explicit CurveKeys(int bits) : bits_(bits) {}

  template <class T>
  NF_INLINE void set(int i, const Site<T>& site, const CurveCentre<T>& centre) {
    offsets_[0][i] = static_cast<float>((site.x - centre.site.x) * centre.scale);
    offsets_[1][i] = static_cast<float>((site.y - centre.site.y) * centre.scale);
    offsets_[2][i] = static_cast<float>((site.z - centre.site.z) * centre.scale);
  }

  NF_INLINE void turn() {
    const int bits = bits_;
    const auto half = static_cast<float>(1 << (bits - 1));
    for (int i = 0; i < kCount; ++i) {
      const auto& [x, y, z] = offsets_;
      const float norm = larger(larger(absolute(x[i]), absolute(y[i])), absolute(z[i]));
      // Shell s holds the norms below 2^(s - 63). NaN goes into the last.
      shell_[i] = clamped((bits_as<int32_t>(norm) >> 23) - 63, 0, 127);
      const auto scale = bits_as<float>((127 + bits - 1 + 63 - shell_[i]) << 23);
      const auto cell = [&](float offset) {
        return static_cast<int32_t>(clamped((offset * scale) + half, 0.0F, (2 * half) - 1));
      };
      cells_.axes[0][i] = cell(x[i]);
      cells_.axes[1][i] = cell(y[i]);
      cells_.axes[2][i] = cell(z[i]);
    }
    cells_.to_hilbert(bits);
  }

  /// After `turn`. It has `kShellBits + 3 * bits` bits.
  [[nodiscard]] NF_INLINE uint64_t key(int i) const {
    return (static_cast<uint64_t>(shell_[i]) << (3 * bits_)) |
           cells_.template interleaved<uint64_t>(i);
  }

 private:
  int bits_;
  std::array<std::array<float, kCount>, 3> offsets_{};
  CurveCells<3, kCount> cells_;
  std::array<int, kCount> shell_{};
};

/// A place amid most of a cloud: on each axis, the median of a few of its finite points.
template <class T>
NF_HD CurveCentre<T> rough_centre(const Clouds<T>& clouds, Range cloud) {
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
  T spread = 0;
  for (const auto& values : sorted) {
    spread = larger(values[3 * count / 4] - values[count / 4], spread);
  }
  return CurveCentre<T>::of({sorted[0][count / 2], sorted[1][count / 2], sorted[2][count / 2], 0},
                            spread);
}

/// A curve through each cloud.
template <class T>
struct Curves {
  const CurveCentre<T>* centres;
  int bits;

  [[nodiscard]] NF_INLINE uint64_t key(const Site<T>& site, int64_t cloud) const {
    CurveKeys<1> curve(bits);
    curve.set(0, site, centres[cloud]);
    curve.turn();
    return curve.key(0);
  }
};

/// Owns the memory behind Curves.
template <class T>
struct CloudCurves {
  Scratch<CurveCentre<T>> centres;
  Curves<T> view;
};

template <class T, class Exec>
CloudCurves<T> curves_through(Exec& exec, const Clouds<T>& clouds) {
  const auto centres = exec.template scratch<CurveCentre<T>>(clouds.num_clouds);
  CurveCentre<T>* centre = centres.get();
  exec.for_each(
      "curve_centres", clouds.num_clouds,
      [=] NF_HD(int64_t cloud) { centre[cloud] = rough_centre(clouds, clouds.range_of(cloud)); },
      100);
  // Enough cells to tell the points of a surface apart. More would only add passes to the sort.
  const int size_bits = std::bit_width<uint32_t>(clouds.largest_cloud());
  const int most = (64 - CurveKeys<1>::kShellBits - clouds.cloud_bits()) / 3;
  return {centres, {centre, smaller(larger((size_bits + 3) / 2, 8), most)}};
}

/// A cluster that is small and far from the centre falls into one cell, in which points have no
/// order. So every full cell gets a curve of its own around one of its points.
template <class T, class Exec>
void order_crowded_cells(Exec& exec, const Clouds<T>& clouds, const uint64_t* key,
                         Scratch<int32_t>& order) {
  constexpr int64_t kFull = 128;
  // Up to here, the worst crowd costs little more than looking for one.
  if (clouds.largest_cloud() <= 8192) return;
  const int64_t size = clouds.size;
  const int position_bits = std::bit_width<uint64_t>(size);
  const int bits = (64 - position_bits - CurveKeys<1>::kShellBits) / 3;
  const int curve_bits = CurveKeys<1>::kShellBits + (3 * bits);
  auto finer_keys = exec.template scratch<uint64_t>(size);
  const auto crowd = exec.template scratch<int64_t>(1);
  uint64_t* finer = finer_keys.get();
  int64_t* largest_crowd = crowd.get();
  const int32_t* index = order.get();
  exec.zero(largest_crowd, sizeof(int64_t));
  exec.for_each(
      "crowded_cells", size,
      [=] NF_HD(int64_t at) {
        const uint64_t own = key[at];
        const auto shares = [&](int64_t other) {
          return other >= 0 && other < size && key[other] == own;
        };
        finer[at] = static_cast<uint64_t>(at) << curve_bits;
        // In a full cell, each point has another at least half that many places away.
        int64_t reach = kFull / 2;
        while (shares(at - reach) || shares(at + reach)) reach *= 2;
        if (reach < kFull) return;
        const int64_t begin = first_where(at - reach, at, shares);
        const int64_t end =
            first_where(at, at + reach, [&](int64_t other) { return !shares(other); });
        if (end - begin < kFull) return;
        CurveKeys<1> curve(bits);
        const Site<T> site = clouds.site(index[at]);
        const Site<T> centre = clouds.site(index[(begin + end) / 2]);
        const auto away = [&](const Site<T>& other) {
          return distance_of(Metric::l1, other.x - centre.x, other.y - centre.y,
                             other.z - centre.z);
        };
        const T spread = larger(away(clouds.site(index[begin])), away(clouds.site(index[end - 1])));
        curve.set(0, site, CurveCentre<T>::of(centre, spread));
        curve.turn();
        finer[at] = (static_cast<uint64_t>(begin) << curve_bits) | curve.key(0);
        if (away(site) > 0) Exec::atomic_max(largest_crowd, end - begin);
      },
      3);
  exec.sort_runs(largest_crowd, finer_keys, order, size, position_bits + curve_bits);
}

/// The points cloud by cloud, and along the curve within each. Equal points keep their order.
template <class T, class Exec>
Scratch<int32_t> curve_order(Exec& exec, const Clouds<T>& clouds, const Curves<T>& curves) {
  constexpr int kCount = Exec::kSerialItems >= 32 ? 32 : 1;
  using Keys = CurveKeys<kCount>;
  const CurveCentre<T>* centre = curves.centres;
  const int bits = curves.bits;
  const int curve_bits = Keys::kShellBits + (3 * bits);
  auto keys = exec.template scratch<uint64_t>(clouds.size);
  auto order = exec.template scratch<int32_t>(clouds.size);
  uint64_t* key = keys.get();
  int32_t* index = order.get();
  exec.for_each(
      "curve_keys", ceil_div(clouds.size, kCount),
      [=] NF_HD(int64_t block) {
        const auto first = static_cast<int32_t>(block * kCount);
        const int count = smaller(clouds.size - first, int{kCount});
        Keys curve(bits);
        int64_t cloud = clouds.cloud_of(first);
        const bool is_one_cloud = kCount == 1 || clouds.range_of(cloud).holds(first + count - 1);
        for (int i = 0; i < count; ++i) {
          if (!is_one_cloud) cloud = clouds.cloud_of(first + i);
          curve.set(i, clouds.site(first + i), centre[cloud]);
          index[first + i] = first + i;
          key[first + i] = static_cast<uint64_t>(cloud) << curve_bits;
        }
        curve.turn();
        for (int i = 0; i < count; ++i) key[first + i] |= curve.key(i);
      },
      30 * kCount);
  if (clouds.splits == nullptr) {
    exec.sort_segments(clouds.cloud_size, keys, order, clouds.size, curve_bits);
  } else {
    exec.sort_by_key(keys, order, clouds.size, curve_bits + clouds.cloud_bits());
  }
  order_crowded_cells(exec, clouds, keys.get(), order);
  return order;
}

}  // namespace nearfield
