#include "bindings/python/capsule.h"

#include <dlpack/dlpack.h>

#include <type_traits>

#include "core/backend.h"
#include "core/dlpack_device.h"

namespace nearfield::python {
namespace {

template <class Managed>
constexpr bool kVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;
template <class Managed>
constexpr const char* kFresh = kVersioned<Managed> ? "dltensor_versioned" : "dltensor";
template <class Managed>
constexpr const char* kUsed = kVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

template <class Managed>
Managed* fresh_contents(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kFresh<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kFresh<Managed>));
}

template <class Managed>
Tensor consume(nb::handle capsule, Managed* managed) {
  Tensor tensor = from_dlpack(managed);
  PyCapsule_SetName(capsule.ptr(), kUsed<Managed>);
  return tensor;
}

template <class Managed>
nb::object make_capsule(Managed* managed) {
  nb::object capsule = nb::steal(PyCapsule_New(managed, kFresh<Managed>, [](PyObject* self) {
    const nb::error_scope pending;  // a deleter may run Python code
    if (auto* unused = fresh_contents<Managed>(self)) unused->deleter(unused);
  }));
  if (!capsule.is_valid()) {
    managed->deleter(managed);
    throw nb::python_error();
  }
  return capsule;
}

/// A tensor that lets go of the memory only after `wait()`.
template <class Wait>
Tensor released_after(const Tensor& tensor, Wait wait) {
  return {tensor, std::shared_ptr<void>(nullptr, [tensor, wait](void*) noexcept {
            try {
              wait();
            } catch (const Error&) {
              return;  // The runtime is shutting down, or the next op reports its state.
            }
          })};
}

/// Memory is freed in the order of the default stream, which knows nothing of a consumer's kernels
/// on another. So before such a loan ends, the device has to finish.
Tensor wait_before_release(const Tensor& tensor) {
  return released_after(tensor, [device = tensor.device()] { synchronize(device); });
}

/// Makes the tensor safe to use on the consumer's stream.
Tensor hand_over(Tensor tensor, nb::handle stream) {
  constexpr int64_t kNoOrdering = -1;
  constexpr int64_t kLegacyDefault = 1;
  const Device device = tensor.device();
  int64_t handle = kLegacyDefault;
  const bool is_number = stream.is_none() || nb::try_cast(stream, handle);
  if (device.type == DeviceType::cpu) {
    if (stream.is_none() || handle == kNoOrdering) return tensor;
    throw ValueError("__dlpack__: stream must be None for a tensor on the CPU");
  }
  if (device.type == DeviceType::sycl) {
    if (handle == 0 || handle < kNoOrdering) {
      throw ValueError(text("__dlpack__: stream must be None, -1 or a SYCL queue, got ", handle));
    }
    // DLPack has no handle for a queue: PyTorch sends None, and dpctl an object of its own.
    if (handle != kNoOrdering) without_gil([&] { Context(device).synchronize(); });
    return wait_before_release(tensor);
  }
  if (!is_number || handle == 0 || handle < kNoOrdering) {
    throw ValueError(text("__dlpack__: stream must be None, -1, 1, 2 or a CUDA stream, got ",
                          nb::repr(stream).c_str()));
  }
  if (handle == kLegacyDefault) return tensor;
  if (handle != kNoOrdering) {
    // DLPack's 2 for the per-thread stream is the runtime's own handle for it.
    backend_for(device).order_before(Context(device), PyLong_AsVoidPtr(nb::int_(handle).ptr()));
  }
  return wait_before_release(tensor);
}

}  // namespace

Tensor from_capsule(nb::handle capsule) {
  if (auto* managed = fresh_contents<DLManagedTensorVersioned>(capsule.ptr())) {
    return consume(capsule, managed);
  }
  if (auto* managed = fresh_contents<DLManagedTensor>(capsule.ptr())) {
    return consume(capsule, managed);
  }
  throw ValueError(
      text("expected a DLPack capsule that is not yet used, got ", nb::repr(capsule).c_str()));
}

Tensor hold_for_default_stream(const Tensor& tensor) {
  if (tensor.device() == Device::cpu()) return tensor;
  return released_after(tensor, [device = tensor.device()] {
    if (!nb::is_alive()) return;
    with_gil([&] {  // which this thread may or may not hold
      const ReleasedGil released;
      Context(device).synchronize();
    });
  });
}

Tensor copy_to(const Tensor& tensor, Device device) {
  return without_gil([&] {
    if (tensor.device() == device || tensor.device() == Device::cpu()) {
      return copy(Context(device), tensor);
    }
    const Tensor host = copy_to_cpu(Context(tensor.device()), tensor);
    return device == Device::cpu() ? host : copy(Context(device), host);
  });
}

nb::object export_capsule(Tensor tensor, nb::handle stream,
                          std::optional<std::pair<int, int>> max_version,
                          std::optional<std::pair<int, int>> dl_device, std::optional<bool> copy) {
  Device target = tensor.device();
  try {
    if (dl_device) target = device_from_dlpack(dl_device->first, dl_device->second);
    backend_for(target);
  } catch (const Error& error) {
    throw nb::buffer_error(text("__dlpack__: ", error.what()).c_str());
  }
  const bool moves = target != tensor.device();
  if (moves && copy == false) {
    throw nb::buffer_error(
        text("__dlpack__: going from ", tensor.device(), " to ", target, " needs a copy").c_str());
  }
  const bool copied = moves || copy == true;
  tensor = hand_over(copied ? copy_to(tensor, target) : std::move(tensor), stream);

  if (max_version && max_version->first >= DLPACK_MAJOR_VERSION) {
    DLManagedTensorVersioned* managed = to_dlpack(tensor);
    if (copied) managed->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
    return make_capsule(managed);
  }
  if (tensor.read_only()) {
    throw nb::buffer_error("__dlpack__: a read-only tensor needs max_version=(1, 0) or later");
  }
  return make_capsule(to_legacy_dlpack(tensor));
}

}  // namespace nearfield::python
