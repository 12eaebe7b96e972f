#pragma once

#include <onnxruntime_c_api.h>

#include <string>
#include <vector>

#include "bindings/slots/slots.h"

namespace nearfield::onnx {

/// Takes the outcome of a call into ONNX Runtime, and throws if it is an error.
void require(const OrtApi& api, OrtStatus* status);

/// One node, as python/nearfield/onnx/_export.py lays it out. A word is an attribute with the name
/// of its slot. All other slots are inputs, since attributes hold no float64, and the attribute
/// "inputs" lists their names. The outputs are the results that are present.
class Kernel {
 public:
  Kernel(const OrtApi& api, const registry::Op& op, const OrtKernelInfo& info);

  [[nodiscard]] const OrtApi& api() const { return *api_; }
  void run(OrtKernelContext& call) const;

 private:
  [[nodiscard]] Tensor view_of(const OrtValue& value) const;

  const OrtApi* api_;
  const registry::Op* op_;
  slots::GivenSlots words_;
  std::vector<std::string> input_names_;
};

}  // namespace nearfield::onnx
