#pragma once

// The part of PyTorch's stable C interface that is used here, which is that of version 2.10.

#include <cstddef>
#include <cstdint>

namespace nearfield::torch {

/// A number, or a handle that its receiver owns. An optional one is null or points to another.
using StableValue = uint64_t;
using Kernel = void (*)(StableValue* stack, uint64_t num_arguments, uint64_t num_results);

inline constexpr uint64_t kInterfaceVersion = (uint64_t{2} << 56) | (uint64_t{10} << 48);

/// Of the PyTorch in this process: libtorch_cpu.so, or libtorch_cuda.so. Throws if there is none.
void* find_function(const char* name, const char* library = "libtorch_cpu.so");

void require_success(int32_t status, const char* name);

/// One that returns a status. It throws if that is not success.
template <class... Parameters>
class Function {
 public:
  explicit Function(const char* name, const char* library = "libtorch_cpu.so")
      : name_(name),
        address_(reinterpret_cast<int32_t (*)(Parameters...)>(find_function(name, library))) {}

  void operator()(Parameters... arguments) const { require_success(address_(arguments...), name_); }
  /// Returns whether it succeeded.
  [[nodiscard]] bool attempt(Parameters... arguments) const { return address_(arguments...) == 0; }

 private:
  const char* name_;
  int32_t (*address_)(Parameters...);
};

/// What the function of that name returns: the number of a dtype or of a device type.
int32_t constant(const char* name);

/// Handles are `void*`.
struct LibTorch {
  Function<const char*, const char*, uint32_t, void**> open_namespace{
      "aoti_torch_library_init_fragment"};
  Function<void*, const char*> define{"aoti_torch_library_def"};
  Function<const char*, const char*, const char*, uint32_t, void**> open_dispatch_key{
      "aoti_torch_library_init_impl"};
  Function<void*, const char*, Kernel, uint64_t> implement{"torch_library_impl"};

  Function<void*, int64_t*> ndim{"aoti_torch_get_dim"};
  Function<void*, int64_t**> sizes{"aoti_torch_get_sizes"}, strides{"aoti_torch_get_strides"};
  Function<void*, int32_t*> dtype{"aoti_torch_get_dtype"};
  Function<void*, int32_t*> device_type{"aoti_torch_get_device_type"};
  Function<void*, int32_t*> device_index{"aoti_torch_get_device_index"};
  Function<void*, void**> data{"aoti_torch_get_data_ptr"};
  Function<int64_t, const int64_t*, const int64_t*, int32_t, int32_t, int32_t, void**> empty{
      "aoti_torch_empty_strided"};
  Function<void*, int64_t, const int64_t*, const int64_t*, int64_t, void**> view{
      "aoti_torch__reinterpret_tensor"};
  Function<void*> delete_tensor{"aoti_torch_delete_tensor_object"};

  Function<size_t, void**> new_list{"torch_new_list_reserve_size"};
  Function<void*, size_t*> list_size{"torch_list_size"};
  Function<void*, size_t, StableValue*> list_item{"torch_list_get_item"};
  Function<void*, StableValue> append{"torch_list_push_back"};
  Function<void*> delete_list{"torch_delete_list"};

  Function<void*, const char**> characters{"torch_string_c_str"};
  Function<void*> delete_string{"torch_delete_string"};
};

const LibTorch& libtorch();

}  // namespace nearfield::torch
