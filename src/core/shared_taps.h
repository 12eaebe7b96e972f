#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "core/op_table.h"

namespace nearfield::detail {

struct SharedTaps {
  /// The result of `make(is_kept)`, from this call or from an earlier one with the same options.
  /// Weights hold the importances, so a call that has some shares nothing.
  template <class Taps, class Make>
  static Taps find_or_make(const ConvArgs& args, Make make) {
    const ContinuousConvOptions& options = *args.options;
    GeometryCache* shared = options.geometry_cache;
    if (shared == nullptr || args.inp_importance || args.out_importance ||
        args.neighbors_importance || args.offset) {
      return make(false);
    }
    const auto numbers = [](auto... values) { return std::array{static_cast<double>(values)...}; };
    const auto [x, y, z] = args.host_offset;
    const auto key = numbers(args.transposed, args.filters.shape(0), args.filters.shape(1),
                             args.filters.shape(2), options.coordinate_mapping,
                             options.interpolation, options.align_corners, options.window, x, y, z);
    return find_or_make<Taps>(*shared, key, [&] { return make(true); });
  }

  /// The result of `make()`, from this call or from an earlier one with the same key.
  template <class Value, class Make>
  static Value find_or_make(GeometryCache& cache, const std::array<double, 11>& key, Make make) {
    std::unique_lock lock(cache.mutex_);
    if (const auto found = cache.by_options_.find(key); found != cache.by_options_.end()) {
      return *std::static_pointer_cast<Value>(found->second);
    }
    lock.unlock();  // A framework's allocator may wait for another thread.
    const auto value = std::make_shared<Value>(make());
    lock.lock();
    cache.by_options_.emplace(key, value);
    lock.unlock();
    return *value;
  }
};

}  // namespace nearfield::detail
