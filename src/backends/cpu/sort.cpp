// The executor's radix sorts.

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "algorithms/index_array.h"
#include "backends/cpu/executor.h"

namespace nearfield::cpu {
namespace {

/// One pass of a sort, from one pair of arrays to the other.
template <class Key>
struct Pass {
  Key *keys, *other_keys;
  int32_t *values, *other_values;
  int bits, digit_bits;
  int shift = 0;

  [[nodiscard]] bool is_due() const { return shift < bits; }
  [[nodiscard]] int64_t radix() const { return int64_t{1} << smaller(digit_bits, bits - shift); }

  void count(Range part, uint32_t* histogram) const {
    const Pass own = *this;  // which the compiler knows that no store can change
    const Key mask = radix() - 1;
    std::fill_n(histogram, radix(), 0);
    for (int64_t i = part.begin; i < part.end; ++i) ++histogram[(own.keys[i] >> own.shift) & mask];
  }

  void scatter(Range part, uint32_t* places) const {
    const Pass own = *this;
    const Key mask = radix() - 1;
    for (int64_t i = part.begin; i < part.end; ++i) {
      const Key key = own.keys[i];
      const uint32_t to = places[(key >> own.shift) & mask]++;
      own.other_keys[to] = key;
      own.other_values[to] = own.values[i];
    }
  }

  void advance() {
    shift += digit_bits;
    std::swap(keys, other_keys);
    std::swap(values, other_values);
  }
};

/// Calls `sort(first_pass)` with digits of up to `widest` bits, and keeps what its last pass wrote.
template <class Key, class Sort>
void sort_in_passes(Executor& exec, Scratch<Key>& keys, Scratch<int32_t>& values, int64_t count,
                    int bits, int widest, Sort sort) {
  const auto digit_bits = static_cast<int>(ceil_div(bits, ceil_div(bits, widest)));
  auto other_keys = exec.scratch<Key>(count);
  auto other_values = exec.scratch<int32_t>(count);
  sort(Pass<Key>{.keys = keys.get(),
                 .other_keys = other_keys.get(),
                 .values = values.get(),
                 .other_values = other_values.get(),
                 .bits = bits,
                 .digit_bits = digit_bits});
  if (ceil_div(bits, digit_bits) % 2 == 0) return;
  keys.swap(other_keys);
  values.swap(other_values);
}

}  // namespace

template <class Key>
void Executor::sort_by_key(Scratch<Key>& keys, Scratch<int32_t>& values, int64_t count, int bits) {
  if (count < 2 || bits == 0) return;
  // A stable sort has only one result, so its blocks may follow the number of threads.
  const auto block = clamped<int64_t>(ceil_div(count, int64_t{2} * num_threads_), 1 << 14, 1 << 18);
  // Short keys save a pass by wide digits. Long ones gain more if a pass's targets stay in cache.
  const int widest =
      clamped<int>(std::bit_width(static_cast<uint64_t>(count)), 6, bits <= 33 ? 11 : 8);
  const int64_t num_blocks = ceil_div(count, block);
  const auto histograms = scratch<uint32_t>(num_blocks << widest);
  uint32_t* places = histograms.get();
  sort_in_passes(*this, keys, values, count, bits, widest, [&](Pass<Key> pass) {
    for (; pass.is_due(); pass.advance()) {
      const int64_t radix = pass.radix();
      for_blocks(count, block, [&](int64_t begin, int64_t end, int) {
        pass.count({.begin = begin, .end = end}, places + (begin / block * radix));
      });
      uint32_t next = 0;
      for (int64_t digit = 0; digit < radix; ++digit) {
        for (int64_t at = digit; at < num_blocks * radix; at += radix) {
          places[at] = std::exchange(next, next + places[at]);
        }
      }
      for_blocks(count, block, [&](int64_t begin, int64_t end, int) {
        pass.scatter({.begin = begin, .end = end}, places + (begin / block * radix));
      });
    }
  });
}

template void Executor::sort_by_key(Scratch<uint32_t>&, Scratch<int32_t>&, int64_t, int);
template void Executor::sort_by_key(Scratch<uint64_t>&, Scratch<int32_t>&, int64_t, int);

/// A thread takes a segment through all passes, while it is in the cache.
void Executor::sort_segments(int64_t size, Scratch<uint64_t>& keys, Scratch<int32_t>& values,
                             int64_t count, int bits) {
  constexpr int kWidest = 10;
  if (size < 256 || size > (1 << 18) || count < size * num_threads_) {
    sort_by_key(keys, values, count, bits + segment_bits(size, count));
    return;
  }
  sort_in_passes(*this, keys, values, count, bits, kWidest, [&](const Pass<uint64_t>& first) {
    for_blocks(count, size, [&](int64_t begin, int64_t end, int) {
      std::array<uint32_t, 1 << kWidest> places;
      for (Pass<uint64_t> pass = first; pass.is_due(); pass.advance()) {
        pass.count({.begin = begin, .end = end}, places.data());
        std::exclusive_scan(places.begin(), places.begin() + pass.radix(), places.begin(),
                            static_cast<uint32_t>(begin));
        pass.scatter({.begin = begin, .end = end}, places.data());
      }
    });
  });
}

/// Takes out the blocks that are out of order, sorts them as one, and puts them back.
void Executor::sort_runs(const int64_t* longest, Scratch<uint64_t>& keys, Scratch<int32_t>& values,
                         int64_t count, int bits) {
  constexpr int64_t kBlock = 512;
  if (*longest == 0) return;
  std::vector<Range> blocks;
  int64_t size = 0;
  for (int64_t begin = 0; begin < count; begin += kBlock) {
    const Range block{.begin = begin, .end = smaller(begin + kBlock, count)};
    if (std::is_sorted(keys.get() + block.begin, keys.get() + block.end)) continue;
    blocks.push_back(block);
    size += block.size();
  }
  auto some_keys = scratch<uint64_t>(size);
  auto some_values = scratch<int32_t>(size);
  for (int64_t at = 0; const Range block : blocks) {
    std::copy_n(keys.get() + block.begin, block.size(), some_keys.get() + at);
    std::copy_n(values.get() + block.begin, block.size(), some_values.get() + at);
    at += block.size();
  }
  sort_by_key(some_keys, some_values, size, bits);
  for (int64_t at = 0; const Range block : blocks) {
    std::copy_n(some_keys.get() + at, block.size(), keys.get() + block.begin);
    std::copy_n(some_values.get() + at, block.size(), values.get() + block.begin);
    at += block.size();
  }
}

}  // namespace nearfield::cpu
