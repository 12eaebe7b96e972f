#include "core/plugin.h"

#include <dlfcn.h>

#include <cstring>
#include <filesystem>

#include "core/build_id.h"
#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield {
namespace {

// Resolved while the library loads: the loader's path may be relative to the working directory.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): only without memory for a path
const std::filesystem::path kLibraryFolder = []() noexcept {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&load_plugin), &self);
  std::error_code ignored;
  return std::filesystem::absolute(self.dli_fname, ignored).parent_path();
}();

template <class Function>
Function* symbol(void* library, const char* name) {
  void* address = dlsym(library, name);
  if (address == nullptr) throw DeviceError(text("its plugin does not export ", name));
  return reinterpret_cast<Function*>(address);
}

const Backend* open_plugin(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) {
    throw DeviceError(text("this build has no ", path.filename().string()));
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw DeviceError(text("its plugin does not load: ", dlerror()));
  const char* id = symbol<const char*()>(library, "nearfield_plugin_build_id")();
  if (std::strcmp(id, kBuildId) != 0) {
    throw DeviceError(text(path.string(), " is from build ", id, ", not from ", kBuildId));
  }
  return symbol<const Backend*()>(library, "nearfield_plugin_backend")();
}

}  // namespace

LoadedBackend load_plugin(const std::string& name) {
  try {
    return {.backend = open_plugin(kLibraryFolder / ("libnearfield_" + name + ".so")),
            .problem = {}};
  } catch (const std::exception& error) {
    return {.backend = nullptr, .problem = error.what()};
  }
}

}  // namespace nearfield
