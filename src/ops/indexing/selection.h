#pragma once

#include <optional>

#include "core/checker.h"
#include "core/indexing_args.h"
#include "nearfield/indexing.h"

namespace nearfield {

/// Checks the device and the number of dimensions.
void check_indexable(const Checker& check, const TensorView& x);

/// Applies NumPy's rules. Waits for the device if there is a mask. The entries of index arrays are
/// not looked at yet.
Selection select(const Checker& check, const TensorView& x, const Index& index);

/// Throws IndexError for the first entry that is out of range, if there is one. Waits.
void check_entries(const Checker& check, const Selection& selection);

}  // namespace nearfield
