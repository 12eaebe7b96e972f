#pragma once

// The outputs of a strided or transposed map: every input proposes its partners, and sorting
// brings equal proposals together.

#include <bit>
#include <cstdint>

#include "algorithms/scratch.h"
#include "algorithms/voxel_conv/sites.h"

namespace nearfield::voxel {

/// A bounding box as distances from the ends of int32, so that zeroed memory is an empty one.
struct BoxReach {
  static constexpr int64_t kEnd = int64_t{1} << 31;
  PerSiteColumn<int64_t> down, up;

  template <class Exec>
  NF_INLINE void include(int column, int32_t low, int32_t high) {
    Exec::atomic_max(&down[column], kEnd - 1 - low);
    Exec::atomic_max(&up[column], kEnd + high);
  }

  [[nodiscard]] SiteBox box() const {
    SiteBox box;
    for (int c = 0; c <= kSiteAxes; ++c) {
      box.low[c] = kEnd - 1 - down[c];
      box.high[c] = up[c] - kEnd;
    }
    return box;
  }
};

/// The least and greatest values in `kRows` rows, without padding. The last row stands in for any
/// beyond it.
template <int kRows>
NF_INLINE std::array<Site, 2> ends_of(const Sites& sites, int64_t first, int64_t step) {
  Site low{INT32_MAX, INT32_MAX, INT32_MAX, INT32_MAX, INT32_MAX};
  Site high{INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN};
  for (int i = 0; i < kRows; ++i) {
    const Site site = sites[smaller(first + (i * step), sites.size() - 1)];
    for (int c = 0; c <= kSiteAxes; ++c) {
      low[c] = is_padding(site) ? low[c] : smaller(low[c], site[c]);
      high[c] = is_padding(site) ? high[c] : larger(high[c], site[c]);
    }
  }
  return {low, high};
}

template <class Exec>
SiteBox bounding_box(const Context& ctx, const TensorView& coordinates) {
  constexpr int kRows = 64;  // which share ten atomics
  Exec exec(ctx);
  const Sites sites(coordinates);
  const auto memory = exec.template scratch<BoxReach>(1);
  BoxReach* reach = memory.get();
  exec.zero(reach, sizeof(BoxReach));
  exec.for_each(
      "bounding_box", ceil_div(sites.size(), kRows),
      [=] NF_HD(int64_t item) {
        const auto [low, high] = ends_of<kRows>(sites, item * kRows, 1);
        for (int c = 0; c <= kSiteAxes; ++c) reach->include<Exec>(c, low[c], high[c]);
      },
      int64_t{2} * kRows);
  return exec.read(reach).box();
}

/// Numbers the partners that the inputs may have, `fan_out` for each.
struct Proposals {
  Sites inputs;
  Reach reach;
  SiteBox bounds;
  std::array<int32_t, kSiteAxes> axis_fan_out;
  int32_t fan_out;

  /// Whether the proposal names a site within the bounds.
  NF_INLINE bool get(int32_t proposal, Site& site) const {
    const Site from = inputs[proposal / fan_out];
    site = from;
    int32_t rest = proposal % fan_out;
    bool exists = !is_padding(from) && from[0] >= bounds.low[0] && from[0] <= bounds.high[0];
    for (int axis = 0; axis < kSiteAxes; ++axis) {
      int32_t skipped = rest % axis_fan_out[axis];
      rest /= axis_fan_out[axis];
      int32_t& to = site[1 + axis];
      for (int32_t k = 0; k < reach.axes[axis].size && skipped >= 0; ++k) {
        if (reach.partner(axis, from[1 + axis], k, to)) --skipped;
      }
      exists = exists && skipped < 0 && to >= bounds.low[1 + axis] && to <= bounds.high[1 + axis];
    }
    return exists;
  }
};

/// Some columns of a site, packed into 32 bits of its sort key.
struct KeyWord {
  PerSiteColumn<int> shifts{-1, -1, -1, -1, -1};  ///< -1 for a column of another word.
  int bits = 0;
  bool marks_absent = false;  ///< Whether the top bit is set for proposals that name no site.

  /// Takes the columns before `end` that fit, from the last one on, and lowers `end` past them.
  static KeyWord take(const SiteBox& bounds, int& end) {
    KeyWord word;
    for (; end > 0; --end) {
      const auto span = static_cast<uint64_t>(bounds.high[end - 1] - bounds.low[end - 1]);
      const auto width = static_cast<int>(std::bit_width(span));
      if (word.bits + width > 32) return word;
      if (width > 0) word.shifts[end - 1] = word.bits;
      word.bits += width;
    }
    word.marks_absent = word.bits < 32;
    word.bits += word.marks_absent ? 1 : 0;
    return word;
  }

