#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include <exception>

#include "bindings/python/bindings.h"
#include "core/backend.h"
#include "core/build_id.h"
#include "core/feature_args.h"

namespace nearfield::python {
namespace {

using namespace nb::literals;

void translate_error(const std::exception_ptr& pointer, void* /*payload*/) {
  try {
    std::rethrow_exception(pointer);
  } catch (const ValueError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const TypeError& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const IndexError& error) {
    PyErr_SetString(PyExc_IndexError, error.what());
  } catch (const MemoryError& error) {
    PyErr_SetString(PyExc_MemoryError, error.what());
  } catch (const Error& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void bind_devices(nb::module_& module) {
  module.def("devices", [] {
    nb::list names;
    for (const Device device : devices()) names.append(to_string(device));
    return names;
  });
  module.def("device_name", [](std::string_view name) { return to_string(device_named(name)); });
  module.def("device_info", [](std::string_view name) {
    const Device device = device_named(name);
    const DeviceInfo info = device_info(device);
    nb::dict fields;
    fields["device"] = to_string(device);
    fields["name"] = info.name;
    fields["kernels"] = info.kernels;
    fields["memory"] = info.memory;
    fields["is_gpu"] = info.is_gpu;
    fields["float64"] = info.float64;
    return fields;
  });
  module.def("build_info", [] {
    const BuildInfo info = build_info();
    nb::dict fields;
    fields["version"] = info.version;
    fields["compiler"] = info.compiler;
    fields["backends"] = info.backends;
    return fields;
  });
  module.def("synchronize", [](std::string_view name) {
    const Device device = device_named(name);
    without_gil([&] { synchronize(device); });
  });
  module.def("set_num_threads", set_num_threads, "count"_a);
  module.def("get_num_threads", get_num_threads);
  module.def("kernel_sets", [](std::string_view name) {
    const Device device = device_named(name);
    nb::list names;
    for (const KernelSet& set : backend_for(device).kernel_sets(device.index))
      names.append(set.name);
    return names;
  });
  module.def("use_kernels", [](std::string_view device, std::string_view set) {
    use_kernels(device_named(device), set);
  });
}

}  // namespace
}  // namespace nearfield::python

NB_MODULE(_core, module) {
  using namespace nearfield::python;
  nb::register_exception_translator(translate_error);
  nb::set_leak_warnings(false);  // frameworks keep arrays alive until the process ends
  module.attr("version") = nearfield::kVersion;
  module.attr("feature_names") = nb::tuple(nb::cast(nearfield::kFeatureNames));
  bind_devices(module);
  bind_context(module);
  bind_tensor(module);
  bind_ops(module);
}
