#pragma once

#include <sycl/sycl.hpp>

#include <cstdint>

#include "algorithms/portable.h"

/// For a lambda with more than one call: unless it is inlined, what it captures stays in memory.
#define NF_INLINE_LAMBDA __attribute__((always_inline))

namespace nearfield::xpu {

/// A work item's place among the sub-groups.
struct Lanes {
  explicit Lanes(const sycl::sub_group& own)
      : lane(static_cast<int>(own.get_local_linear_id())),
        size(static_cast<int>(own.get_local_linear_range())),
        team(static_cast<int>(own.get_group_linear_id())),
        teams(static_cast<int>(own.get_group_linear_range())) {}

  /// Shares `body(0)` ... `body(count - 1)` among the sub-group.
  template <class Body>
  NF_INLINE void share(int64_t count, Body body) const {
    steps(0, size, count, body);
  }

  /// Likewise among the work-group, beginning with its sub-group `first_team`.
  template <class Body>
  NF_INLINE void share_in_group(int64_t count, int first_team, Body body) const {
    steps(int64_t{(team + teams - first_team) % teams} * size, int64_t{teams} * size, count, body);
  }

  /// Steps in which all items take part have a loop of their own, which needs no masks.
  template <class Body>
  NF_INLINE void steps(int64_t first, int64_t stride, int64_t count, Body body) const {
    for (; first + size <= count; first += stride) body(first + lane);
    if (first < count && first + lane < count) body(first + lane);
  }

  int lane, size, team, teams;
};

}  // namespace nearfield::xpu
