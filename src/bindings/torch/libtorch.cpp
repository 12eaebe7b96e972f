#include "bindings/torch/libtorch.h"

#include <dlfcn.h>

#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield::torch {

void* find_function(const char* name, const char* library) {
  // This also runs PyTorch's initialisers, which a program that links both may have left for later.
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) throw DeviceError(text(library, " has not been loaded"));
  void* address = dlsym(handle, name);
  if (address == nullptr)
    throw DeviceError(text(library, " lacks ", name, ", so it is older than PyTorch 2.10"));
  return address;
}

void require_success(int32_t status, const char* name) {
  if (status != 0) throw DeviceError(text("PyTorch failed in ", name));
}

int32_t constant(const char* name) {
  return reinterpret_cast<int32_t (*)()>(find_function(name))();
}

const LibTorch& libtorch() {
  static const LibTorch functions;
  return functions;
}

}  // namespace nearfield::torch
