// A block halves its points again and again, each part along its widest axis. It rounds them to a
// grid over their box first. Points that this cannot tell apart keep the order of the curve.

#include "backends/gpu/search/kd_blocks.h"

#include "algorithms/search/tree.h"
#include "backends/gpu/search/warp_box.h"

namespace nearfield::gpu {
namespace {

constexpr int kOwn = 4;  // places of a thread
constexpr int kNumberBits = 12;
/// On each axis, the cell of a point that matches nothing.
constexpr uint32_t kNowhere = (1U << (32 - kNumberBits)) - 1;

/// A point's cell on one axis, and then its number in the block.
struct alignas(16) Keys {
  uint32_t at[kOwn];

  NF_DEVICE void order(int low, int high) {
    const uint32_t first = smaller(at[low], at[high]);
    at[high] = larger(at[low], at[high]);
    at[low] = first;
  }

  NF_DEVICE void sort_bitonic() {
    order(0, 2);
    order(1, 3);
    order(0, 1);
    order(2, 3);
  }

  [[nodiscard]] NF_DEVICE uint32_t number(int i) const { return at[i] % (1U << kNumberBits); }
};

template <int kThreads>
class KdBlock {
 public:
  static constexpr int kWarps = kThreads / kWarpSize;

  struct Shared {
    uint4 cells[kOwn * kThreads];
    Keys passed[kThreads];
    uint32_t bounds[kWarps][2][3];
  };

  NF_DEVICE explicit KdBlock(Shared& shared) : shared_(shared) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) keys_.at[i] = (kOwn * thread_id()) + i;
  }

  [[nodiscard]] NF_DEVICE uint32_t number(int i) const { return keys_.number(i); }

  /// Halves the parts, of so many threads each. One that `stays` keeps its order.
  NF_DEVICE void halve(int threads, bool stays) {
    uint4 cells[kOwn];
#pragma unroll
    for (int i = 0; i < kOwn; ++i) cells[i] = shared_.cells[number(i)];
    const int axis = widest_axis(cells, threads);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const uint32_t cell = axis == 0 ? cells[i].x : axis == 1 ? cells[i].y : cells[i].z;
      keys_.at[i] = (stays ? 0 : cell << kNumberBits) | number(i);
    }
    // A bitonic sort, whose last merge ends once the halves are apart.
    keys_.order(0, 1);
    keys_.order(3, 2);
    keys_.sort_bitonic();
#pragma unroll 1
    for (int half = 1;; half *= 2) {
      exchange<true>((2 * half) - 1, half);
      if (2 * half == threads && kOwn * half > kLeafSize) return;
#pragma unroll 1
      for (int gap = half / 2; gap > 0; gap /= 2) exchange<false>(gap, gap);
      keys_.sort_bitonic();
      if (2 * half == threads) return;
    }
  }

 private:
  NF_DEVICE int widest_axis(const uint4 (&cells)[kOwn], int threads) const {
    // The complements of the lows, and the highs.
    uint32_t ends[2][3]{};
#pragma unroll
    for (const uint4& cell : cells) {
      const uint32_t own[3]{cell.x, cell.y, cell.z};
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
        ends[0][axis] = larger(kNowhere - own[axis], ends[0][axis]);
        ends[1][axis] = larger(own[axis] == kNowhere ? 0 : own[axis], ends[1][axis]);
      }
    }
    const auto for_ends = [&](auto body) {
#pragma unroll
      for (int i = 0; i < 6; ++i) body(ends[i / 3][i % 3], i / 3, i % 3);
    };
    if (threads >= kWarpSize) {
      for_ends([](uint32_t& end, int, int) { end = warp_max(end); });
    } else {
      for (int step = 1; step < threads; step *= 2)
        for_ends([=](uint32_t& end, int, int) { end = larger(shuffle_xor(end, step), end); });
    }
    if (const int warps = threads / kWarpSize; warps > 1) {
      const int warp = warp_id();
      if (lane_id() == 0)
        for_ends([&](uint32_t end, int side, int axis) { shared_.bounds[warp][side][axis] = end; });
      sync_block();
      const auto& other = shared_.bounds[warp ^ (lane_id() & (warps - 1))];
      for_ends([&](uint32_t& end, int side, int axis) { end = warp_max(other[side][axis]); });
    }
    const auto width = [&](int axis) { return ends[0][axis] + ends[1][axis]; };
    return width(2) > larger(width(0), width(1)) ? 2 : width(1) > width(0) ? 1 : 0;
  }

  /// With the thread whose number differs in these bits. The one without the bit `upper` keeps the
  /// smaller keys.
  template <bool kMirrored>
  NF_DEVICE void exchange(int bits, int upper) {
    Keys other;
    if (bits < kWarpSize) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) other.at[i] = shuffle_xor(keys_.at[i], bits);
    } else {
      shared_.passed[thread_id()] = keys_;
      sync_block();
      other = shared_.passed[thread_id() ^ bits];
      sync_block();
    }
    const bool is_upper = (thread_id() & upper) != 0;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const uint32_t key = other.at[kMirrored ? kOwn - 1 - i : i];
      keys_.at[i] = is_upper ? larger(key, keys_.at[i]) : smaller(key, keys_.at[i]);
    }
  }

  Shared& shared_;
  Keys keys_;
};

