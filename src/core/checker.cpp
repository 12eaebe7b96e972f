#include "core/checker.h"

#include "core/backend.h"

namespace nearfield {
namespace {

bool fits(const Axis& axis, int64_t length) {
  return length == (axis.dim != nullptr ? axis.dim->length.value_or(length) : axis.length);
}

void bind(const Axis& axis, int64_t length, const char* source) {
  if (axis.dim == nullptr || axis.dim->length) return;
  axis.dim->length = length;
  axis.dim->source = source;
}

}  // namespace

void Checker::device(const char* name, const TensorView& tensor) const {
  if (tensor.device() != ctx_->device()) {
    fail(name, " must be on device ", ctx_->device(), " with the rest of the call, got ",
         tensor.device());
  }
}

void Checker::shape(const char* name, const TensorView& tensor, std::initializer_list<Axis> axes,
                    Dim* batch) const {
  device(name, tensor);
  const auto all_axes = [&](auto&& visit) {
    int at = 0;
    if (batch != nullptr) visit(Axis(*batch), tensor.shape(at++));
    for (const Axis& axis : axes) visit(axis, tensor.shape(at++));
  };
  bool matches = tensor.shape().size() == axes.size() + (batch != nullptr ? 1 : 0);
  if (matches) all_axes([&](const Axis& axis, int64_t length) { matches &= fits(axis, length); });
  if (!matches) fail_shape(name, tensor, axes, batch);
  all_axes([&](const Axis& axis, int64_t length) { bind(axis, length, name); });
}

void Checker::fail_shape(const char* name, const TensorView& tensor,
                         std::initializer_list<Axis> axes, Dim* batch) const {
  std::vector<Axis> all(axes);
  if (batch != nullptr) all.insert(all.begin(), *batch);
  std::string expected;
  std::string sources;
  for (const auto& [dim, length] : all) {
    if (!expected.empty()) expected += ", ";
    if (dim == nullptr) {
      expected += text(length);
    } else if (!dim->length) {
      expected += dim->name;
    } else {
      expected += text(dim->name, "=", **dim);
      if (sources.find(dim->source) == std::string::npos) {
        sources += text(sources.empty() ? " to match " : " and ", dim->source);
      }
    }
  }
  fail(name, " must have shape (", expected, all.size() == 1 ? ",)" : ")", sources, ", got ",
       tensor.shape());
}

void Checker::floating(const char* name, const TensorView& tensor) const {
  const DType::Kind kind = tensor.dtype().kind;
  if (kind != DType::Kind::floating && kind != DType::Kind::bfloat) {
    fail<TypeError>(name, " must have a floating-point dtype, got ", tensor.dtype());
  }
  const Device device = ctx_->device();
  if (tensor.dtype() == float64 && !backend_for(device).has_float64(device.index)) {
    fail<TypeError>(name, " must be float32 or narrower, since ", device,
                    " cannot compute in float64, got float64");
  }
}

void Checker::index_dtype(const char* name, DType dtype) const {
  if (dtype != int32 && dtype != int64) {
    fail<TypeError>(name, " must be int32 or int64, got ", dtype);
  }
}

void Checker::same_dtype(const char* name, const TensorView& tensor, const char* other_name,
                         const TensorView& other) const {
  if (tensor.dtype() != other.dtype()) {
    fail<TypeError>(name, " must have dtype ", other.dtype(), " to match ", other_name, ", got ",
                    tensor.dtype());
  }
}

void Checker::at_least(const char* name, int64_t value, int64_t least) const {
  if (value < least) fail(name, " must be at least ", least, ", got ", value);
}

}  // namespace nearfield
