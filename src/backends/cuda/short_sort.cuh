#pragma once

#include <cstdint>

#include "backends/cuda/executor.cuh"

namespace nearfield::gpu {

/// Sorts in one launch where it can. With a few hundred thousand keys, launches take half of a
/// general sort's time.
class ShortSortExecutor : public Executor {
 public:
  using Executor::Executor;
  using Executor::sort_by_key;

  void sort_by_key(Scratch<uint32_t>& keys, Scratch<int32_t>& values, int64_t count, int bits);
};

}  // namespace nearfield::gpu
