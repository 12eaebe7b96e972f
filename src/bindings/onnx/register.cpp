// The function that ONNX Runtime calls when it loads this library.

#include <algorithm>
#include <exception>
#include <memory>
#include <vector>

#include "bindings/onnx/kernel.h"
#include "nearfield/export.h"

namespace nearfield::onnx {
namespace {

/// That of ONNX Runtime 1.16, the first whose kernels return their errors.
constexpr uint32_t kApiVersion = 16;

template <class Work>
OrtStatus* outcome_of(const OrtApi& api, Work work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return api.CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  }
}

/// It has any number of inputs and outputs, of any types. The model says which.
struct CustomOp : OrtCustomOp {
  const registry::Op* op;

  explicit CustomOp(const registry::Op& described) : OrtCustomOp{}, op(&described) {
    version = kApiVersion;
    GetName = [](const OrtCustomOp* self) { return op_of(self).name; };
    GetExecutionProviderType = [](const OrtCustomOp*) { return "CPUExecutionProvider"; };
    GetInputTypeCount = GetOutputTypeCount = [](const OrtCustomOp*) { return size_t{1}; };
    GetInputType = GetOutputType = [](const OrtCustomOp*, size_t) {
      return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    };
    GetInputCharacteristic =
        GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_VARIADIC; };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](const OrtCustomOp*) { return 1; };
    GetVariadicInputHomogeneity =
        GetVariadicOutputHomogeneity = [](const OrtCustomOp*) { return 0; };
    GetInputMemoryType = [](const OrtCustomOp*, size_t) { return OrtMemTypeDefault; };
    CreateKernelV2 = [](const OrtCustomOp* self, const OrtApi* api, const OrtKernelInfo* info,
                        void** made) {
      return outcome_of(
          *api, [&] { *made = std::make_unique<Kernel>(*api, op_of(self), *info).release(); });
    };
    KernelComputeV2 = [](void* made, OrtKernelContext* call) {
      const Kernel& kernel = *static_cast<Kernel*>(made);
      return outcome_of(kernel.api(), [&] { kernel.run(*call); });
    };
    KernelDestroy = [](void* made) { std::default_delete<Kernel>()(static_cast<Kernel*>(made)); };
  }

  static const registry::Op& op_of(const OrtCustomOp* self) {
    return *static_cast<const CustomOp*>(self)->op;
  }
};

/// It serves all sessions, and so is never released.
OrtCustomOpDomain* make_domain(const OrtApi& api) {
  static const std::vector<CustomOp> ops(registry::all_ops().begin(), registry::all_ops().end());
  OrtCustomOpDomain* domain = nullptr;
  require(api, api.CreateCustomOpDomain("nearfield", &domain));
  for (const CustomOp& op : ops) {
    // No node may write to its inputs.
    if (!op.op->results.empty()) require(api, api.CustomOpDomain_Add(domain, &op));
  }
  return domain;
}

}  // namespace
}  // namespace nearfield::onnx

// NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime looks for this name
extern "C" NF_API OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  namespace onnx = nearfield::onnx;
  const OrtApi* api = base->GetApi(onnx::kApiVersion);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "nearfield needs ONNX Runtime 1.16 or later");
  return onnx::outcome_of(*api, [&] {
    static OrtCustomOpDomain* const domain = onnx::make_domain(*api);
    onnx::require(*api, api->AddCustomOpDomain(options, domain));
  });
}
