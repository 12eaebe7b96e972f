// Contexts that take their memory and threads from a framework.

#include <dlfcn.h>
#include <nanobind/stl/string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <memory>

#include "bindings/python/bindings.h"
#include "core/backend.h"

namespace nearfield::python {
namespace {

using namespace nb::literals;

/// The deleter that keeps a Python object alive, and lets it go from any thread.
struct PythonOwner {
  PyObject* object;

  void operator()(void* /*data*/) const noexcept {
    if (nb::is_alive()) with_gil([this] { Py_DECREF(object); });
  }
};

std::shared_ptr<void> own(nb::object object, void* data) {
  return {data, PythonOwner{object.release().ptr()}};
}

/// Calls the functions of `Allocator` in python/nearfield/_runtime/arrays.py.
class PythonAllocator {
 public:
  explicit PythonAllocator(const nb::tuple& parts)
      : keep_(own(nb::make_tuple(parts, nb::dict()), nullptr)),
        make_(parts[0]),
        dtype_named_(parts[1]),
        address_of_(parts[2]),
        means_full_(parts[3]),
        dtypes_(nb::handle(std::get_deleter<PythonOwner>(keep_)->object)[1]) {}

  std::shared_ptr<void> operator()(const Shape& shape, DType dtype) const {
    return with_gil([&]() -> std::shared_ptr<void> {
      try {
        nb::object array = make(shape, dtype);
        void* data = PyLong_AsVoidPtr(address_of_(array).ptr());
        return own(std::move(array), data);
      } catch (const nb::python_error& error) {
        if (!nb::cast<bool>(means_full_(error.value()))) throw;
        return nullptr;
      }
    });
  }

 private:
  [[nodiscard]] nb::object make(const Shape& shape, DType dtype) const {
    const auto axes = static_cast<Py_ssize_t>(shape.size());
    const nb::object lengths = nb::steal(PyTuple_New(axes));
    const nb::object strides = nb::steal(PyTuple_New(axes));
    if (!lengths.is_valid() || !strides.is_valid()) throw nb::python_error();
    int64_t stride = 1;
    for (Py_ssize_t axis = axes - 1; axis >= 0; --axis) {
      PyTuple_SetItem(lengths.ptr(), axis, nb::int_(shape[axis]).release().ptr());
      PyTuple_SetItem(strides.ptr(), axis, nb::int_(stride).release().ptr());
      // Only the other axes of an empty array can overflow, and then its strides mean nothing.
      if (__builtin_mul_overflow(stride, std::max<int64_t>(shape[axis], 1), &stride)) stride = 1;
    }
    return make_(lengths, strides, own_dtype(dtype));
  }

  [[nodiscard]] nb::handle own_dtype(DType dtype) const {
    const nb::int_ key((dtype.itemsize << 8) | static_cast<uint8_t>(dtype.kind));
    if (const nb::handle known = PyDict_GetItem(dtypes_.ptr(), key.ptr())) return known;
    const nb::object named = dtype_named_(to_string(dtype));
    return dtypes_.attr("setdefault")(key, named).ptr();  // which the dictionary keeps alive
  }

  std::shared_ptr<void> keep_;  // so that copies need no GIL
  nb::handle make_, dtype_named_, address_of_, means_full_, dtypes_;
};

/// That of a loaded library, or none if it has no OpenMP. The runtimes of GCC, LLVM and Intel all
/// have GCC's entry point.
ThreadTeam openmp_team(const char* library) {
  void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (loaded == nullptr) return {};
  using Parallel = void(void (*)(void*), void*, unsigned, unsigned);
  auto* parallel = reinterpret_cast<Parallel*>(dlsym(loaded, "GOMP_parallel"));
  auto* team_size = reinterpret_cast<int (*)()>(dlsym(loaded, "omp_get_max_threads"));
  if (parallel == nullptr || team_size == nullptr) return {};
  return [parallel, team_size, process = getpid()](int threads, const std::function<void()>& work) {
    // The child of a fork would wait for threads that it does not have.
    if (getpid() != process || team_size() < threads) return false;
    // Always the whole team: GCC's runtime would end the other threads, and start them again later.
    std::function<void()> own = std::cref(work);
    parallel([](void* data) { (*static_cast<std::function<void()>*>(data))(); }, &own, 0, 0);
    return true;
  };
}

}  // namespace

void handle_signals(const void* /*unused*/) {
  // NOLINTNEXTLINE(*-vararg): glibc 2.28 has no gettid
  if (syscall(SYS_gettid) != getpid()) return;  // Only the main thread has handlers.
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
}

Device device_named(std::string_view name) {
  if (!name.starts_with("xpu")) return parse_device(name);
  const nb::object translate = nb::module_::import_("nearfield._frameworks.xpu").attr("sycl_name");
  return parse_device(nb::cast<std::string>(translate(name)));
}

nb::object to_python(Tensor tensor) {
  if (const auto* owner = std::get_deleter<PythonOwner>(tensor.owner())) {
    return nb::borrow(owner->object);
  }
  return nb::cast(std::move(tensor));
}

void bind_context(nb::module_& module) {
  nb::class_<Context>(module, "Context")
      .def(
          "__init__",
          [](Context* self, std::string_view device, const nb::int_& stream, nb::handle allocator) {
            const Context plain(parse_device(device), PyLong_AsVoidPtr(stream.ptr()));
            new (self) Context(allocator.is_none() ? plain
                                                   : plain.with_allocator(PythonAllocator(
                                                         nb::borrow<nb::tuple>(allocator))));
          },
          "device"_a, "stream"_a = 0, "allocator"_a = nb::none())
      .def("on_openmp_threads_of",
           [](const Context& self, const std::string& library) {
             return self.with_team(openmp_team(library.c_str()));
           })
      .def("order_before",
           [](const Context& self, const nb::int_& stream) {
             backend_for(self.device()).order_before(self, PyLong_AsVoidPtr(stream.ptr()));
           })
      .def("capture_id",
           [](const Context& self) { return backend_for(self.device()).capture_id(self); })
      .def("synchronize", &Context::synchronize, nb::call_guard<ReleasedGil>());
  module.def("device_of_queue", [](const nb::int_& queue) {
    return to_string(Context::sycl(PyLong_AsVoidPtr(queue.ptr())).device());
  });
  module.def("copy", [](const Context& ctx, const Tensor& source) {
    return to_python(without_gil([&] { return copy(ctx, source); }));
  });
}

}  // namespace nearfield::python
