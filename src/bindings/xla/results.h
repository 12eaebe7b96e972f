#pragma once

#include <memory>
#include <vector>

#include "bindings/xla/call.h"

namespace nearfield::xla {

/// XLA allocates the results, while an op allocates its own. So the op gets an allocator that lends
/// it a free buffer of XLA's wherever dtype and size fit, and most results need no copy.
class ResultBuffers {
 public:
  explicit ResultBuffers(const Call& call);

  /// Valid while this lives.
  [[nodiscard]] Context context() const;

  /// Copies and casts the results that are not in their own buffers already.
  void deliver(const registry::Op& op, registry::Results found) const;

 private:
  const Call* call_;
  std::vector<TensorView> buffers_;
  mutable std::vector<std::weak_ptr<void>> loans_;
};

}  // namespace nearfield::xla
