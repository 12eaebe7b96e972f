#pragma once

// Sampling among points with more than three coordinates, on the tree of wide/tree.h.

#include "algorithms/sampling/problem.h"
#include "algorithms/wide/build.h"

namespace nearfield {

/// Owns the memory behind the tree.
template <class T>
struct SampledTree {
  TreeMemory memory;
  WideView<T> view;

  /// Unless it `prunes`, there are no boxes, and each pick goes through all points.
  template <class Exec>
  SampledTree(Exec& exec, const Clouds<T>& points, bool prunes)
      : memory(build_wide_memory(exec, points, prunes)),
        view(wide_view(memory, points, Metric::l2)) {}
};

}  // namespace nearfield
