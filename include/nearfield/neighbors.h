#pragma once

#include <cstdint>
#include <optional>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// A ragged list of P pairs in M rows, one row per query. It comes from a search or from
/// `make_neighbors`. The rows of a dense batch follow each other, cloud by cloud.
struct Neighbors {
  Tensor indices;                   ///< [P] int32 or int64; -1 marks an unused slot.
  Tensor splits;                    ///< [M + 1] int64; row i is [splits[i], splits[i + 1]).
  std::optional<Tensor> distances;  ///< [P]; infinite in unused slots.
  Tensor counts;                    ///< [M] int64: each row's length before any cap.
  Tensor overflow;                  ///< 0-d int64: how many pairs did not fit the capacity.

  /// All indices are below this, which lets ops check them without waiting for the device.
  int64_t index_bound = 0;
  /// The size of the dense batch to whose clouds the indices are local, or 1 for flat points.
  /// Without a value, they are read as the points that they come with suggest.
  std::optional<int64_t> num_clouds;
  /// From a search with a box: [P, D] int32, the cells by which each pair's point is moved.
  std::optional<Tensor> shifts;
};

struct NeighborsOptions {
  /// Check indices and splits, for one wait. Without it, ops skip whatever is out of range.
  bool check = true;
};

/// Wraps the caller's own list, without a copy if `splits` is int64. `splits` has to rise from 0
/// to P, or to where only -1 follows.
NF_API Neighbors make_neighbors(const Context& ctx, const Tensor& indices, const Tensor& splits,
                                const NeighborsOptions& options = {});

/// The row of each pair: [P] in the dtype of the indices, and -1 past the last row's end.
NF_API Tensor query_indices(const Context& ctx, const Neighbors& neighbors);

/// The same into `out`, which is row-major and shares no memory with the list.
NF_API void query_indices_into(const Context& ctx, const Neighbors& neighbors,
                               const TensorView& out);

struct TransposeOptions {
  /// The points of one cloud, which become the rows. By default the list's `index_bound`.
  std::optional<int64_t> num_points{};
};

struct Transposition {
  Neighbors neighbors;
  /// [P], in the dtype of the indices: slot k of the new list is slot `order[k]` of the old one.
  Tensor order;
};

/// The same pairs grouped by point: an entry j in row i becomes an entry i in row j. A row keeps
/// its pairs in their old order, repeats included, and unused slots go to the end. Distances travel
/// with their pairs. P has to be below 2^31. Does not wait.
NF_API Transposition transpose(const Context& ctx, const Neighbors& neighbors,
                               const TransposeOptions& options = {});

}  // namespace nearfield
