#include "algorithms/indexing/nonzero.h"

#include "backends/sycl/executor.h"
#include "backends/sycl/kernels.h"

namespace nearfield::xpu {
namespace {

// A work-group takes a tile, whose size does not depend on the group's.
constexpr int kWords = 256;
constexpr int kGroups = 4 * kWords;  // of 16 elements
constexpr int kRound = 8192;

LaunchShape per_tile(const Executor& exec, const Marks& marks) {
  return {.groups = marks.num_tiles, .group_size = exec.limits().group_size};
}

/// `kItemsize` is 0 for elements that are not packed.
template <int kItemsize>
void mark_tiles(Executor& exec, const Elements& elements, const Marks& marks) {
  exec.launch("mark_tiles", per_tile(exec, marks), [=](sycl::nd_item<1> item) {
    const auto tile = static_cast<int64_t>(item.get_group(0));
    const auto step = static_cast<int>(item.get_local_range(0));
    int count = 0;
    for (auto at = static_cast<int>(item.get_local_id(0)); at < kGroups; at += step) {
      const int64_t group = (tile * kGroups) + at;
      const uint32_t found = elements.mark_group<kItemsize>(group);
      reinterpret_cast<uint16_t*>(marks.words)[group] = found;
      count += sycl::popcount(found);
    }
    count = sycl::reduce_over_group(item.get_group(), count, sycl::plus<>());
    if (item.get_local_id(0) == 0) marks.starts[tile] = count;
  });
}

/// Work items list their bits in local memory, so that the group can write in whole lines.
void write_tile(sycl::nd_item<1> item, uint16_t* places, const Marks& marks,
                const Coordinates& out) {
  const auto tile = static_cast<int64_t>(item.get_group(0));
  const int64_t start = marks.starts[tile];
  const auto wanted =
      static_cast<int>(larger<int64_t>(smaller(marks.starts[tile + 1], out.capacity) - start, 0));
  if (wanted == 0) return;

  const auto id = static_cast<int>(item.get_local_id(0));
  const auto step = static_cast<int>(item.get_local_range(0));
  const int begin = id * (kWords / step);
  const int end = begin + (kWords / step);
  const uint64_t* words = marks.words + (tile * kWords);
  int count = 0;
  for (int word = begin; word < end; ++word) count += count_bits(words[word]);
  int slot = sycl::exclusive_scan_over_group(item.get_group(), count, sycl::plus<>());
  const int end_slot = slot + count;

  int word = begin;
  uint64_t bits = words[word];
  for (int done = 0; done < wanted; done += kRound) {
    const int size = smaller(wanted - done, kRound);
    for (; slot < smaller(end_slot, done + size); ++slot) {
      while (bits == 0) bits = words[++word];
      places[slot - done] = (word * 64) + pop_bit(bits);
    }
    sycl::group_barrier(item.get_group());
    for (int at = id; at < size; at += step) {
      out.write(start + done + at, (tile * kWords * 64) + places[at]);
    }
    sycl::group_barrier(item.get_group());
  }
}

struct Passes {
  static constexpr int64_t kTileWords = kWords;

  static int64_t mark(Executor& exec, const Elements& elements, const Marks& marks, bool wait) {
    const int64_t itemsize = elements.is_packed() ? elements.itemsize : 0;
    if (itemsize == 0) mark_tiles<0>(exec, elements, marks);
    if (itemsize == 1) mark_tiles<1>(exec, elements, marks);
    if (itemsize == 2) mark_tiles<2>(exec, elements, marks);
    if (itemsize == 4) mark_tiles<4>(exec, elements, marks);
    if (itemsize == 8) mark_tiles<8>(exec, elements, marks);
    return sum_tiles(exec, marks, wait);
  }

  static void write(Executor& exec, const Marks& marks, const Coordinates& out) {
    exec.launch_with_local<uint16_t>(
        "write_tiles", per_tile(exec, marks), kRound,
        [=](sycl::nd_item<1> item, uint16_t* places) { write_tile(item, places, marks, out); });
  }
};

}  // namespace

Tensor tuned_nonzero(const Context& ctx, const TensorView& x, const NonzeroOutputs* fixed) {
  return nonzero_by<Executor, Passes>(ctx, x, fixed);
}

}  // namespace nearfield::xpu
