#pragma once

#include "core/search_args.h"
#include "nearfield/m3c2.h"

namespace nearfield {

/// Each set is one cloud of three coordinates, and there is at least one core point.
struct M3c2Args {
  SearchArgs compared, reference;  ///< Their queries are the core points.
  double radius = 0;
  double half_length = 0;
  double registration_error = 0;
  M3c2Result out;  ///< It has the normals already.
};

}  // namespace nearfield
