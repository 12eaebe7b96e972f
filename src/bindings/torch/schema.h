#pragma once

// The ops as python/nearfield/torch/_ops.py defines them, but for the type Scalar, which the stable
// interface cannot pass. Here that is an integer, and an op's twin NAME_real takes a float.

#include <string>
#include <vector>

#include "registry/op.h"

namespace nearfield::torch {

struct Slot {
  std::string name;
  std::string type;  ///< As a schema spells it.
  bool is_added;
};

struct Schema {
  const registry::Op* op;
  std::string name;
  std::vector<Slot> slots;

  [[nodiscard]] std::string text() const;
};

const std::vector<Schema>& all_schemas();

}  // namespace nearfield::torch
