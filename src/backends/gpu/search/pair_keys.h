#pragma once

// Pairs as numbers that sort like them. `none` comes after all pairs, and has the index -1.

#include <cstdint>
#include <type_traits>

#include "algorithms/search/row_order.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

template <class T, Sort kKeyOrder, bool kAsDouble = false>
struct PairKeys {
  static constexpr Sort kOrder = kKeyOrder;
  using Bits = std::conditional_t<kOrder == Sort::index, uint32_t, uint64_t>;
  /// Doubles without a sign sort like their bits, and compare in one instruction instead of two.
  using Key = std::conditional_t<kAsDouble, double, Bits>;

  NF_DEVICE static Key of(T distance, int32_t index) {
    return bits_as<Key>(
        static_cast<Bits>((bits_of(distance) << 32) | static_cast<uint32_t>(index)));
  }

  NF_DEVICE static Key none() { return kLargest<Key>; }
  NF_DEVICE static Key choose(bool first, Key a, Key b) { return first ? a : b; }

  NF_DEVICE static Pair<T> pair(Key key) {
    const uint64_t bits = bits_as<Bits>(key);
    return {from_bits<T>(bits >> 32), static_cast<int32_t>(bits)};
  }
};

/// For keys of 96 or 128 bits.
template <class Low>
struct LongKeys {
  static constexpr Sort kOrder = Sort::distance;

  struct alignas(16) Key {
    uint64_t high;
    Low low;

    NF_DEVICE bool operator<(const Key& other) const {
      if constexpr (sizeof(Low) == 4) return is_below(high, low, other.high, other.low);
      return (high < other.high) | ((high == other.high) & (low < other.low));
    }
  };

  NF_DEVICE static Key none() { return {kLargest<uint64_t>, kLargest<Low>}; }

  /// Member by member, or the compiler would choose between addresses.
  NF_DEVICE static Key choose(bool first, Key a, Key b) {
    return {first ? a.high : b.high, first ? a.low : b.low};
  }
};

template <>
struct PairKeys<double, Sort::distance, false> : LongKeys<uint32_t> {
  NF_DEVICE static Key of(double distance, int32_t index) {
    return {bits_of(distance), static_cast<uint32_t>(index)};
  }

  NF_DEVICE static Pair<double> pair(const Key& key) {
    return {from_bits<double>(key.high), static_cast<int32_t>(key.low)};
  }
};

/// A code follows the index, which orders the images of one point.
template <class T>
struct ImageKeys : LongKeys<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>> {
  using Key = ImageKeys::LongKeys::Key;

  NF_DEVICE static Key of(T distance, int32_t index, uint32_t code) {
    const uint64_t number = static_cast<uint32_t>(index);
    if constexpr (sizeof(T) == 4) {
      return {(bits_of(distance) << 32) | number, code};
    } else {
      return {bits_of(distance), (number << 32) | code};
    }
  }

  NF_DEVICE static uint32_t code(const Key& key) { return static_cast<uint32_t>(key.low); }

  NF_DEVICE static Pair<T> pair(const Key& key) {
    if constexpr (sizeof(T) == 4) {
      return {from_bits<T>(key.high >> 32), static_cast<int32_t>(key.high)};
    } else {
      return {from_bits<T>(key.high), static_cast<int32_t>(key.low >> 32)};
    }
  }
};

}  // namespace nearfield::gpu
