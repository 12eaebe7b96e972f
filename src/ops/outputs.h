#pragma once

#include <initializer_list>
#include <optional>
#include <variant>
#include <vector>

#include "core/backend.h"
#include "core/checker.h"

namespace nearfield {

/// A tensor that an op reads or writes, or null where that argument is absent or a number.
struct Argument {
  const char* name;
  const TensorView* tensor;
};

inline const TensorView* tensor_in(const std::optional<TensorView>& argument) {
  return argument ? &*argument : nullptr;
}

template <class... Choices>
const TensorView* tensor_in(const std::variant<Choices...>& argument) {
  return std::get_if<TensorView>(&argument);
}

/// Whether the ranges of addresses meet.
bool may_overlap(const TensorView& a, const TensorView& b);

/// The caller's buffer, or a new one if that is null.
inline Tensor output(const Context& ctx, const TensorView* given, const Shape& shape, DType dtype) {
  return given != nullptr ? Tensor(*given, nullptr) : ctx.empty(shape, dtype);
}

/// Has `compute(wide)` write a result in `dtype`, and narrows that if it has to be.
template <class Compute>
Tensor compute_as(const Context& ctx, DType dtype, Tensor result, Compute compute) {
  if (result.size() == 0) return result;
  const Tensor wide = dtype == result.dtype() ? result : ctx.empty(result.shape(), dtype);
  compute(wide);
  if (dtype != result.dtype()) ops_for(ctx).convert(ctx, wide, result);
  return result;
}

/// Checks the caller's buffers in the `_into` form of an op.
class OutputChecks {
 public:
  OutputChecks(const Checker& check, std::initializer_list<Argument> inputs)
      : check_(&check), taken_(inputs) {}

  /// `out` has to be writable and row-major, and clear of the inputs and of earlier outputs.
  void require(const char* name, const TensorView& out, const Shape& shape, DType dtype) {
    check_->device(name, out);
    require_on_any_device(name, out, shape, dtype);
  }

  /// For a buffer that goes with an option.
  void require_if(bool wanted, const char* option, const char* name,
                  const std::optional<TensorView>& out, const Shape& shape, DType dtype) {
    if (out.has_value() != wanted) {
      check_->fail(name, " must be given if and only if ", option, " is set");
    }
    if (out) require(name, *out, shape, dtype);
  }

  void require_on_any_device(const char* name, const TensorView& out, const Shape& shape,
                             DType dtype);

 private:
  const Checker* check_;
  std::vector<Argument> taken_;
};

}  // namespace nearfield
