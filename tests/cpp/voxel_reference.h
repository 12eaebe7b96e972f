#pragma once

// Kernel maps straight from their definitions, with ordered containers.

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <random>
#include <vector>

#include "device_test.h"

namespace nearfield::test {

using Site = std::vector<int64_t>;  ///< Batch index and position.

struct Pair {
  int64_t cell, output, input;

  friend auto operator<=>(const Pair&, const Pair&) = default;
};

enum class MapKind : uint8_t { submanifold, strided, transposed };

struct ReferenceMap {
  std::vector<Site> outputs;
  std::vector<Pair> pairs;  ///< Sorted.
};

/// Sites of two batch items in a cube from `low` on. Some are drawn more than once.
inline std::vector<Site> random_sites(int64_t count, int num_axes, int64_t low, int64_t side,
                                      unsigned seed) {
  std::mt19937 engine(seed);
  std::vector<Site> sites(count);
  for (Site& site : sites) {
    site.push_back(engine() % 2 == 0 ? 0 : 2);
    for (int axis = 0; axis < num_axes; ++axis) {
      site.push_back(low + static_cast<int64_t>(engine() % side));
    }
  }
  return sites;
}

inline int64_t on_axis(const Shape& values, size_t axis) {
  return values.size() == 1 ? values.front() : values[axis];
}

inline int64_t count_cells(const KernelMapOptions& options, size_t num_axes) {
  int64_t cells = 1;
  for (size_t axis = 0; axis < num_axes; ++axis) cells *= on_axis(options.kernel_size, axis);
  return cells;
}

/// Moves an input to the output that it has in a cell, and returns whether there is one.
inline bool move_to_output(Site& site, int64_t cell, MapKind kind,
                           const KernelMapOptions& options) {
  for (size_t axis = site.size() - 1; axis-- > 0;) {
    const int64_t size = on_axis(options.kernel_size, axis);
    const int64_t s = on_axis(options.stride, axis);
    const int64_t p = on_axis(options.padding, axis);
    const int64_t d = on_axis(options.dilation, axis);
    const int64_t k = cell % size;
    cell /= size;
    int64_t& position = site[1 + axis];
    if (kind == MapKind::submanifold) {
      position -= (k - (size / 2)) * d;
      continue;
    }
    const bool strided = kind == MapKind::strided;
    if (strided && (position + p - (k * d)) % s != 0) return false;
    position = strided ? (position + p - (k * d)) / s : (position * s) - p + (k * d);
    if (options.shape.empty()) continue;
    const int64_t grid = options.shape[axis];
    const bool fits = strided ? (position * s) + (d * (size - 1)) < grid + (2 * p)
                              : position < ((grid - 1) * s) - (2 * p) + size;
    if (position < 0 || !fits) return false;
  }
  return true;
}

inline ReferenceMap reference_map(const std::vector<Site>& inputs, size_t num_axes, MapKind kind,
                                  const KernelMapOptions& options) {
  const int64_t cells = count_cells(options, num_axes);
  ReferenceMap map;
  std::map<Site, int64_t> lowest_rows;
  for (int64_t row = 0; row < std::ssize(inputs); ++row) {
    const bool repeated = !lowest_rows.emplace(inputs[row], row).second;
    if (repeated && kind == MapKind::submanifold) map.pairs.push_back({cells / 2, row, row});
  }
  std::map<Site, std::vector<Pair>> reached;
  for (const auto& [input, row] : lowest_rows) {
    for (int64_t cell = 0; cell < cells; ++cell) {
      Site site = input;
      if (move_to_output(site, cell, kind, options)) reached[site].push_back({cell, 0, row});
    }
  }
  for (auto& [site, pairs] : reached) {
    if (kind == MapKind::submanifold && !lowest_rows.contains(site)) continue;
    const int64_t row = kind == MapKind::submanifold ? lowest_rows[site] : std::ssize(map.outputs);
    map.outputs.push_back(site);
    for (const Pair& pair : pairs) map.pairs.push_back({pair.cell, row, pair.input});
  }
  if (kind == MapKind::submanifold) map.outputs = inputs;
  std::ranges::sort(map.pairs);
  return map;
}

inline std::vector<Pair> exchanged(std::vector<Pair> pairs) {
  for (Pair& pair : pairs) std::swap(pair.input, pair.output);
  std::ranges::sort(pairs);
  return pairs;
}

inline std::vector<int32_t> flatten(const std::vector<Site>& sites) {
  std::vector<int32_t> values;
  for (const Site& site : sites) values.insert(values.end(), site.begin(), site.end());
  return values;
}

class VoxelTest : public DeviceTest {
 protected:
  static Tensor put_sites(const std::vector<Site>& sites, int num_axes = 3) {
    return put(flatten(sites), {std::ssize(sites), 1 + num_axes}, int32);
  }

  /// The message of the `Exception` that `call` throws.
  template <class Exception = ValueError, class Call>
  static std::string message_of(Call call) {
    try {
      call();
    } catch (const Exception& error) {
      return error.what();
    }
    return "nothing was thrown";
  }
};

}  // namespace nearfield::test
