// The outputs of a strided or transposed map. Each input lists the row-major numbers of the sites
// that it really reaches, which with a stride are far fewer than those that it might.

#include <algorithm>
#include <bit>
#include <vector>

#include "algorithms/voxel_conv/sites.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/voxel_conv/kernel_map.h"

namespace nearfield::cpu {
namespace {

constexpr int64_t kBlockRows = 2048;

/// Appends the numbers within `bounds` of the sites that one input reaches, axis by axis.
void reach_from(const voxel::Site& site, const voxel::Reach& reach, const SiteBox& bounds,
                const PerSiteColumn<int64_t>& steps, std::vector<uint64_t>& numbers) {
  if (voxel::is_padding(site)) return;
  const size_t first = numbers.size();
  numbers.push_back((site[0] - bounds.low[0]) * steps[0]);
  for (int c = 1; c <= kSiteAxes; ++c) {
    const size_t count = numbers.size() - first;
    int64_t before = -1;  // what the last position found adds to a number
    for (int32_t k = 0, to = 0; k < reach.axes[c - 1].size; ++k) {
      if (!reach.partner(c - 1, site[c], k, to) || to < bounds.low[c] || to > bounds.high[c])
        continue;
      const int64_t part = (to - bounds.low[c]) * steps[c];
      const size_t last = numbers.size() - count;
      for (size_t at = last; at < last + count; ++at) {
        if (before < 0) {
          numbers[at] += part;
        } else {
          numbers.push_back(numbers[at] - before + part);
        }
      }
      before = part;
    }
    if (before < 0) {
      numbers.resize(first);
      return;
    }
  }
}

}  // namespace

std::optional<Tensor> new_sites_by_numbers(const Context& ctx, const TensorView& inputs,
                                           const KernelGeometry& kernel, const SiteBox& bounds) {
  PerSiteColumn<int64_t> steps{};
  int64_t total = 1;
  for (int c = kSiteAxes; c >= 0; --c) {
    const int64_t extent = bounds.high[c] - bounds.low[c] + 1;
    if (extent > (int64_t{1} << 62) / total) return {};
    steps[c] = std::exchange(total, total * extent);
  }
  Executor exec(ctx);
  const voxel::Sites sites(inputs);
  const voxel::Reach reach{.axes = kernel.axes, .from_coarse = kernel.coarse_inputs};
  std::vector<std::vector<uint64_t>> blocks(ceil_div(sites.size(), kBlockRows));
  exec.for_blocks(sites.size(), kBlockRows, [&](int64_t begin, int64_t end, int) {
    std::vector<uint64_t> numbers;
    for (int64_t row = begin; row < end; ++row)
      reach_from(sites[row], reach, bounds, steps, numbers);
    // Neighbouring rows reach mostly the same sites. A small cache drops most of the repeats.
    constexpr int kCacheBits = 12;
    std::vector<uint64_t> seen(1 << kCacheBits, total);
    size_t kept = 0;
    for (const uint64_t number : numbers) {
      numbers[kept] = number;
      kept +=
          std::exchange(seen[(number * 0x9e3779b97f4a7c15U) >> (64 - kCacheBits)], number) != number
              ? 1
              : 0;
    }
    blocks[begin / kBlockRows].assign(numbers.data(), numbers.data() + kept);
  });

  int64_t count = 0;
  for (const auto& block : blocks) count += std::ssize(block);
  auto keys = exec.scratch<uint64_t>(count);
  uint64_t* next = keys.get();
  for (const auto& block : std::exchange(blocks, {})) next = std::ranges::copy(block, next).out;
  auto unused = exec.scratch<int32_t>(count);
  Executor::zero(unused.get(), count * int32.itemsize);
  exec.sort_by_key(keys, unused, count, static_cast<int>(std::bit_width<uint64_t>(total - 1)));
  const uint64_t* numbers = keys.get();
  const int64_t distinct = std::unique(keys.get(), keys.get() + count) - numbers;

  Tensor coordinates = ctx.empty({distinct, inputs.shape(1)}, int32);
  const voxel::Sites outputs(coordinates);
  exec.for_each(
      "write_new_sites", distinct,
      [&](int64_t row) {
        voxel::Site site;
        auto rest = static_cast<int64_t>(numbers[row]);
        for (int c = 0; c <= kSiteAxes; ++c) {
          site[c] = static_cast<int32_t>(bounds.low[c] + (rest / steps[c]));
          rest %= steps[c];
        }
        outputs.set(row, site);
      },
      20);
  return coordinates;
}

}  // namespace nearfield::cpu
