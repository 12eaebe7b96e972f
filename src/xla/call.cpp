#include "xla/call.h"

#include <array>

#include "core/backend.h"
#include "ops/prepare.h"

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

TensorView Call::numbers(std::string_view name) const {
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

int64_t Call::integer(std::string_view name) const {
  const TensorView number = numbers(name);
  if (number.ndim() == 0 && number.dtype() == int64) return *number.data<int64_t>();
  throw ValueError(text("XLA's call has no integer for ", name));
}

std::optional<int64_t> Call::optional_integer(std::string_view name) const {
  if (!has(name)) return {};
  return integer(name);
}

std::string_view Call::word(std::string_view name) const {
  const int64_t at = required_position(name);
  if (frame_->attrs.types[at] != XLA_FFI_AttrType_STRING) {
    throw ValueError(text("XLA's call has no string for ", name));
  }
  return text_of(*static_cast<const XLA_FFI_ByteSpan*>(frame_->attrs.attrs[at]));
}

Tensor Call::array(std::string_view name) const {
  const XLA_FFI_Args& operands = frame_->args;
  return {view_of<const void*>(operands.args, operands.size, integer(name), ctx_.device()),
          nullptr};
}

std::optional<TensorView> Call::optional_array(std::string_view name) const {
  if (!has(name)) return {};
  return array(name);
}

std::variant<std::monostate, double, TensorView> Call::number_or_array(
    const std::string& name) const {
  if (has(name)) return read<double>(numbers(name)).at(0);
  const std::optional<TensorView> values = optional_array(name + "_tensor");
  if (!values) return {};
  if (values->ndim() == 0) return read<double>(*values).at(0);
  return *values;
}

Neighbors Call::neighbors() const {
  const Tensor indices = array("neighbors_indices");
  const int64_t bound = integer("neighbors_bound");
  std::optional<Tensor> shifts;
  if (has("neighbors_shifts")) shifts = array("neighbors_shifts");
  if (!has("neighbors_splits")) {
    return to_neighbors(
        ctx_, {.indices = indices, .distances = {}, .shifts = shifts, .index_bound = bound});
  }
  Neighbors list;
  list.indices = indices;
  list.splits = array("neighbors_splits");
  list.shifts = std::move(shifts);
  list.num_clouds = optional_integer("neighbors_clouds");
  // A negative bound stands for a list that was made while tracing, and is still to be checked.
  list.index_bound = bound < 0 ? make_neighbors(ctx_, indices, list.splits).index_bound : bound;
  return list;
}

void Call::read_into(const TensorView& source, const TensorView& out) const {
  const bool on_host = source.device() == Device::cpu();
  const Tensor host = on_host ? Tensor(source, nullptr) : copy_to_cpu(ctx_, source);
  index_set(Context::cpu(), out, {Ellipsis{}}, host);
}

TensorView Call::result(std::string_view name) const {
  const XLA_FFI_Rets& results = frame_->rets;
  return view_of<void*>(results.rets, results.size, integer("result_" + std::string(name)),
                        ctx_.device());
}

std::optional<TensorView> Call::optional_result(std::string_view name) const {
  if (!has("result_" + std::string(name))) return {};
  return result(name);
}

Tensor Call::wide_result(std::string_view name) const {
  const TensorView out = result(name);
  return out.dtype() == int64 ? Tensor(out, nullptr) : ctx_.empty(out.shape(), int64);
}

void Call::deliver(std::string_view name, const TensorView& source) const {
  const TensorView out = result(name);
  if (source.data() == out.data() || out.size() == 0) return;
  // Without x64 a count has 32 bits, and one that wrapped around could pass for no overflow.
  ops_for(ctx_).convert(ctx_, reshaped(ctx_, {source, nullptr}, out.shape()), out);
}

}  // namespace nearfield::xla
