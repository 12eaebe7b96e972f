#include "bindings/torch/tensors.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bindings/torch/libtorch.h"
#include "core/text.h"
#include "nearfield/copy.h"
#include "nearfield/error.h"

namespace nearfield::torch {
namespace {

struct Type {
  int32_t theirs;
  DType ours;
};

const std::vector<Type>& types() {
  static const std::vector<Type> all = [] {
    std::vector<Type> found;
    for (const DType dtype : {float32, int64, float64, int32, float16, bfloat16, boolean, int8,
                              int16, uint8, uint16, uint32, uint64, complex64, complex128}) {
      found.push_back({constant(("aoti_torch_dtype_" + to_string(dtype)).c_str()), dtype});
    }
    return found;
  }();
  return all;
}

int32_t their_type(DeviceType type) {
  static const int32_t cpu = constant("aoti_torch_device_type_cpu");
  static const int32_t cuda = constant("aoti_torch_device_type_cuda");
  return type == DeviceType::cuda ? cuda : cpu;
}

/// The deleter that holds a handle, and by which `to_handle` knows it again.
struct Owner {
  void* handle;
  DType dtype;
  int64_t fresh_size;  ///< Of an allocation that no result has taken yet, or -1.

  void operator()(void* /*data*/) const noexcept { (void)libtorch().delete_tensor.attempt(handle); }
};

std::shared_ptr<void> own(const Owner& owner) {
  void* data = nullptr;
  libtorch().data(owner.handle, &data);
  return {data, owner};
}

Strides row_major(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * std::max<int64_t>(shape[axis], 1);
  return strides;
}

std::shared_ptr<void> allocate(Device device, const Shape& shape, DType dtype) {
  int64_t size = 1;
  for (const int64_t length : shape) size *= length;
  auto type = std::ranges::find(types(), dtype, &Type::ours);
  if (type == types().end()) {
    size *= dtype.itemsize;
    type = std::ranges::find(types(), uint8, &Type::ours);
  }
  const int64_t stride = 1;
  void* handle = nullptr;
  if (!libtorch().empty.attempt(1, &size, &stride, type->theirs, their_type(device.type),
                                device.type == DeviceType::cpu ? -1 : device.index, &handle)) {
    throw MemoryError(text("PyTorch has no memory for shape ", shape, " on ", device));
  }
  return own({handle, type->ours, size});
}

}  // namespace

Tensor from_handle(void* handle) {
  const LibTorch& torch = libtorch();
  const std::shared_ptr<void> owner = own({handle, {}, -1});
  int64_t ndim = 0;
  int64_t* sizes = nullptr;
  int64_t* strides = nullptr;
  int32_t dtype = 0;
  int32_t device_type = 0;
  int32_t index = 0;
  torch.ndim(handle, &ndim);
  torch.sizes(handle, &sizes);
  torch.strides(handle, &strides);
  torch.dtype(handle, &dtype);
  torch.device_type(handle, &device_type);
  torch.device_index(handle, &index);
  const auto type = std::ranges::find(types(), dtype, &Type::theirs);
  if (type == types().end()) throw TypeError(text("PyTorch's dtype ", dtype, " is not supported"));
  const bool on_cuda = device_type == their_type(DeviceType::cuda);
  if (!on_cuda && device_type != their_type(DeviceType::cpu))
    throw ValueError("a tensor must be on the CPU or on a CUDA device");
  return {{owner.get(), Shape(sizes, sizes + ndim), Strides(strides, strides + ndim), type->ours,
           on_cuda ? Device::cuda(index) : Device::cpu()},
          owner};
}

Context context_on(Device device) {
  void* stream = nullptr;
  if (device.type == DeviceType::cuda) {
    static const Function<int32_t, void**> current("aoti_torch_get_current_cuda_stream",
                                                   "libtorch_cuda.so");
    current(device.index, &stream);
  }
  return Context(device, stream).with_allocator([device](const Shape& shape, DType dtype) {
    return allocate(device, shape, dtype);
  });
}

void* to_handle(const Context& ctx, const Tensor& result) {
  const auto* known = std::get_deleter<Owner>(result.owner());
  const bool is_whole = known != nullptr && known->fresh_size == result.size() &&
                        known->dtype == result.dtype() && result.is_contiguous();
  const std::shared_ptr<void> memory =
      is_whole ? result.owner() : allocate(ctx.device(), result.shape(), result.dtype());
  if (!is_whole && result.size() > 0)
    copy_into(ctx, result, {memory.get(), result.shape(), {}, result.dtype(), ctx.device()});
  Owner& owner = *std::get_deleter<Owner>(memory);
  owner.fresh_size = -1;
  void* handle = nullptr;
  libtorch().view(owner.handle, result.ndim(), result.shape().data(),
                  row_major(result.shape()).data(), 0, &handle);
  return handle;
}

}  // namespace nearfield::torch
