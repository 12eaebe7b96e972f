#pragma once

#include <xla/ffi/api/c_api.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bindings/slots/slots.h"

namespace nearfield::xla {

/// One call from XLA, as python/nearfield/jax/_ffi.py lays it out. A slot is an attribute with its
/// name, or is absent if it was None. That of an array holds its position among the operands, and
/// that of a result, "result_NAME", its position among the results.
class Call final : public slots::Slots {
 public:
  Call(const XLA_FFI_CallFrame& frame, Context ctx) : frame_(&frame), ctx_(std::move(ctx)) {}

  [[nodiscard]] const Context& context() const { return ctx_; }
  [[nodiscard]] bool has(const std::string& name) const override {
    return position(name).has_value();
  }
  [[nodiscard]] TensorView numbers(const std::string& name) const override;
  [[nodiscard]] std::string_view word(const std::string& name) const override;
  [[nodiscard]] std::vector<Tensor> arrays(const std::string& name) const override;
  [[nodiscard]] int64_t integer(const std::string& name) const;
  [[nodiscard]] std::vector<TensorView> results() const;

 private:
  [[nodiscard]] std::optional<int64_t> position(std::string_view name) const;
  [[nodiscard]] int64_t required_position(std::string_view name) const;

  const XLA_FFI_CallFrame* frame_;
  Context ctx_;
};

}  // namespace nearfield::xla
