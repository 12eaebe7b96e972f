#include "backends/cpu/executor.h"

#include <bit>
#include <numeric>
#include <utility>

namespace nearfield::cpu {

void Executor::prefix_sums(const int64_t* counts, int64_t* sums, int64_t count) {
  constexpr int64_t kBlock = 1 << 16;
  const int64_t num_blocks = ceil_div(count, kBlock);
  const auto memory = scratch<int64_t>(num_blocks + 1);
  int64_t* bases = memory.get();
  bases[0] = 0;
  for_blocks(count, kBlock, [&](int64_t begin, int64_t end, int) {
    bases[(begin / kBlock) + 1] = std::reduce(counts + begin, counts + end);
  });
  std::partial_sum(bases, bases + num_blocks + 1, bases);
  for_blocks(count, kBlock, [&](int64_t begin, int64_t end, int) {
    int64_t sum = bases[begin / kBlock];
    for (int64_t i = begin; i < end; ++i) sums[i] = std::exchange(sum, sum + counts[i]);
  });
  sums[count] = bases[num_blocks];
}

template <class Key>
void Executor::sort_by_key(Scratch<Key>& keys, Scratch<int32_t>& values, int64_t count, int bits) {
  if (count < 2 || bits == 0) return;
  // A stable sort has only one result, so its blocks may follow the number of threads.
  const auto block = clamped<int64_t>(ceil_div(count, int64_t{2} * num_threads_), 1 << 14, 1 << 18);
  // Short keys save a pass by wide digits. Long ones gain more if a pass's targets stay in cache.
  const int widest =
      clamped<int>(std::bit_width(static_cast<uint64_t>(count)), 6, sizeof(Key) == 4 ? 11 : 8);
  const int64_t digit_bits = ceil_div(bits, ceil_div(bits, widest));
  const int64_t radix = int64_t{1} << digit_bits;
  const int64_t num_blocks = ceil_div(count, block);
  auto other_keys = scratch<Key>(count);
  auto other_values = scratch<int32_t>(count);
  const auto histograms = scratch<uint32_t>(num_blocks * radix);

  for (int64_t shift = 0; shift < bits; shift += digit_bits) {
    const Key* from_keys = keys.get();
    const int32_t* from_values = values.get();
    Key* to_keys = other_keys.get();
    int32_t* to_values = other_values.get();
    uint32_t* places = histograms.get();
    const auto digit = [=](Key key) { return (key >> shift) & (radix - 1); };

    for_blocks(count, block, [=](int64_t begin, int64_t end, int) {
      uint32_t* histogram = places + (begin / block * radix);
      std::fill_n(histogram, radix, 0);
      for (int64_t i = begin; i < end; ++i) ++histogram[digit(from_keys[i])];
    });
    uint32_t next = 0;
    for (int64_t value = 0; value < radix; ++value) {
      for (int64_t at = value; at < num_blocks * radix; at += radix) {
        places[at] = std::exchange(next, next + places[at]);
      }
    }
    for_blocks(count, block, [=](int64_t begin, int64_t end, int) {
      uint32_t* place = places + (begin / block * radix);
      for (int64_t i = begin; i < end; ++i) {
        const uint32_t to = place[digit(from_keys[i])]++;
        to_keys[to] = from_keys[i];
        to_values[to] = from_values[i];
      }
    });
    keys.swap(other_keys);
    values.swap(other_values);
  }
}

template void Executor::sort_by_key(Scratch<uint32_t>&, Scratch<int32_t>&, int64_t, int);
template void Executor::sort_by_key(Scratch<uint64_t>&, Scratch<int32_t>&, int64_t, int);

}  // namespace nearfield::cpu
