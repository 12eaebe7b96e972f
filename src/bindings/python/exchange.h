#pragma once

#include <dlpack/dlpack.h>

#include <optional>
#include <utility>

#include "bindings/python/bindings.h"

namespace nearfield::python {

/// Shares a framework's arrays through DLPack's table of C functions, in a tenth of the time that a
/// capsule takes. It orders no streams, so the call has to run on the framework's current one.
class Exchange {
 public:
  /// For arrays of exactly these types, unless one of the methods in `vetoes` returns True.
  Exchange(nb::handle capsule, nb::tuple types, nb::tuple vetoes)
      : table_(static_cast<const DLPackExchangeAPI*>(
            PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"))),
        types_(std::move(types)),
        vetoes_(std::move(vetoes)) {
    if (table_ == nullptr) throw nb::python_error();
    if (table_->header.version.major != DLPACK_MAJOR_VERSION) table_ = nullptr;
  }

  /// Nothing for an array that needs more care, or an error message.
  [[nodiscard]] std::optional<Tensor> take(nb::handle array) const {
    if (table_ == nullptr || !accepts(array)) return {};
    DLManagedTensorVersioned* managed = nullptr;
    if (table_->managed_tensor_from_py_object_no_sync(array.ptr(), &managed) != 0) {
      PyErr_Clear();
      return {};
    }
    const DLDeviceType device = managed->dl_tensor.device.device_type;
    try {
      if (device == kDLCPU || device == kDLCUDA) return from_dlpack(managed);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the caller names the argument
    }
    managed->deleter(managed);
    return {};
  }

 private:
  [[nodiscard]] bool accepts(nb::handle array) const {
    bool is_known = false;
    for (const nb::handle type : types_) is_known |= type.is(array.type());
    if (!is_known) return false;
    for (const nb::handle veto : vetoes_) {
      if (!veto(array).is(nb::handle(Py_False))) return false;
    }
    return true;
  }

  const DLPackExchangeAPI* table_;
  nb::tuple types_;
  nb::tuple vetoes_;
};

}  // namespace nearfield::python
