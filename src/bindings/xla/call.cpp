#include "bindings/xla/call.h"

#include <array>

#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield::xla {
namespace {

DType dtype_of(XLA_FFI_DataType type) {
  constexpr auto kDTypes = std::to_array<std::pair<XLA_FFI_DataType, DType>>({
      {XLA_FFI_DataType_PRED, boolean},
      {XLA_FFI_DataType_S8, int8},
      {XLA_FFI_DataType_S16, int16},
      {XLA_FFI_DataType_S32, int32},
      {XLA_FFI_DataType_S64, int64},
      {XLA_FFI_DataType_U8, uint8},
      {XLA_FFI_DataType_U16, uint16},
      {XLA_FFI_DataType_U32, uint32},
      {XLA_FFI_DataType_U64, uint64},
      {XLA_FFI_DataType_F16, float16},
      {XLA_FFI_DataType_F32, float32},
      {XLA_FFI_DataType_F64, float64},
      {XLA_FFI_DataType_BF16, bfloat16},
      {XLA_FFI_DataType_C64, complex64},
      {XLA_FFI_DataType_C128, complex128},
  });
  for (const auto& [theirs, ours] : kDTypes) {
    if (theirs == type) return ours;
  }
  throw TypeError(text("XLA's call has an unknown element type, ", static_cast<int>(type)));
}

/// `Pointer` says whether it may be written.
template <class Pointer>
TensorView view_of(void* const* buffers, int64_t count, int64_t position, Device device) {
  if (position < 0 || position >= count) {
    throw ValueError(text("XLA's call has no buffer ", position, " among its ", count));
  }
  const auto& buffer = *static_cast<const XLA_FFI_Buffer*>(buffers[position]);
  const Shape shape(buffer.dims, buffer.dims + buffer.rank);
  return {static_cast<Pointer>(buffer.data), shape, {}, dtype_of(buffer.dtype), device};
}

std::string_view text_of(const XLA_FFI_ByteSpan& span) { return {span.ptr, span.len}; }

}  // namespace

std::optional<int64_t> Call::position(std::string_view name) const {
  const XLA_FFI_Attrs& attributes = frame_->attrs;
  for (int64_t at = 0; at < attributes.size; ++at) {
    if (text_of(*attributes.names[at]) == name) return at;
  }
  return {};
}

int64_t Call::required_position(std::string_view name) const {
  if (const auto at = position(name)) return *at;
  throw ValueError(text("XLA's call lacks ", name));
}

TensorView Call::numbers(const std::string& name) const {
  const int64_t at = required_position(name);
  const void* attribute = frame_->attrs.attrs[at];
  if (frame_->attrs.types[at] == XLA_FFI_AttrType_SCALAR) {
    const auto& scalar = *static_cast<const XLA_FFI_Scalar*>(attribute);
    return {scalar.value, {}, {}, dtype_of(scalar.dtype), Device::cpu()};
  }
  if (frame_->attrs.types[at] == XLA_FFI_AttrType_ARRAY) {
    const auto& list = *static_cast<const XLA_FFI_Array*>(attribute);
    return {list.data, {static_cast<int64_t>(list.size)}, {}, dtype_of(list.dtype), Device::cpu()};
  }
  throw ValueError(text("XLA's call has no numbers for ", name));
}

int64_t Call::integer(const std::string& name) const {
  const TensorView number = numbers(name);
  if (number.ndim() == 0 && number.dtype() == int64) return *number.data<int64_t>();
  throw ValueError(text("XLA's call has no integer for ", name));
}

std::string_view Call::word(const std::string& name) const {
  const int64_t at = required_position(name);
  if (frame_->attrs.types[at] != XLA_FFI_AttrType_STRING) {
    throw ValueError(text("XLA's call has no string for ", name));
  }
  return text_of(*static_cast<const XLA_FFI_ByteSpan*>(frame_->attrs.attrs[at]));
}

std::vector<Tensor> Call::arrays(const std::string& name) const {
  const XLA_FFI_Args& operands = frame_->args;
  const auto operand = [&](int64_t at) {
    return Tensor(view_of<const void*>(operands.args, operands.size, at, ctx_.device()), nullptr);
  };
  const TensorView positions = numbers(name);
  if (positions.ndim() == 0) return {operand(integer(name))};
  std::vector<Tensor> all;
  for (const int64_t at : slots::read_integers(ctx_, positions)) all.push_back(operand(at));
  return all;
}

std::vector<TensorView> Call::results() const {
  const XLA_FFI_Rets& buffers = frame_->rets;
  std::vector<TensorView> all;
  all.reserve(buffers.size);
  for (int64_t at = 0; at < buffers.size; ++at) {
    all.push_back(view_of<void*>(buffers.rets, buffers.size, at, ctx_.device()));
  }
  return all;
}

}  // namespace nearfield::xla
