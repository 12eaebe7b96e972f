#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "core/op_table.h"

namespace nearfield::detail {

/// Keeps each pair's place in the filter and its weight, for the back ends that store those. All
/// calls that share it are the same op on the same device, list, points and extent.
class SharedTaps {
 public:
  /// The result of `make(is_kept)`, from this call or from an earlier one with the same options.
  /// Weights hold the importances, so a call that has some shares nothing.
  template <class Taps, class Make>
  static Taps find_or_make(const ConvArgs& args, Make make) {
    const ContinuousConvOptions& options = *args.options;
    SharedTaps* shared = options.shared_taps;
    if (shared == nullptr || args.inp_importance || args.out_importance ||
        args.neighbors_importance || args.offset) {
      return make(false);
    }
    const Key key{args.transposed,
                  args.filters.shape(0),
                  args.filters.shape(1),
                  args.filters.shape(2),
                  options.coordinate_mapping,
                  options.interpolation,
                  options.align_corners,
                  options.window,
                  args.host_offset};
    std::unique_lock lock(shared->mutex_);
    if (const auto found = shared->kept_.find(key); found != shared->kept_.end()) {
      return *std::static_pointer_cast<Taps>(found->second);
    }
    lock.unlock();  // A framework's allocator may wait for another thread.
    const auto taps = std::make_shared<Taps>(make(true));
    lock.lock();
    shared->kept_.emplace(key, taps);
    lock.unlock();
    return *taps;
  }

 private:
  using Key = std::tuple<bool, int64_t, int64_t, int64_t, CoordinateMapping, Interpolation, bool,
                         Window, std::array<double, 3>>;

  std::mutex mutex_;
  std::map<Key, std::shared_ptr<void>> kept_;
};

}  // namespace nearfield::detail
