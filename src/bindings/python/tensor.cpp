// nf.Tensor, the array of users who have no framework.

#include <dlpack/dlpack.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <cstddef>
#include <vector>

#include "bindings/python/bindings.h"
#include "bindings/python/capsule.h"
#include "bindings/python/numpy.h"
#include "core/dlpack_device.h"
#include "ops/prepare.h"

namespace nearfield::python {
namespace {

using namespace nb::literals;

nb::tuple to_tuple(const std::vector<int64_t>& values) { return nb::tuple(nb::cast(values)); }

nb::object to_numpy(const Tensor& tensor) {
  if (tensor.device() != Device::cpu()) return share_with_numpy(copy_to(tensor, Device::cpu()));
  return share_with_numpy(tensor);
}

nb::object to_array(const Tensor& tensor, nb::handle dtype, std::optional<bool> copy) {
  if (tensor.device() != Device::cpu() && copy == false) {
    throw ValueError(text("__array__: a tensor on ", tensor.device(), " has to be copied"));
  }
  return nb::module_::import_("numpy").attr("array")(to_numpy(tensor), dtype, "copy"_a = copy);
}

/// Python's name for the array's only element.
nb::object item(const Tensor& tensor) { return to_numpy(tensor).attr("item")(); }

/// NumPy works out the shape, on an array whose elements have no bytes.
Tensor reshape(const Tensor& tensor, const nb::args& sizes) {
  const nb::object empty = nb::module_::import_("numpy").attr("empty");
  const nb::object model = empty(to_tuple(tensor.shape()), nb::list()).attr("reshape")(*sizes);
  Tensor found = reshaped(Context(tensor.device()), tensor, nb::cast<Shape>(model.attr("shape")));
  if (!tensor.read_only()) return found;
  return {{found.data<const void>(), found.shape(), {}, found.dtype(), found.device()},
          found.owner()};
}

/// DLPack has no type for records, so they arrive as bytes along one more axis.
Tensor bytes_to_records(const Tensor& bytes) {
  const int64_t itemsize = bytes.shape(-1);
  if (itemsize == 0) throw TypeError("records must have at least one byte");
  const Shape shape(bytes.shape().begin(), bytes.shape().end() - 1);
  Strides strides(bytes.strides().begin(), bytes.strides().end() - 1);
  for (int64_t& stride : strides) stride /= itemsize;
  const auto view = [&](auto* data) {
    return TensorView(data, shape, strides, record(itemsize), bytes.device());
  };
  return {bytes.read_only() ? view(bytes.data<const void>()) : view(bytes.data()), bytes.owner()};
}

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> tensor(module, "Tensor",
                            "An array on any device. Its work is on that device's default stream.");
  // By identity, `found.overflow == 0` would silently be false.
  for (const char* name : {"__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"}) {
    tensor.def(
        name,
        [name](const Tensor& self, nb::handle other) { return to_numpy(self).attr(name)(other); },
        "other"_a.none());
  }
  tensor.def_prop_ro("shape", [](const Tensor& self) { return to_tuple(self.shape()); })
      .def_prop_ro(
          "strides", [](const Tensor& self) { return to_tuple(self.strides()); }, "In elements.")
      .def_prop_ro("ndim", [](const Tensor& self) { return self.ndim(); })
      .def_prop_ro("size", [](const Tensor& self) { return self.size(); })
      .def_prop_ro("dtype", [](const Tensor& self) { return to_string(self.dtype()); })
      .def_prop_ro("device", [](const Tensor& self) { return to_string(self.device()); })
      .def("numpy", to_numpy, "Shares the memory on the CPU, and copies from other devices.")
      .def("item", item, "The only element, as a Python number.")
      .def(
          "to",
          [](const Tensor& self, nb::handle name) {
            const Device device = device_named(nb::str(name).c_str());
            return device == self.device() ? self : copy_to(self, device);
          },
          "device"_a, "Shares the memory if it is on that device already, and else copies it.")
      .def("reshape", reshape, "As NumPy's. It shares the memory if that is in row-major order.")
      .def("__array__", to_array, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__int__", [](const Tensor& self) { return nb::int_(item(self)); })
      .def("__index__", [](const Tensor& self) { return to_numpy(self).attr("__index__")(); })
      .def("__reduce__",
           [](const Tensor& self) {
             return nb::make_tuple(nb::module_::import_("nearfield").attr("asarray"),
                                   nb::make_tuple(to_numpy(self), to_string(self.device())));
           })
      .def("__float__", [](const Tensor& self) { return nb::float_(item(self)); })
      .def("__bool__", [](const Tensor& self) { return nb::bool_(to_numpy(self)); })
      .def("__len__",
           [](const Tensor& self) {
             if (self.ndim() == 0) throw TypeError("len() of a 0-d tensor");
             return self.shape(0);
           })
      .def("__repr__",
           [](const Tensor& self) {
             return text("Tensor(shape=", self.shape(), ", dtype='", self.dtype(), "', device='",
                         self.device(), "')");
           })
      .def("__dlpack__", export_capsule, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", [](const Tensor& self) {
        const DLDevice device = to_dlpack(self.device());
        return std::pair<int, int>(device.device_type, device.device_id);
      });
  module.def("from_capsule", from_capsule);
  module.def("from_numpy", [](nb::handle array) -> std::optional<Tensor> {
    std::optional<TensorView> view = view_of_numpy(array);
    if (!view) return {};
    return Tensor(std::move(*view),
                  std::shared_ptr<void>(array.inc_ref().ptr(), [](PyObject* object) {
                    if (nb::is_alive()) with_gil([object] { Py_DECREF(object); });
                  }));
  });
  module.def("bytes_to_records", bytes_to_records);
  module.def("reshaped", reshaped);
  module.def("hold_for_default_stream", hold_for_default_stream);
  module.def("relabel", [](const Tensor& tensor, std::string_view device) {
    return Tensor(
        {tensor.data(), tensor.shape(), tensor.strides(), tensor.dtype(), parse_device(device)},
        tensor.owner());
  });
  module.def("repeated_zero", [](const Shape& shape, std::string_view dtype) {
    alignas(16) static constexpr std::array<std::byte, 16> kZero{};
    return Tensor(
        {kZero.data(), shape, Strides(shape.size(), 0), parse_dtype(dtype), Device::cpu()},
        nullptr);
  });
  module.def("device_from_dlpack",
             [](int type, int id) { return to_string(device_from_dlpack(type, id)); });
}

}  // namespace nearfield::python
