#pragma once

#include <cstdint>

#include "core/indexing_args.h"

namespace nearfield {

/// Nonzero, and indexing by NumPy's rules.
struct IndexingKernels {
  /// `x` has any strides. Without `fixed`, waits for the count and returns a new tensor.
  Tensor (*nonzero)(const Context&, const TensorView& x, const NonzeroOutputs* fixed);

  /// The number of the first entry that is out of range, or else of all entries. Waits.
  int64_t (*find_bad_entry)(const Context&, const IndexColumn&);

  // The next three take a selection that is not empty, and `values` with any strides. With `check`
  // they wait, and return whether all entries are in range. If not, `set_rows` writes nothing.

  bool (*get_rows)(const Context&, const Selection&, const TensorView& out, bool check);
  bool (*set_rows)(const Context&, const Selection&, const TensorView& values, bool check);

  /// Each sum is taken in the dtype `common`.
  void (*add_rows)(const Context&, const Selection&, const TensorView& values, DType common);
};

}  // namespace nearfield
