// The two functions that XLA calls, one for each platform.

#include <algorithm>
#include <exception>

#include "bindings/xla/context.h"
#include "bindings/xla/results.h"
#include "nearfield/error.h"

namespace nearfield::xla {
namespace {

void run_op(const Call& call) {
  const registry::Op& op = registry::find_op(call.word("op"));
  std::vector<registry::Value> values = slots::values_of(call.context(), op, call);
  const ResultBuffers buffers(call);
  buffers.deliver(op, op.invoke(buffers.context(), values));
}

/// XLA asks when a handler is registered. No traits are claimed: a call may wait and allocates, so
/// it must stay out of XLA's CUDA graphs.
bool answers_metadata_request(const XLA_FFI_CallFrame& frame) {
  auto* extension = frame.extension_start;
  if (extension == nullptr || extension->type != XLA_FFI_Extension_Metadata) return false;
  XLA_FFI_Metadata& metadata = *reinterpret_cast<XLA_FFI_Metadata_Extension*>(extension)->metadata;
  metadata.api_version = {};
  metadata.api_version.struct_size = XLA_FFI_Api_Version_STRUCT_SIZE;
  metadata.api_version.major_version = XLA_FFI_API_MAJOR;
  // An isolated build takes the newest header, and an older XLA refuses that number. Nothing here
  // needs more than version 0.3.
  metadata.api_version.minor_version =
      std::min(XLA_FFI_API_MINOR, frame.api->api_version.minor_version);
  metadata.traits = 0;
  metadata.state_type_id = {};
  return true;
}

XLA_FFI_Error* failure(const XLA_FFI_CallFrame& frame, XLA_FFI_Error_Code code,
                       const std::exception& error) {
  XLA_FFI_Error_Create_Args args{};
  args.struct_size = XLA_FFI_Error_Create_Args_STRUCT_SIZE;
  args.message = error.what();
  args.errc = code;
  return frame.api->XLA_FFI_Error_Create(&args);
}

XLA_FFI_Error* handle(const XLA_FFI_CallFrame& frame, DeviceType platform) noexcept {
  if (answers_metadata_request(frame)) return nullptr;
  try {
    run_op({frame, platform == DeviceType::cuda ? cuda_context(frame) : Context::cpu()});
    return nullptr;
  } catch (const MemoryError& error) {
    return failure(frame, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED, error);
  } catch (const DeviceError& error) {
    return failure(frame, XLA_FFI_Error_Code_INTERNAL, error);
  } catch (const Error& error) {
    return failure(frame, XLA_FFI_Error_Code_INVALID_ARGUMENT, error);
  } catch (const std::exception& error) {
    return failure(frame, XLA_FFI_Error_Code_UNKNOWN, error);
  }
}

}  // namespace
}  // namespace nearfield::xla

extern "C" NF_API XLA_FFI_Error* nearfield_xla_cpu(const XLA_FFI_CallFrame* frame) {
  return nearfield::xla::handle(*frame, nearfield::DeviceType::cpu);
}

extern "C" NF_API XLA_FFI_Error* nearfield_xla_cuda(const XLA_FFI_CallFrame* frame) {
  return nearfield::xla::handle(*frame, nearfield::DeviceType::cuda);
}
