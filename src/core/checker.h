#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "core/float_mode.h"
#include "core/text.h"
#include "nearfield/context.h"
#include "nearfield/error.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// A named length. The first shape check that meets it sets it, and later ones have to match.
struct Dim {
  const char* name;
  std::optional<int64_t> length{};
  const char* source = nullptr;  ///< The argument that set it.

  int64_t operator*() const { return length.value_or(0); }
};

/// One axis of an expected shape: a Dim or a number.
struct Axis {
  Axis(Dim& dim) : dim(&dim) {}             // NOLINT(misc-explicit-constructor)
  Axis(int64_t length) : length(length) {}  // NOLINT(misc-explicit-constructor)

  Dim* dim = nullptr;
  int64_t length = 0;
};

/// Checks an op's arguments, and words its errors: "op: argument must ..., got ...".
class Checker {
 public:
  Checker(const char* op, const Context& ctx) : op_(op), ctx_(&ctx) {}

  [[nodiscard]] const char* op() const { return op_; }
  [[nodiscard]] const Context& context() const { return *ctx_; }

  template <class Exception = ValueError, class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw Exception(text(op_, ": ", parts...));
  }

  void device(const char* name, const TensorView& tensor) const;

  /// Checks the device too. With `batch`, that is expected in front of the axes.
  void shape(const char* name, const TensorView& tensor, std::initializer_list<Axis> axes,
             Dim* batch = nullptr) const;

  /// Refuses float64 on a device without it.
  void floating(const char* name, const TensorView& tensor) const;
  void index_dtype(const char* name, DType dtype) const;
  void same_dtype(const char* name, const TensorView& tensor, const char* other_name,
                  const TensorView& other) const;
  /// For two floating-point tensors. Both have to be float64, or both be computed in float32.
  void same_precision(const char* name, const TensorView& tensor, const char* other_name,
                      const TensorView& other) const {
    if (tensor.dtype() == float64 || other.dtype() == float64) {
      same_dtype(name, tensor, other_name, other);
    }
  }
  void at_least(const char* name, int64_t value, int64_t least) const;

  /// Calls `work`, and adds the op's name to errors from the allocator and the device.
  template <class Work>
  auto run(Work&& work) const {
    try {
      return std::forward<Work>(work)();
    } catch (const MemoryError& error) {
      fail<MemoryError>(error.what());
    } catch (const DeviceError& error) {
      fail<DeviceError>(error.what());
    }
  }

 private:
  [[noreturn]] void fail_shape(const char* name, const TensorView& tensor,
                               std::initializer_list<Axis> axes, Dim* batch) const;

  DefaultFloatMode float_mode_;  // for as long as the op runs
  const char* op_;
  const Context* ctx_;
};

}  // namespace nearfield
