#pragma once

// The Python half of DLPack: capsules, and the keywords of __dlpack__.

#include <cstdint>
#include <optional>
#include <utility>

#include "bindings/python/bindings.h"

namespace nearfield::python {

/// Takes the tensor out of a capsule of either kind, which can be done once.
Tensor from_capsule(nb::handle capsule);

/// For imported memory, which its owner may reuse at once, on any stream, when it gets it back.
/// That happens only after the work on the default stream.
Tensor hold_for_default_stream(const Tensor& tensor);

/// `Tensor.__dlpack__`, for a tensor whose work is on its device's default stream.
nb::object export_capsule(Tensor tensor, nb::handle stream,
                          std::optional<std::pair<int, int>> max_version,
                          std::optional<std::pair<int, int>> dl_device, std::optional<bool> copy);

/// A copy on `device`, made on the default streams.
Tensor copy_to(const Tensor& tensor, Device device);

}  // namespace nearfield::python
