#include "bindings/xla/context.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <numeric>
#include <string>

#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield::xla {
namespace {

void discard(const XLA_FFI_Api& api, XLA_FFI_Error* error) {
  if (error == nullptr) return;
  XLA_FFI_Error_Destroy_Args args{};
  args.struct_size = XLA_FFI_Error_Destroy_Args_STRUCT_SIZE;
  args.error = error;
  api.XLA_FFI_Error_Destroy(&args);
}

/// XLA owns the text. Version 0.4 of its header gave the function another name.
const char* message_of(const XLA_FFI_Api& api, XLA_FFI_Error* error) {
#if XLA_FFI_API_MINOR >= 4
  XLA_FFI_Error_GetDetails_Args args{};
  args.struct_size = XLA_FFI_Error_GetDetails_Args_STRUCT_SIZE;
  args.error = error;
  api.XLA_FFI_Error_GetDetails(&args);
#else
  XLA_FFI_Error_GetMessage_Args args{};
  args.struct_size = XLA_FFI_Error_GetMessage_Args_STRUCT_SIZE;
  args.error = error;
  api.XLA_FFI_Error_GetMessage(&args);
#endif
  return args.message;
}

/// Takes the outcome of a call into XLA.
template <class Exception>
void require(const XLA_FFI_Api& api, XLA_FFI_Error* error, const char* what) {
  if (error == nullptr) return;
  const std::string message = text("XLA gives no ", what, ": ", message_of(api, error));
  discard(api, error);
  throw Exception(message);
}

/// XLA reuses freed memory in the order of the call's stream, which is what an Allocator promises.
std::shared_ptr<void> allocate(const XLA_FFI_CallFrame& frame, size_t bytes) {
  XLA_FFI_DeviceMemory_Allocate_Args taken{};
  taken.struct_size = XLA_FFI_DeviceMemory_Allocate_Args_STRUCT_SIZE;
  taken.ctx = frame.ctx;
  taken.size = bytes;
  taken.alignment = 16;  // the most that it accepts
  require<MemoryError>(*frame.api, frame.api->XLA_FFI_DeviceMemory_Allocate(&taken), "memory");
  return {taken.data, [&frame, bytes](void* data) noexcept {
            XLA_FFI_DeviceMemory_Free_Args freed{};
            freed.struct_size = XLA_FFI_DeviceMemory_Free_Args_STRUCT_SIZE;
            freed.ctx = frame.ctx;
            freed.size = bytes;
            freed.data = data;
            discard(*frame.api, frame.api->XLA_FFI_DeviceMemory_Free(&freed));
          }};
}

}  // namespace

Context cuda_context(const XLA_FFI_CallFrame& frame) {
  const XLA_FFI_Api& api = *frame.api;
  XLA_FFI_DeviceOrdinal_Get_Args device{};
  device.struct_size = XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE;
  device.ctx = frame.ctx;
  require<DeviceError>(api, api.XLA_FFI_DeviceOrdinal_Get(&device), "device");

  XLA_FFI_Stream_Get_Args stream{};
  stream.struct_size = XLA_FFI_Stream_Get_Args_STRUCT_SIZE;
  stream.ctx = frame.ctx;
  require<DeviceError>(api, api.XLA_FFI_Stream_Get(&stream), "stream");

  return Context::cuda(device.device_ordinal, stream.stream)
      .with_allocator([&frame](const Shape& shape, DType dtype) {
        const int64_t bytes =
            std::reduce(shape.begin(), shape.end(), dtype.itemsize, std::multiplies<>());
        return allocate(frame, std::max<int64_t>(bytes, 1));
      });
}

}  // namespace nearfield::xla
