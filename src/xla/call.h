#pragma once

#include <xla/ffi/api/c_api.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "core/option_names.h"
#include "core/text.h"
#include "nearfield/nearfield.h"

namespace nearfield::xla {

/// One call from XLA, as python/nearfield/jax/_ffi.py lays it out. An argument is an attribute with
/// its name, or is absent if it was None. That of an array holds its position among the operands,
/// and that of a result, "result_NAME", its position among the results.
///
/// What is wrong with the call itself throws ValueError.
class Call {
 public:
  Call(const XLA_FFI_CallFrame& frame, Context ctx) : frame_(&frame), ctx_(std::move(ctx)) {}

  [[nodiscard]] const Context& context() const { return ctx_; }
  [[nodiscard]] bool has(std::string_view name) const { return position(name).has_value(); }

  /// A number or a list of them, on the CPU.
  [[nodiscard]] TensorView numbers(std::string_view name) const;
  [[nodiscard]] int64_t integer(std::string_view name) const;
  [[nodiscard]] std::optional<int64_t> optional_integer(std::string_view name) const;
  [[nodiscard]] bool flag(std::string_view name) const { return integer(name) != 0; }
  [[nodiscard]] std::string_view word(std::string_view name) const;

  /// The value that a word names. An absent one is the first choice.
  template <class Value, class Choices = std::initializer_list<Spelling<Value>>>
  [[nodiscard]] Value choose(std::string_view name, const Choices& choices) const {
    if (!has(name)) return choices.begin()->second;
    for (const auto& [spelling, value] : choices) {
      if (word(name) == (spelling != nullptr ? spelling : "")) return value;
    }
    throw ValueError(text("XLA's call has an unknown ", name, ", ", word(name)));
  }

  [[nodiscard]] Tensor array(std::string_view name) const;
  [[nodiscard]] std::optional<TensorView> optional_array(std::string_view name) const;

  /// NAME or NAME_tensor. A 0-d array is read as a number, which waits.
  [[nodiscard]] std::variant<std::monostate, double, TensorView> number_or_array(
      const std::string& name) const;

  /// The argument "neighbors", from either search.
  [[nodiscard]] Neighbors neighbors() const;

  /// The elements of an array on the CPU or on the call's device, cast to int64_t or double.
  template <class T>
  [[nodiscard]] std::vector<T> read(const TensorView& source) const {
    std::vector<T> values(source.size());
    const DType dtype = std::is_integral_v<T> ? int64 : float64;
    read_into(source, {values.data(), source.shape(), {}, dtype, Device::cpu()});
    return values;
  }

  [[nodiscard]] TensorView result(std::string_view name) const;
  [[nodiscard]] std::optional<TensorView> optional_result(std::string_view name) const;

  /// Where to write a result as int64: itself, or scratch memory if JAX is limited to 32 bits.
  [[nodiscard]] Tensor wide_result(std::string_view name) const;

  /// Copies and casts into a result, unless `source` is that already.
  void deliver(std::string_view name, const TensorView& source) const;

 private:
  [[nodiscard]] std::optional<int64_t> position(std::string_view name) const;
  [[nodiscard]] int64_t required_position(std::string_view name) const;
  void read_into(const TensorView& source, const TensorView& out) const;

  const XLA_FFI_CallFrame* frame_;
  Context ctx_;
};

}  // namespace nearfield::xla
