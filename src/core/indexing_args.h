#pragma once

// The arguments of the indexing entries in the OpTable.

#include <cstdint>
#include <vector>

#include "nearfield/tensor.h"

namespace nearfield {

inline constexpr int kMaxIndexedDims = 16;

/// An integer array that picks along one axis of the indexed tensor.
struct IndexColumn {
  Tensor entries;  ///< Row-major. Its shape broadcasts to the index's.
  int axis = 0;
  int64_t length = 0;
  int64_t stride = 0;
};

/// An index expression with its slices, integers and masks resolved. The result's axes are the
/// outer ones, then those of the index arrays' common shape, then the inner ones. A "position" is
/// an element of that common shape, and a "row" is what the inner axes span.
struct Selection {
  /// The result if all entries were zero: its strides are 0 on the index's axes.
  TensorView base;
  int index_begin = 0;  ///< The first of the index's axes.
  int index_end = 0;
  std::vector<IndexColumn> columns;
  /// Known to be in range and free of repeats, as masks and slices are.
  bool distinct = true;
};

/// Where a nonzero of fixed capacity writes.
struct NonzeroOutputs {
  TensorView indices;
  TensorView count;
};

}  // namespace nearfield
