#include <optional>

#include "algorithms/indexing/nonzero.h"
#include "backends/gpu/block_prefix.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kGroupsPerThread = 8;  // of 16 elements
constexpr int kTileGroups = kThreads * kGroupsPerThread;
constexpr int kTileSize = 16 * kTileGroups;
constexpr int kMostListed = kTileGroups;
constexpr int kScanThreads = Executor::kMostThreads;

struct OnceAccess {
  NF_INLINE static Bytes16 load(const Bytes16* from) { return load_once(from); }
};

/// A thread's 128 marks.
struct Bits {
  uint32_t words[4];

  NF_DEVICE explicit Bits(uint4 loaded) : words{loaded.x, loaded.y, loaded.z, loaded.w} {}

  [[nodiscard]] NF_DEVICE int count() const {
    return count_ones(words[0]) + count_ones(words[1]) + count_ones(words[2]) +
           count_ones(words[3]);
  }

  /// Takes out set bits until `slot` reaches `end`, and calls `list(slot, place in the tile)`.
  template <class List>
  NF_DEVICE void take(int& slot, int end, List list) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      for (; words[i] != 0 && slot < end; words[i] &= words[i] - 1) {
        list(slot++, thread_id() * 128 + i * 32 + lowest_bit(words[i]));
      }
    }
  }
};

/// `kItemsize` is 0 for elements that are not packed. A tile with up to kMostListed marks leaves
/// their 16-bit places instead of its bits, which is less to write and to read again.
template <int kItemsize>
NF_DEVICE void mark_tiles(Block<kThreads> block, const Elements& elements, const Marks& marks) {
  NF_SHARED(staged, uint4[kThreads]);
  auto* groups = reinterpret_cast<uint16_t*>(staged);
  const int64_t first = int64_t{block.x} * kTileGroups;
  if constexpr (kItemsize == 0) {
    staged[thread_id()] = {};
    sync_block();
    const int64_t left = ceil_div(elements.size - 16 * first, kWarpSize) * kWarpSize;
#pragma unroll 4
    for (int at = thread_id(); at < smaller<int64_t>(left, kTileSize); at += kThreads) {
      const uint32_t word = ballot(elements.mark(16 * first + at, 1) != 0);
      if (at % kWarpSize == 0) reinterpret_cast<uint32_t*>(staged)[at / kWarpSize] = word;
    }
  } else if (16 * (first + kTileGroups) <= elements.size) {
    // Wider elements share their sectors between loads, and so have to stay in the cache.
    using Access = std::conditional_t<kItemsize == 1, OnceAccess, PlainAccess>;
    uint32_t found[kGroupsPerThread];
#pragma unroll
    for (int i = 0; i < kGroupsPerThread; ++i) {
      found[i] = elements.mark_16<kItemsize, Access>(first + i * kThreads + thread_id());
    }
#pragma unroll
    for (int i = 0; i < kGroupsPerThread; ++i) groups[i * kThreads + thread_id()] = found[i];
  } else {
    for (int at = thread_id(); at < kTileGroups; at += kThreads) {
      groups[at] = elements.mark_group<kItemsize>(first + at);
    }
  }
  sync_block();
  Bits bits(staged[thread_id()]);
  int total = 0;
  int slot = block_prefix<kThreads>(bits.count(), total);
  if (thread_id() == 0) marks.starts[block.x] = total;
  if (total <= kMostListed) {
    bits.take(slot, total, [&](int at, int place) { groups[at] = place; });
    sync_block();
    if (static_cast<int>(thread_id()) / 2 * 16 >= total) return;  // after whole sectors
  }
  reinterpret_cast<uint4*>(marks.words)[first / 8 + thread_id()] = staged[thread_id()];
}

/// One block is enough: a billion elements take it a few rounds.
NF_DEVICE void sum_counts(Block<kScanThreads> /*block*/, const Marks& marks, int64_t* mailbox) {
  constexpr int kShare = 8;
  int64_t done = 0;
  for (int64_t first = 0; first < marks.num_tiles; first += kScanThreads * kShare) {
    const int64_t begin = first + warp_id() * kWarpSize * kShare + lane_id();
    int counts[kShare];
    int sum = 0;
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      const int64_t tile = begin + i * kWarpSize;
      counts[i] = tile < marks.num_tiles ? static_cast<int>(marks.starts[tile]) : 0;
      sum += counts[i];
    }
    int total = 0;
    int64_t start = done + shuffle(block_prefix<kScanThreads>(sum, total), 0);
    done += total;
    if (thread_id() == 0 && first + kScanThreads * kShare >= marks.num_tiles &&
        mailbox != nullptr) {
      *mailbox = done;
    }
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      const int64_t tile = begin + i * kWarpSize;
      const uint32_t through = warp_prefix_sum(counts[i]);
      if (tile < marks.num_tiles) marks.starts[tile] = start + through - counts[i];
      start += shuffle(through, kWarpSize - 1);
    }
    sync_block();
  }
  if (thread_id() == 0) marks.starts[marks.num_tiles] = done;
}

