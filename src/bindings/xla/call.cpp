#include "bindings/xla/call.h"

#include <array>
#include <sstream>

#include "core/text.h"
#include "nearfield/copy.h"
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

std::string_view Call::word(std::string_view name) const {
  const int64_t at = required_position(name);
  if (frame_->attrs.types[at] != XLA_FFI_AttrType_STRING) {
    throw ValueError(text("XLA's call has no string for ", name));
  }
  return text_of(*static_cast<const XLA_FFI_ByteSpan*>(frame_->attrs.attrs[at]));
}

Tensor Call::operand(int64_t position) const {
  const XLA_FFI_Args& operands = frame_->args;
  return {view_of<const void*>(operands.args, operands.size, position, ctx_.device()), nullptr};
}

std::optional<Tensor> Call::array(std::string_view name) const {
  if (!has(name)) return {};
  return operand(integer(name));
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

template <class T>
std::vector<T> Call::read(const TensorView& source) const {
  std::vector<T> values(source.size());
  if (values.empty()) return values;
  const bool on_host = source.device() == Device::cpu();
  const Tensor host = on_host ? Tensor(source, nullptr) : copy_to_cpu(ctx_, source);
  const TensorView out(values.data(), source.shape(), {}, nearfield::dtype_of<T>(), Device::cpu());
  index_set(Context::cpu(), out, {Ellipsis{}}, host);
  return values;
}

std::vector<int64_t> Call::integers(std::string_view name) const {
  return has(name) ? read<int64_t>(numbers(name)) : std::vector<int64_t>();
}

/// A pattern such as "@,#::#,None,...", where "#" is the next number and "@" the next array.
Index Call::index(const std::string& name) const {
  const std::vector<int64_t> given = integers(name + "_numbers");
  const std::vector<int64_t> arrays = integers(name + "_tensors");
  size_t numbers_taken = 0;
  size_t arrays_taken = 0;
  Index items;
  std::istringstream tokens{std::string(word(name))};
  for (std::string token; std::getline(tokens, token, ',');) {
    if (token == "@") {
      items.emplace_back(std::in_place_type<TensorView>, operand(arrays.at(arrays_taken++)));
    } else if (token == "#") {
      items.emplace_back(given.at(numbers_taken++));
    } else if (token == "None" || token == "...") {
      items.push_back(token == "None" ? IndexItem(NewAxis{}) : IndexItem(Ellipsis{}));
    } else {
      std::array<std::optional<int64_t>, 3> bounds;
      size_t part = 0;
      for (const char sign : token) {
        if (sign == ':') ++part;
        if (sign == '#') bounds.at(part) = given.at(numbers_taken++);
      }
      items.emplace_back(Slice{bounds[0], bounds[1], bounds[2].value_or(1)});
    }
  }
  return items;
}

registry::ListValue Call::list(const std::string& name) const {
  registry::ListValue list{operand(integer(name + "_indices")),
                           array(name + "_splits"),
                           array(name + "_shifts"),
                           integer(name + "_bound"),
                           {}};
  if (has(name + "_clouds")) list.num_clouds = integer(name + "_clouds");
  return list;
}

/// Of the kinds that are numbers in NAME or NAME_list, or an array in NAME_tensor.
registry::Value Call::numbers_or_array(Kind kind, const std::string& name) const {
  std::optional<Tensor> source = array(name + "_tensor");
  const bool is_array = source.has_value();
  for (const std::string& slot : {name, name + "_list"}) {
    if (has(slot)) source = Tensor(numbers(slot), nullptr);
  }
  if (!source) return {};
  const bool single = source->ndim() == 0;
  if (kind == Kind::fill || kind == Kind::values) return *source;
  if (is_array && (kind == Kind::vector || (kind == Kind::number_or_array && !single)))
    return *source;
  if (kind == Kind::integer_or_list || kind == Kind::integers_or_array) {
    std::vector<int64_t> values = read<int64_t>(*source);
    return single ? registry::Value(values.at(0)) : registry::Value(std::move(values));
  }
  std::vector<double> values = read<double>(*source);
  return kind == Kind::number_or_array ? registry::Value(values.at(0))
                                       : registry::Value(std::move(values));
}

registry::Value Call::value(const registry::Op& op, const registry::Parameter& parameter) const {
  const std::string name = parameter.name;
  switch (parameter.kind) {
    case Kind::list:
    case Kind::periodic_list:
      return list(name);
    case Kind::index:
      return index(name);
    case Kind::integer_or_list:
    case Kind::integers_or_array:
    case Kind::number:
    case Kind::numbers:
    case Kind::number_or_array:
    case Kind::vector:
    case Kind::fill:
    case Kind::values:
      return numbers_or_array(parameter.kind, name);
    default:
      if (!has(name)) return {};
  }
  switch (parameter.kind) {
    case Kind::flag:
      return integer(name) != 0;
    case Kind::flags: {
      const std::vector<int64_t> flags = integers(name);
      return std::vector<bool>(flags.begin(), flags.end());
    }
    case Kind::integer:
      return integer(name);
    case Kind::integers:
      return integers(name);
    case Kind::word:
    case Kind::dtype:
      return op.choose(parameter, word(name), [&] { return std::string(word(name)); });
    default:
      return operand(integer(name));
  }
}

}  // namespace nearfield::xla