  [[nodiscard]] NF_INLINE uint32_t of(const Proposals& proposals, int32_t proposal) const {
    Site site;
    if (!proposals.get(proposal, site)) return marks_absent ? 1U << (bits - 1) : 0;
    uint32_t key = 0;
    for (int c = 0; c <= kSiteAxes; ++c) {
      const auto distance = static_cast<uint32_t>(site[c] - proposals.bounds.low[c]);
      if (shifts[c] >= 0) key |= distance << shifts[c];
    }
    return key;
  }
};

struct SortedProposals {
  Scratch<int32_t> order;
  Scratch<uint32_t> keys;  ///< Their highest words.
  uint32_t absent;         ///< The key of the absent ones.
  bool whole_keys;         ///< Whether there is no other word.
};

/// The proposals by site, and the absent ones last. A radix sort, with key words as digits.
template <class Exec>
SortedProposals sort_proposals(Exec& exec, const Proposals& proposals, int64_t count) {
  auto order = exec.template scratch<int32_t>(count);
  auto key_memory = exec.template scratch<uint32_t>(count);
  int end = 1 + kSiteAxes;
  for (bool first = true;; first = false) {
    const KeyWord word = KeyWord::take(proposals.bounds, end);
    uint32_t* keys = key_memory.get();
    int32_t* values = order.get();
    exec.for_each(
        "proposal_keys", count,
        [=] NF_HD(int64_t at) {
          if (first) values[at] = static_cast<int32_t>(at);
          keys[at] = word.of(proposals, values[at]);
        },
        20);
    exec.sort_by_key(key_memory, order, count, word.bits);
    if (word.marks_absent) return {order, key_memory, 1U << (word.bits - 1), first};
  }
}

/// `capacity` rows, of which those after the `*found` that there are, if any, are padding.
template <class Exec>
NewSites padded_sites(Exec& exec, const int64_t* found, int64_t capacity, int64_t columns) {
  const Context& ctx = exec.context();
  const Tensor coordinates = ctx.empty({capacity, columns}, int32);
  const Tensor overflow = ctx.empty({}, int64);
  const Sites outputs(coordinates);
  auto* excess = overflow.data<int64_t>();
  exec.for_each("pad_sites", capacity + 1, [=] NF_HD(int64_t row) {
    const int64_t count = found != nullptr ? *found : 0;
    if (row == capacity) {
      *excess = larger<int64_t>(count - capacity, 0);
    } else if (row >= count) {
      outputs.set(row, {kPaddingBatch, 0, 0, 0, 0});
    }
  });
  return {.coordinates = coordinates, .overflow = overflow};
}

template <class Exec>
NewSites new_sites(const Context& ctx, const TensorView& inputs, const KernelGeometry& kernel,
                   const SiteBox& bounds, std::optional<int64_t> capacity) {
  Exec exec(ctx);
  const int64_t columns = inputs.shape(1);
  if (inputs.size() == 0) {
    return capacity ? padded_sites(exec, nullptr, *capacity, columns)
                    : NewSites{.coordinates = ctx.empty({0, columns}, int32)};
  }
  Proposals proposals{.inputs = Sites(inputs),
                      .reach = {.axes = kernel.axes, .from_coarse = kernel.coarse_inputs},
                      .bounds = bounds,
                      .axis_fan_out = {},
                      .fan_out = static_cast<int32_t>(kernel.fan_out())};
  for (int axis = 0; axis < kSiteAxes; ++axis) {
    proposals.axis_fan_out[axis] = kernel.axes[axis].fan_out(kernel.coarse_inputs);
  }
  const int64_t count = inputs.shape(0) * proposals.fan_out;
  const SortedProposals sorted = sort_proposals(exec, proposals, count);
  const int32_t* order = sorted.order.get();
  const uint32_t* keys = sorted.keys.get();
  const uint32_t absent = sorted.absent;
  const bool whole_keys = sorted.whole_keys;

  const auto row_memory = exec.template scratch<int64_t>(count + 1);
  int64_t* rows = row_memory.get();
  exec.for_each(
      "mark_new_sites", count,
      [=] NF_HD(int64_t at) {
        bool is_new = at == 0 || keys[at] != keys[at - 1];
        if (!is_new && !whole_keys) {
          Site site;
          Site before;
          is_new = proposals.get(order[at], site) && proposals.get(order[at - 1], before) &&
                   !same_site(site, before);
        }
        rows[at] = is_new && keys[at] != absent ? 1 : 0;
      },
      4);
  exec.prefix_sums(rows, rows, count);

  NewSites found =
      capacity ? padded_sites(exec, rows + count, *capacity, columns)
               : NewSites{.coordinates = ctx.empty({exec.read(rows + count), columns}, int32)};
  const Sites outputs(found.coordinates);
  exec.for_each(
      "write_new_sites", count,
      [=] NF_HD(int64_t at) {
        Site site;
        if (rows[at + 1] > rows[at] && rows[at] < outputs.size() &&
            proposals.get(order[at], site)) {
          outputs.set(rows[at], site);
        }
      },
      10);
  return found;
}

}  // namespace nearfield::voxel