/// The padding keeps threads with 128 set bits each from meeting in one bank.
NF_DEVICE int padded(int slot) { return slot + (slot >> 7) * 2; }

/// An axis at a time, since each starts at another alignment and only whole sectors are cheap to
/// write. Adds the places to the coordinates of `first`, leaving the carries for the next axis.
NF_DEVICE void write_places(uint16_t* places, int size, int64_t first, int64_t start,
                            const Coordinates& out) {
  for (int axis = out.ndim - 1; axis >= 0; --axis) {
    sync_block();
    int64_t* to = out.data + axis * out.capacity + start;
    const Divisor length = out.lengths[axis];
    const int64_t origin = axis > 0 ? length.split(first) : first;
    int at = static_cast<int>(thread_id()) - reinterpret_cast<uintptr_t>(to) / 8 % kWarpSize;
    for (at += at < 0 ? kThreads : 0; at < size; at += kThreads) {
      int64_t sum = origin + places[padded(at)];
      if (axis == 0) {
        to[at] = sum;
      } else {
        to[at] = length.split(sum);
        places[padded(at)] = static_cast<uint16_t>(sum);
      }
    }
  }
}

// More blocks at a time help sparse tiles, and too few registers hurt dense ones.
constexpr int kWritingBlocks = 6;

NF_DEVICE void write_tiles(Block<kThreads, kWritingBlocks> block, const Marks& marks,
                           const Coordinates& out) {
  constexpr int kRound = 12 * 1024;
  NF_SHARED(places, uint16_t[kRound + kRound / 64]);

  const int64_t start = marks.starts[block.x];
  int total = static_cast<int>(marks.starts[block.x + 1] - start);
  const int wanted = static_cast<int>(clamped<int64_t>(out.capacity - start, 0, total));
  const int64_t first = int64_t{block.x} * kTileSize;
  if (total <= kMostListed) {
    const uint16_t* listed = reinterpret_cast<const uint16_t*>(marks.words) + first / 16;
    for (int at = thread_id(); at < wanted; at += kThreads)
      out.write(start + at, first + listed[at]);
    return;
  }
  Bits bits(reinterpret_cast<const uint4*>(marks.words)[first / 128 + thread_id()]);
  int slot = block_prefix<kThreads>(bits.count(), total);
  for (int done = 0; done < wanted; done += kRound) {
    const int size = smaller(wanted - done, kRound);
    bits.take(slot, done + size, [&](int at, int place) { places[padded(at - done)] = place; });
    write_places(places, size, first, start + done, out);
    sync_block();
  }
}

struct Passes {
  static constexpr int64_t kTileWords = kTileSize / 64;

  static int64_t mark(Executor& exec, const Elements& elements, const Marks& marks, bool wait) {
    const int64_t itemsize = elements.is_packed() ? elements.itemsize : 0;
    auto mark = kernel<mark_tiles<0>>();
    if (itemsize == 1) mark = kernel<mark_tiles<1>>();
    if (itemsize == 2) mark = kernel<mark_tiles<2>>();
    if (itemsize == 4) mark = kernel<mark_tiles<4>>();
    if (itemsize == 8) mark = kernel<mark_tiles<8>>();
    exec.launch("mark_tiles", mark, per_tile(marks), elements, marks);
    wait &= marks.num_tiles > 0;
    std::optional<Mailbox> total;
    if (wait) total.emplace(exec);
    exec.launch("sum_counts", kernel<sum_counts>(), {1, kScanThreads}, marks,
                wait ? total->slot() : nullptr);
    return wait ? total->on_arrival() : 0;
  }

  static void write(Executor& exec, const Marks& marks, const Coordinates& out) {
    exec.launch("write_tiles", kernel<write_tiles>(), per_tile(marks), marks, out);
  }

  static LaunchShape per_tile(const Marks& marks) {
    return {static_cast<unsigned>(marks.num_tiles), kThreads};
  }
};

}  // namespace

Tensor tuned_nonzero(const Context& ctx, const TensorView& x, const NonzeroOutputs* fixed) {
  return nonzero_by<Executor, Passes>(ctx, x, fixed);
}

}  // namespace nearfield::gpu
