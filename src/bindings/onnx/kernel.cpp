#include "bindings/onnx/kernel.h"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <sstream>
#include <utility>

#include "core/text.h"
#include "nearfield/copy.h"
#include "nearfield/error.h"

namespace nearfield::onnx {
namespace {

DType dtype_of(ONNXTensorElementDataType type) {
  constexpr auto kDTypes = std::to_array<std::pair<ONNXTensorElementDataType, DType>>({
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, boolean},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, int8},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16, int16},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, int32},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, int64},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, uint8},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, uint16},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32, uint32},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64, uint64},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, float16},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, float32},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, float64},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, bfloat16},
  });
  for (const auto& [theirs, ours] : kDTypes) {
    if (theirs == type) return ours;
  }
  throw TypeError(text("ONNX's element type ", static_cast<int>(type), " is not supported"));
}

std::optional<std::string> attribute(const OrtApi& api, const OrtKernelInfo& info,
                                     const char* name) {
  size_t size = 0;
  if (OrtStatus* absent = api.KernelInfoGetAttribute_string(&info, name, nullptr, &size)) {
    api.ReleaseStatus(absent);
    return {};
  }
  std::string word(size, '\0');
  require(api, api.KernelInfoGetAttribute_string(&info, name, word.data(), &size));
  word.pop_back();  // its terminator
  return word;
}

}  // namespace

void require(const OrtApi& api, OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = api.GetErrorMessage(status);
  api.ReleaseStatus(status);
  throw ValueError(message);
}

Kernel::Kernel(const OrtApi& api, const registry::Op& op, const OrtKernelInfo& info)
    : api_(&api), op_(&op) {
  for (const registry::Parameter& parameter : op.parameters) {
    if (auto word = attribute(api, info, parameter.name))
      words_.add_word(parameter.name, std::move(*word));
  }
  std::istringstream names(attribute(api, info, "inputs").value_or(""));
  for (std::string name; std::getline(names, name, ',');) input_names_.push_back(name);
  size_t count = 0;
  require(api, api.KernelInfo_GetInputCount(&info, &count));
  if (count != input_names_.size()) {
    throw ValueError(
        text(op.label, ": the node has ", count, " inputs, but names ", input_names_.size()));
  }
}

Tensor Kernel::view_of(const OrtValue& value) const {
  const OrtApi& api = *api_;
  OrtTensorTypeAndShapeInfo* info = nullptr;
  require(api, api.GetTensorTypeAndShape(&value, &info));
  const std::shared_ptr<void> owner(info, api.ReleaseTensorTypeAndShapeInfo);
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  size_t ndim = 0;
  require(api, api.GetTensorElementType(info, &type));
  require(api, api.GetDimensionsCount(info, &ndim));
  Shape shape(ndim);
  require(api, api.GetDimensions(info, shape.data(), ndim));
  void* data = nullptr;
  require(api, api.GetTensorMutableData(const_cast<OrtValue*>(&value), &data));
  return {{data, std::move(shape), {}, dtype_of(type), Device::cpu()}, nullptr};
}

void Kernel::run(OrtKernelContext& call) const {
  const OrtApi& api = *api_;
  slots::GivenSlots given = words_;
  for (size_t at = 0; at < input_names_.size(); ++at) {
    const OrtValue* input = nullptr;
    require(api, api.KernelContext_GetInput(&call, at, &input));
    if (input != nullptr) given.add_tensor(input_names_[at], view_of(*input));
  }
  const Context ctx = Context::cpu();
  std::vector<registry::Value> values = slots::values_of(ctx, *op_, given);
  std::vector<Tensor> results;
  for (const registry::Result& result : op_->invoke(ctx, values)) {
    if (const auto* tensor = std::get_if<Tensor>(&result.value)) results.push_back(*tensor);
  }
  size_t count = 0;
  require(api, api.KernelContext_GetOutputCount(&call, &count));
  if (count != results.size()) {
    throw ValueError(
        text(op_->label, ": the node has ", count, " outputs, but the op gives ", results.size()));
  }
  for (size_t at = 0; at < count; ++at) {
    const Shape& shape = results[at].shape();
    OrtValue* output = nullptr;
    require(api, api.KernelContext_GetOutput(&call, at, shape.data(), shape.size(), &output));
    if (output != nullptr) copy_into(ctx, results[at], view_of(*output));
  }
}

}  // namespace nearfield::onnx
