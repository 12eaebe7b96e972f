#pragma once

// Get, set and add wait for memory, not for arithmetic, so one version serves all instruction sets.

#include "core/op_table.h"

namespace nearfield::cpu {

bool get_rows(const Context& ctx, const Selection& selection, const TensorView& out, bool check);

bool set_rows(const Context& ctx, const Selection& selection, const TensorView& values, bool check);

void add_rows(const Context& ctx, const Selection& selection, const TensorView& values,
              DType common);

}  // namespace nearfield::cpu
