// Through NumPy's C interface. DLPack and the buffer protocol take half a microsecond more for
// each array, and a search returns five.

#include "bindings/python/numpy.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <memory>

namespace nearfield::python {
namespace {

struct TypeNumber {
  DType dtype;
  int number;
};

constexpr auto kTypeNumbers = std::to_array<TypeNumber>({
    {int64, NPY_INT64},
    {float32, NPY_FLOAT32},
    {float64, NPY_FLOAT64},
    {int32, NPY_INT32},
    {boolean, NPY_BOOL},
    {int8, NPY_INT8},
    {int16, NPY_INT16},
    {uint8, NPY_UINT8},
    {uint16, NPY_UINT16},
    {uint32, NPY_UINT32},
    {uint64, NPY_UINT64},
    {float16, NPY_HALF},
    {complex64, NPY_COMPLEX64},
    {complex128, NPY_COMPLEX128},
});

int type_number(DType dtype) {
  if (dtype.kind == DType::Kind::record) return NPY_VOID;
  const auto* type = std::ranges::find(kTypeNumbers, dtype, &TypeNumber::dtype);
  if (type == kTypeNumbers.end()) throw TypeError(text("numpy: NumPy has no ", dtype));
  return type->number;
}

}  // namespace

std::optional<TensorView> view_of_numpy(nb::handle object) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  if (!PyArray_CheckExact(object.ptr())) return {};
  const auto* array = reinterpret_cast<const PyArrayObject*>(object.ptr());
  const auto* type = std::ranges::find(kTypeNumbers, PyArray_TYPE(array), &TypeNumber::number);
  if (type == kTypeNumbers.end() || !PyArray_ISALIGNED(array) || !PyArray_ISNOTSWAPPED(array))
    return {};
  Shape shape(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  Strides strides(PyArray_STRIDES(array), PyArray_STRIDES(array) + PyArray_NDIM(array));
  for (int64_t& stride : strides) {
    if (stride % type->dtype.itemsize != 0) return {};
    stride /= type->dtype.itemsize;
  }
  const auto view = [&](auto* data) {
    return TensorView(data, std::move(shape), std::move(strides), type->dtype, Device::cpu());
  };
  void* data = PyArray_DATA(array);
  return PyArray_ISWRITEABLE(array) ? view(data) : view(static_cast<const void*>(data));
}

nb::object share_with_numpy(const Tensor& tensor) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  const int type = type_number(tensor.dtype());
  std::array<npy_intp, NPY_MAXDIMS> byte_strides;
  for (int axis = 0; axis < tensor.ndim(); ++axis) {
    byte_strides.at(axis) = tensor.strides()[axis] * tensor.dtype().itemsize;
  }
  nb::capsule owner(new std::shared_ptr<void>(tensor.owner()),
                    [](void* it) noexcept { delete static_cast<std::shared_ptr<void>*>(it); });
  // Without an address NumPy would allocate, and read the flags as a layout.
  // NOLINTNEXTLINE(misc-const-correctness): NumPy takes it as writable
  void* data = tensor.data() != nullptr ? tensor.data() : owner.data();
  nb::object array = nb::steal(PyArray_New(&PyArray_Type, tensor.ndim(), tensor.shape().data(),
                                           type, byte_strides.data(), data, tensor.dtype().itemsize,
                                           tensor.read_only() ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  if (!array.is_valid() || PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                                                 owner.release().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace nearfield::python
