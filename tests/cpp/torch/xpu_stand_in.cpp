// Gives a PyTorch without XPU support two XPUs with two streams each. All are real queues on
// sycl:0, so that PyTorch's numbers differ from nearfield's.

#include <ATen/EmptyTensor.h>
#include <ATen/ops/as_strided_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <nearfield/nearfield.h>
#include <torch/library.h>

#include <array>

extern "C" void* make_queue();

namespace {

namespace nf = nearfield;

constexpr int kDevices = 2;
thread_local c10::DeviceIndex current_device = 0;
thread_local std::array<c10::StreamId, kDevices> current_stream{};

void* current_queue(int device) {
  static const std::array queues{make_queue(), make_queue(), make_queue(), make_queue()};
  return queues.at((2 * device) + current_stream.at(device));
}

struct Guard final : c10::impl::NoOpDeviceGuardImpl<at::kXPU> {
  c10::DeviceIndex deviceCount() const noexcept override { return kDevices; }
  at::Device getDevice() const override { return {at::kXPU, current_device}; }
  void setDevice(at::Device device) const override { current_device = device.index(); }
  void uncheckedSetDevice(at::Device device) const noexcept override { setDevice(device); }

  at::Device exchangeDevice(at::Device device) const override {
    return {at::kXPU, std::exchange(current_device, device.index())};
  }

  c10::Stream getStream(at::Device device) const noexcept override {
    return c10::Stream(c10::Stream::UNSAFE, device, current_stream[device.index()]);
  }

  c10::Stream getNewStream(at::Device device, int /*priority*/) const override {
    return c10::Stream(c10::Stream::UNSAFE, device, 1);
  }

  c10::Stream exchangeStream(c10::Stream stream) const noexcept override {
    return c10::Stream(c10::Stream::UNSAFE, stream.device(),
                       std::exchange(current_stream[stream.device_index()], stream.id()));
  }
};

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    const at::Device device(at::kXPU, current_device);
    if (bytes == 0) return {nullptr, device};  // as PyTorch's own does
    try {
      auto* memory = new nf::Tensor(nf::Context::sycl(current_queue(current_device))
                                        .empty({static_cast<int64_t>(bytes)}, nf::uint8));
      return {memory->data(), memory, [](void* it) { delete static_cast<nf::Tensor*>(it); },
              device};
    } catch (const nf::MemoryError& error) {
      C10_THROW_ERROR(OutOfMemoryError, error.what());
    }
  }

  void copy_data(void* /*to*/, const void* /*from*/, size_t /*bytes*/) const override {
    TORCH_CHECK(false, "the stand-in cannot copy");
  }
} allocator;

at::Tensor empty_strided(at::IntArrayRef shape, at::IntArrayRef strides,
                         std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                         std::optional<at::Device> device, std::optional<bool> /*pinned*/) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(shape, strides, &allocator,
                                           c10::DispatchKeySet(c10::DispatchKey::XPU),
                                           c10::dtype_or_default(dtype));
}

at::Tensor empty(at::IntArrayRef shape, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                 std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(shape, &allocator, c10::DispatchKeySet(c10::DispatchKey::XPU),
                                   c10::dtype_or_default(dtype), format);
}

C10_REGISTER_GUARD_IMPL(XPU, Guard);

}  // namespace

TORCH_LIBRARY_IMPL(aten, XPU, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
}

extern "C" int32_t aoti_torch_get_current_xpu_stream(int32_t device, void** stream) {
  *stream = current_queue(device);
  return 0;
}
