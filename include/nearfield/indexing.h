#pragma once

// Indexing by NumPy's rules, for tensors of any dtype, any strides and up to 16 dimensions.

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// Python's `start:stop:step`. `Slice{}` takes a whole axis.
struct Slice {
  std::optional<int64_t> start{};
  std::optional<int64_t> stop{};
  int64_t step = 1;
};

/// Python's `None`.
struct NewAxis {};

/// Python's `...`.
struct Ellipsis {};

/// A tensor holds integers of any type, or is a boolean mask. It is on the context's device, or on
/// the CPU and then copied there.
using IndexItem = std::variant<int64_t, Slice, NewAxis, Ellipsis, TensorView>;

/// What stands between NumPy's brackets: `x[1, ::2, rows]` is `{1, Slice{.step = 2}, rows}`.
using Index = std::vector<IndexItem>;

struct IndexGetOptions {
  /// Throw IndexError for an entry that is out of range, for one wait on a GPU. If false, such an
  /// entry gives zeros. A mask takes a wait either way.
  bool check = true;
};

struct IndexSetOptions {
  /// Add to the targets one value after the other, exactly as `numpy.add.at` does.
  bool accumulate = false;
  /// As for `index_get`. If false, entries that are out of range are skipped.
  bool check = true;
};

struct NonzeroResult {
  Tensor indices;  ///< [ndim, capacity] int64: the start of the full result, padded with -1.
  Tensor count;    ///< 0-d int64: the number of non-zero elements, whether or not they fit.
};

/// The coordinates of the non-zero elements in row-major order: [ndim, count] int64. NaN is
/// non-zero and -0.0 is zero. Records are refused. Waits for the device to learn the count.
NF_API Tensor nonzero(const Context& ctx, const TensorView& x);

/// The same with a fixed shape, and without the wait.
NF_API NonzeroResult nonzero(const Context& ctx, const TensorView& x, int64_t capacity);

/// Writes the two fields of a NonzeroResult to the caller's row-major tensors.
NF_API void nonzero_into(const Context& ctx, const TensorView& x, const TensorView& indices,
                         const TensorView& count);

/// `x[index]` as a new row-major tensor.
NF_API Tensor index_get(const Context& ctx, const TensorView& x, const Index& index,
                        const IndexGetOptions& options = {});

/// `out` is row-major, has the result's shape and dtype, and may overlap the inputs.
NF_API void index_get_into(const Context& ctx, const TensorView& x, const Index& index,
                           const TensorView& out, const IndexGetOptions& options = {});

/// `x[index]` for an index without tensors, sharing the memory of `x`.
NF_API Tensor index_view(const Tensor& x, const Index& index);

/// `x[index] = values`. The values, on the context's device or on the CPU, are broadcast and cast
/// to the dtype of `x`. Among repeated targets the last in the index's row-major order wins. Values
/// and indices that overlap `x` act as if they were copied first. Throws ValueError if `x` is
/// read-only, or if its own elements overlap.
NF_API void index_set(const Context& ctx, const TensorView& x, const Index& index,
                      const TensorView& values, const IndexSetOptions& options = {});

}  // namespace nearfield
