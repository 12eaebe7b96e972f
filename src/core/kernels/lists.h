#pragma once

#include <cstdint>

#include "nearfield/context.h"

namespace nearfield {

/// The rows of neighbour lists.
struct ListKernels {
  /// Writes each row's length to `counts`, and zero to `overflow`.
  void (*count_rows)(const Context&, const TensorView& splits, const TensorView& counts,
                     const TensorView& overflow);

  void (*query_indices)(const Context&, const TensorView& splits, const TensorView& out);

  /// Writes 0, k, 2k, ...
  void (*even_splits)(const Context&, int64_t k, const TensorView& splits);
};

}  // namespace nearfield
