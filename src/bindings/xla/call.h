#pragma once

#include <xla/ffi/api/c_api.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "registry/op.h"

namespace nearfield::xla {

/// One call from XLA, as python/nearfield/jax/_ffi.py lays it out. A slot is an attribute with its
/// name, or is absent if it was None. That of an array holds its position among the operands, and
/// that of a result, "result_NAME", its position among the results.
///
/// What is wrong with the call itself throws ValueError.
class Call {
 public:
  Call(const XLA_FFI_CallFrame& frame, Context ctx) : frame_(&frame), ctx_(std::move(ctx)) {}

  [[nodiscard]] const Context& context() const { return ctx_; }
  [[nodiscard]] bool has(std::string_view name) const { return position(name).has_value(); }
  [[nodiscard]] int64_t integer(std::string_view name) const;
  [[nodiscard]] std::string_view word(std::string_view name) const;

  /// Waits if the op wants numbers and they are in an array.
  [[nodiscard]] registry::Value value(const registry::Op& op,
                                      const registry::Parameter& parameter) const;

  [[nodiscard]] std::vector<TensorView> results() const;

 private:
  using Kind = registry::Kind;

  [[nodiscard]] std::optional<int64_t> position(std::string_view name) const;
  [[nodiscard]] int64_t required_position(std::string_view name) const;
  /// A number or a list of them, on the CPU.
  [[nodiscard]] TensorView numbers(std::string_view name) const;
  [[nodiscard]] std::vector<int64_t> integers(std::string_view name) const;
  [[nodiscard]] Tensor operand(int64_t position) const;
  [[nodiscard]] std::optional<Tensor> array(std::string_view name) const;
  [[nodiscard]] Index index(const std::string& name) const;
  [[nodiscard]] registry::ListValue list(const std::string& name) const;
  [[nodiscard]] registry::Value numbers_or_array(Kind kind, const std::string& name) const;
  /// The elements of an array on the CPU or on the call's device, cast to T.
  template <class T>
  [[nodiscard]] std::vector<T> read(const TensorView& source) const;

  const XLA_FFI_CallFrame* frame_;
  Context ctx_;
};

}  // namespace nearfield::xla
