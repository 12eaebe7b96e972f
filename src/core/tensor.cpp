#include "nearfield/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "core/layout.h"
#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield {
namespace {

Strides row_major(const Shape& shape) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

/// Whether the bytes between the first and the last element can be counted.
bool can_be_addressed(const Shape& shape, const Strides& strides, int64_t itemsize) {
  int64_t room = std::numeric_limits<int64_t>::max() / itemsize;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t span = 0;
    if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &span)) return false;
    if (span > room || span < -room) return false;
    room -= std::abs(span);
  }
  return true;
}

}  // namespace

TensorView::TensorView(void* data, Shape shape, Strides strides, DType dtype, Device device)
    : data_(data),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      dtype_(dtype),
      device_(device) {
  const auto bytes = byte_size(shape_, dtype);
  if (!bytes || dtype.itemsize < 1) {
    throw ValueError(text("no ", dtype, " tensor can have shape ", shape_));
  }
  size_ = *bytes / dtype.itemsize;
  if (strides_.empty()) strides_ = row_major(shape_);
  if (strides_.size() != shape_.size() ||
      (size_ > 0 && !can_be_addressed(shape_, strides_, dtype.itemsize))) {
    throw ValueError(text("a tensor of shape ", shape_, " cannot have strides ", strides_));
  }
  if (size_ == 0) return;
  if (data == nullptr) throw ValueError(text("a tensor of shape ", shape_, " has no data"));
  if (reinterpret_cast<uintptr_t>(data) % alignment_of(dtype) != 0) {
    throw ValueError(text("the data of a ", dtype, " tensor must be aligned to ",
                          alignment_of(dtype), " bytes, got address ", data));
  }
}

TensorView::TensorView(const void* data, Shape shape, Strides strides, DType dtype, Device device)
    : TensorView(const_cast<void*>(data), std::move(shape), std::move(strides), dtype, device) {
  read_only_ = true;
}

void TensorView::check_readable_as(DType wanted) const {
  using enum DType::Kind;
  const bool is_bits = (wanted == uint16 && (dtype_ == float16 || dtype_ == bfloat16)) ||
                       (wanted == uint8 && dtype_.kind == boolean);
  const bool is_class = wanted.kind == record && wanted.itemsize % dtype_.itemsize == 0;
  if (data_ == nullptr || dtype_.kind == record || is_bits || is_class) return;
  throw TypeError(text("data: a tensor of ", dtype_, " cannot be read as ", wanted));
}

bool TensorView::is_contiguous() const {
  if (size_ == 0) return true;
  int64_t stride = 1;
  for (size_t axis = shape_.size(); axis-- > 0;) {
    if (shape_[axis] != 1 && strides_[axis] != stride) return false;
    stride *= shape_[axis];
  }
  return true;
}

}  // namespace nearfield
