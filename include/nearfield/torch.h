#pragma once

// Tensors to and from PyTorch without a copy, and ops on its current stream and allocator. All of
// it is in this header, so that it compiles against the caller's PyTorch: the library links none.

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "nearfield/nearfield.h"

namespace nearfield {
namespace detail {

struct TorchType {
  at::ScalarType theirs;
  DType ours;
};

inline constexpr auto kTorchTypes = std::to_array<TorchType>({
    {at::kFloat, float32},
    {at::kLong, int64},
    {at::kDouble, float64},
    {at::kInt, int32},
    {at::kHalf, float16},
    {at::kBFloat16, bfloat16},
    {at::kBool, boolean},
    {at::kChar, int8},
    {at::kShort, int16},
    {at::kByte, uint8},
    {at::kUInt16, uint16},
    {at::kUInt32, uint32},
    {at::kUInt64, uint64},
    {at::kComplexFloat, complex64},
    {at::kComplexDouble, complex128},
});

inline DType dtype_from_torch(at::ScalarType type) {
  const auto* known = std::ranges::find(kTorchTypes, type, &TorchType::theirs);
  if (known != kTorchTypes.end()) return known->ours;
  throw TypeError(c10::str("from_torch: dtype ", type, " is not supported"));
}

inline at::ScalarType dtype_to_torch(DType dtype) {
  const auto* known = std::ranges::find(kTorchTypes, dtype, &TorchType::ours);
  if (known != kTorchTypes.end()) return known->theirs;
  throw TypeError("to_torch: PyTorch has no dtype " + to_string(dtype));
}

/// The current cudaStream_t or sycl::queue*, through PyTorch's stable C interface. Looking that up
/// at run time spares the caller the headers and libraries of CUDA and SYCL.
inline void* current_torch_stream(at::Device device) {
  using Getter = int32_t (*)(int32_t index, void** stream);
  const auto find = [](const std::string& kind) {
    void* library = dlopen(("libtorch_" + kind + ".so").c_str(), RTLD_LAZY | RTLD_NOLOAD);
    return reinterpret_cast<Getter>(dlsym(library != nullptr ? library : RTLD_DEFAULT,
                                          ("aoti_torch_get_current_" + kind + "_stream").c_str()));
  };
  Getter getter = nullptr;
  if (device.is_cuda()) {
    static const Getter cuda = find("cuda");
    getter = cuda;
  } else {
    static const Getter xpu = find("xpu");
    getter = xpu;
  }
  void* stream = nullptr;
  if (getter == nullptr || getter(device.index(), &stream) != 0) {
    throw DeviceError(c10::str("this PyTorch has no stream on ", device));
  }
  return stream;
}

/// Our name for each of PyTorch's XPUs, which are only some of the SYCL devices.
inline const std::vector<Device>& torch_xpus() {
  static const std::vector<Device> xpus = [] {
    std::vector<Device> found;
    if (!c10::impl::hasDeviceGuardImpl(at::kXPU)) return found;
    const at::DeviceIndex count = c10::impl::VirtualGuardImpl(at::kXPU).deviceCount();
    for (at::DeviceIndex index = 0; index < count; ++index) {
      found.push_back(Context::sycl(current_torch_stream({at::kXPU, index})).device());
    }
    return found;
  }();
  return xpus;
}

inline Device device_from_torch(const char* op, at::Device device) {
  if (device.is_cpu()) return Device::cpu();
  if (device.is_cuda()) return Device::cuda(device.index());
  if (device.is_xpu() && static_cast<size_t>(device.index()) < torch_xpus().size()) {
    return torch_xpus()[device.index()];
  }
  throw ValueError(c10::str(op, ": device must be the CPU, or a CUDA or XPU device that PyTorch ",
                            "has, got ", device));
}

inline at::Device device_to_torch(Device device) {
  if (device.type == DeviceType::cpu) return at::kCPU;
  if (device.type == DeviceType::cuda)
    return {at::kCUDA, static_cast<at::DeviceIndex>(device.index)};
  const std::vector<Device>& xpus = torch_xpus();
  const auto found = std::ranges::find(xpus, device);
  if (found != xpus.end()) return {at::kXPU, static_cast<at::DeviceIndex>(found - xpus.begin())};
  throw ValueError("to_torch: " + to_string(device) + " is none of PyTorch's XPU devices");
}

/// The deleter that keeps PyTorch's memory alive, and by which `to_torch` knows it again.
struct TorchOwner {
  at::Tensor tensor;

