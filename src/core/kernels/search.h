#pragma once

#include "core/feature_args.h"
#include "core/m3c2_args.h"
#include "core/search_args.h"
#include "nearfield/neighbors.h"

namespace nearfield {

/// Searches, and what is computed inside one.
struct SearchKernels {
  TreeMemory (*build_index)(const Context&, const CloudsArgs&);

  // The next three take no box, and the two after them need one.

  Neighbors (*radius_search)(const Context&, const RadiusSearchArgs&);
  void (*knn)(const Context&, const SelectArgs&);
  void (*ball_query)(const Context&, const SelectArgs&);
  Neighbors (*periodic_radius_search)(const Context&, const RadiusSearchArgs&);
  void (*periodic_knn)(const Context&, const SelectArgs&);

  /// Of the options it heeds the radius, which is a number, and those for the form of the result.
  Neighbors (*pairs_within)(const Context&, const PairVectorsArgs&, const RadiusSearchOptions&);

  void (*geometric_features)(const Context&, const FeatureArgs&);
  void (*m3c2)(const Context&, const M3c2Args&);
};

}  // namespace nearfield
