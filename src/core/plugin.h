#pragma once

#include <string>

#include "core/backend.h"

namespace nearfield {

/// A back end, or the reason why there is none.
struct LoadedBackend {
  const Backend* backend = nullptr;
  std::string problem;
};

/// Loads libnearfield_<name>.so from the folder that holds this library, for good.
LoadedBackend load_plugin(const std::string& name);

}  // namespace nearfield