  void operator()(void* /*data*/) noexcept { tensor.reset(); }
};

inline std::shared_ptr<void> own(at::Tensor tensor) {
  void* data = tensor.data_ptr();
  return {data, TorchOwner{std::move(tensor)}};
}

}  // namespace detail

/// Shares the memory of a CPU, CUDA or XPU tensor, with its strides, and keeps it alive. Orders no
/// streams and tracks no gradient. Throws TypeError for a dtype that nearfield lacks, and
/// ValueError for another device or layout, or for a lazy negation or conjugation.
inline Tensor from_torch(const at::Tensor& tensor) {
  if (!tensor.defined()) throw ValueError("from_torch: the tensor is undefined");
  if (tensor.is_nested())
    throw ValueError("from_torch: the tensor must be dense, got a nested one");
  if (tensor.layout() != at::kStrided) {
    throw ValueError(c10::str("from_torch: the tensor must be dense, got ", tensor.layout()));
  }
  if (tensor.is_neg() || tensor.is_conj()) {
    throw ValueError("from_torch: the tensor is a lazy view; call resolve_neg and resolve_conj");
  }
  const Device device = detail::device_from_torch("from_torch", tensor.device());
  const DType dtype = detail::dtype_from_torch(tensor.scalar_type());
  // A handle of our own, which `set_` on the caller's cannot point to other memory.
  std::shared_ptr<void> owner = detail::own(tensor.detach());
  TensorView view(owner.get(), tensor.sizes().vec(), tensor.strides().vec(), dtype, device);
  return {std::move(view), std::move(owner)};
}

/// Shares the tensor's memory, with its strides, and keeps it alive. Orders no streams. An empty
/// tensor keeps its shape, dtype and device. Throws ValueError for what PyTorch cannot express: a
/// negative stride, read-only memory, or a SYCL device that is none of its XPUs.
inline at::Tensor to_torch(const Tensor& tensor) {
  const at::Device device = detail::device_to_torch(tensor.device());
  const auto options = at::TensorOptions(device).dtype(detail::dtype_to_torch(tensor.dtype()));
  Strides strides = tensor.strides();
  for (int axis = 0; axis < tensor.ndim(); ++axis) {
    if (strides[axis] < 0 && tensor.size() > 0 && tensor.shape(axis) > 1) {
      throw ValueError(c10::str("to_torch: strides must not be negative, got ",
                                at::IntArrayRef(tensor.strides())));
    }
    strides[axis] = std::max<int64_t>(strides[axis], 0);
  }
  // An empty tensor may have no address, and on an XPU PyTorch cannot import one without.
  if (tensor.size() == 0) return at::empty_strided(tensor.shape(), strides, options);
  if (tensor.read_only()) throw ValueError("to_torch: PyTorch has no read-only tensors");

  // Its own storage goes back as such: `record_stream` and `resize_` do not work on a blob.
  if (const auto* owner = std::get_deleter<detail::TorchOwner>(tensor.owner())) {
    const at::Tensor& whole = owner->tensor;
    if (whole.data_ptr() == tensor.data() && whole.dtype() == options.dtype() &&
        whole.sizes().equals(tensor.shape()) && whole.strides().equals(strides)) {
      return whole.detach();
    }
  }
  return at::from_blob(
      tensor.data(), tensor.shape(), strides, [owner = tensor.owner()](void* /*data*/) {}, options,
      device);
}

/// A context on the stream that is current on the device now. Results and scratch memory come from
/// PyTorch's allocator, on that stream.
inline Context torch_context(at::Device device) {
  if ((device.is_cuda() || device.is_xpu()) && !device.has_index()) {
    device = c10::impl::VirtualGuardImpl(device.type()).getDevice();
  }
  const Device ours = detail::device_from_torch("torch_context", device);
  const Context plain(ours, device.is_cpu() ? nullptr : detail::current_torch_stream(device));
  const c10::Stream stream = c10::impl::VirtualGuardImpl(device.type()).getStream(device);
  return plain.with_allocator([device, stream](const Shape& shape, DType dtype) {
    const c10::StreamGuard guard(stream);
    const auto options = at::TensorOptions(device).dtype(detail::dtype_to_torch(dtype));
    try {
      return detail::own(at::empty(shape, options));
    } catch (const c10::OutOfMemoryError&) {
      return std::shared_ptr<void>();
    } catch (const c10::Error&) {
      if (!device.is_cpu()) throw;
      return std::shared_ptr<void>();  // The CPU allocator has no exception type of its own.
    }
  });
}

}  // namespace nearfield
