#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "nearfield/device.h"
#include "nearfield/dtype.h"
#include "nearfield/export.h"

namespace nearfield {

using Shape = std::vector<int64_t>;

/// Counted in elements. Any may be zero or negative.
using Strides = std::vector<int64_t>;

/// An array in memory that someone else owns. The memory has to stay valid until the work that an
/// op has queued on it is finished.
class NF_API TensorView {
 public:
  /// An empty float32 vector on the CPU.
  TensorView() = default;

  /// `data` is the address of element (0, ..., 0), aligned for `dtype`. Empty `strides` mean
  /// row-major order. Throws ValueError if the arguments describe no array.
  TensorView(void* data, Shape shape, Strides strides, DType dtype, Device device);

  /// The same for memory that must not be written.
  TensorView(const void* data, Shape shape, Strides strides, DType dtype, Device device);

  /// The address of the first element. Throws TypeError unless `T` is the type of the elements, or
  /// `void`, `char` or `std::byte`. uint16_t stands for the bits of 16-bit floats, a std::array
  /// for its values, and a class of your own has to span whole elements. Records may be read as
  /// anything.
  template <class T = void>
  [[nodiscard]] T* data() const {
    using Element = std::remove_cv_t<T>;
    if constexpr (requires(Element* array) { array->front(); }) {
      (void)data<typename Element::value_type>();
    } else if constexpr (!std::is_void_v<Element> && !std::is_same_v<Element, char> &&
                         !std::is_same_v<Element, std::byte>) {
      if (dtype_ != dtype_of<Element>()) check_readable_as(dtype_of<Element>());
    }
    return static_cast<T*>(data_);
  }

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] int64_t shape(int axis) const { return shape_.at(axis < 0 ? axis + ndim() : axis); }
  [[nodiscard]] const Strides& strides() const { return strides_; }
  [[nodiscard]] int ndim() const { return static_cast<int>(shape_.size()); }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] int64_t nbytes() const { return size_ * dtype_.itemsize; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] bool read_only() const { return read_only_; }

  /// Whether the elements lie in row-major order without gaps.
  [[nodiscard]] bool is_contiguous() const;

 private:
  void check_readable_as(DType wanted) const;

  void* data_ = nullptr;
  Shape shape_{0};
  Strides strides_{1};
  int64_t size_ = 0;
  DType dtype_;
  Device device_;
  bool read_only_ = false;
};

/// A view that keeps its memory alive. Copies share the memory.
class NF_API Tensor : public TensorView {
 public:
  Tensor() = default;
  Tensor(TensorView view, std::shared_ptr<void> owner)
      : TensorView(std::move(view)), owner_(std::move(owner)) {}

  [[nodiscard]] const std::shared_ptr<void>& owner() const { return owner_; }

 private:
  std::shared_ptr<void> owner_;
};

}  // namespace nearfield