/// `sites` ends with a whole leaf.
template <class T, int kThreads>
NF_DEVICE void kd_blocks_kernel(Block<kThreads> block, const Clouds<T>& clouds,
                                const int32_t* order, Site<T>* sites) {
  using Kd = KdBlock<kThreads>;
  NF_SHARED(shared, typename Kd::Shared);
  NF_SHARED(corners, T[Kd::kWarps][2][3]);
  const int64_t first = int64_t{block.x} * kOwn * kThreads;
  const auto site_at = [&](int64_t at) {
    return at < clouds.size ? clouds.site(order[at])
                            : Site<T>{kNaN<T>, kNaN<T>, kNaN<T>, static_cast<int32_t>(at)};
  };
  Site<T> own[kOwn];
  Box<T> box;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) own[i] = site_at(first + (i * kThreads) + thread_id());
#pragma unroll
  for (const Site<T>& site : own) box.include(Box<T>::of(site));
  box = warp_union(box);
  const int warp = warp_id();
#pragma unroll
  for (int axis = 0; axis < 3 && lane_id() == 0; ++axis) {
    corners[warp][0][axis] = box.low[axis];
    corners[warp][1][axis] = box.high[axis];
  }
  sync_block();
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    box.low[axis] = corners[lane_id() % Kd::kWarps][0][axis];
    box.high[axis] = corners[lane_id() % Kd::kWarps][1][axis];
  }
  box = warp_union(box);
  const T width =
      larger(larger(box.high[0] - box.low[0], box.high[1] - box.low[1]), box.high[2] - box.low[2]);
  const T scale = T{kNowhere} / width;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const auto cell = [&](T coordinate, int axis) {
      const T at = clamped((coordinate - box.low[axis]) * scale, T{0}, T{kNowhere - 1});
      return is_finite(coordinate) ? static_cast<uint32_t>(at) : kNowhere;
    };
    shared.cells[(i * kThreads) + thread_id()] = {cell(own[i].x, 0), cell(own[i].y, 1),
                                                  cell(own[i].z, 2),
                                                  static_cast<uint32_t>(own[i].index)};
  }
  sync_block();

  Kd kd(shared);
  const auto cloud_at = [&](int64_t at) {
    return clouds.cloud_of(static_cast<int32_t>(smaller<int64_t>(at, clouds.size - 1)));
  };
#pragma unroll 1
  for (int threads = kThreads; kOwn * threads > kLeafSize; threads /= 2) {
    const int64_t begin = first + (kOwn * (thread_id() & -threads));
    kd.halve(threads, cloud_at(begin) != cloud_at(begin + (kOwn * threads) - 1));
  }
  const int64_t at = first + (kOwn * thread_id());
  if (at >= ceil_div(clouds.size, kLeafSize) * kLeafSize) return;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const auto index = static_cast<int32_t>(shared.cells[kd.number(i)].w);
    sites[at + i] = at + i < clouds.size ? clouds.site(index) : site_at(at + i);
  }
}

}  // namespace

template <class T>
Scratch<Site<T>> InKdBlocks::operator()(Executor& exec, const Clouds<T>& clouds,
                                        const int32_t* order) const {
  auto sites = exec.scratch<Site<T>>(ceil_div(clouds.size, kLeafSize) * kLeafSize);
  const int size = size_for(clouds);
  const auto launch = [&]<int kThreads>(std::integral_constant<int, kThreads>) {
    exec.launch("kd_blocks", kernel<kd_blocks_kernel<T, kThreads>>(),
                {blocks_for(clouds.size, size), kThreads}, clouds, order, sites.get());
  };
  size == kLarge ? launch(std::integral_constant<int, kLarge / kOwn>{})
                 : launch(std::integral_constant<int, kSmall / kOwn>{});
  return sites;
}

template Scratch<Site<float>> InKdBlocks::operator()(Executor&, const Clouds<float>&,
                                                     const int32_t*) const;
template Scratch<Site<double>> InKdBlocks::operator()(Executor&, const Clouds<double>&,
                                                      const int32_t*) const;

}  // namespace nearfield::gpu
