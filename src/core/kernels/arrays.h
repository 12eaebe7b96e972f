#pragma once

#include <cstdint>

#include "nearfield/context.h"

namespace nearfield {

/// A rule for the values in a tensor.
enum class Rule : uint8_t {
  splits,        ///< int64 that rise from 0 to `bound`.
  open_splits,   ///< int64 that rise from 0 to at most `bound`.
  index,         ///< int32 or int64 from -1 to below `bound`.
  non_negative,  ///< float32 or float64, and not NaN.
  positive,      ///< Likewise, and finite.
  finite,        ///< float32 or float64.
  small,         ///< Likewise: not finite, or of a magnitude below 2^`bound`.
};

/// Converting arrays, and checking their values.
struct ArrayKernels {
  /// Copies `source`, with any strides, to `target`. Their dtypes are equal, or float32 and another
  /// floating-point type, or int32 and int64. An int64 that does not fit saturates.
  void (*convert)(const Context&, const TensorView& source, const TensorView& target);

  /// Like `convert`, between any two dtypes of numbers and by NumPy's rules.
  void (*cast)(const Context&, const TensorView& source, const TensorView& target);

  /// Lowers the int64 at `first_bad` to the first position that breaks the rule.
  void (*find_violation)(const Context&, const TensorView& values, Rule rule, int64_t bound,
                         int64_t* first_bad);

  /// Lowers `*first_bad` to the first index below -1, or other than -1 after the last row, and
  /// raises `*largest` to the largest index.
  void (*inspect_indices)(const Context&, const TensorView& indices, const TensorView& splits,
                          int64_t* first_bad, int64_t* largest);

  /// Makes unchecked `splits` of `size` items safe to follow, in `out`, which is two entries
  /// longer. Whatever they leave over, which is everything unless they rise from 0 to at most
  /// `size`, goes into the first of two more clouds, or with `into_last` into the second.
  void (*screen_splits)(const Context&, const TensorView& splits, int64_t size, bool into_last,
                        const TensorView& out);
};

}  // namespace nearfield
