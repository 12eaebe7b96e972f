#include "nearfield/dlpack.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "core/dlpack_device.h"
#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield {
namespace {

constexpr int kMaxDims = 64;  // as in NumPy

struct TypeCode {
  DType::Kind kind;
  uint8_t code;
  unsigned itemsizes;  // a bit each
};

constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {.kind = DType::Kind::floating, .code = kDLFloat, .itemsizes = 2 | 4 | 8},
    {.kind = DType::Kind::signed_int, .code = kDLInt, .itemsizes = 1 | 2 | 4 | 8},
    {.kind = DType::Kind::unsigned_int, .code = kDLUInt, .itemsizes = 1 | 2 | 4 | 8},
    {.kind = DType::Kind::bfloat, .code = kDLBfloat, .itemsizes = 2},
    {.kind = DType::Kind::boolean, .code = kDLBool, .itemsizes = 1},
    {.kind = DType::Kind::complex, .code = kDLComplex, .itemsizes = 8 | 16},
});

DType import_dtype(DLDataType type) {
  const unsigned itemsize = type.bits / 8U;
  const auto* known = std::ranges::find(kTypeCodes, type.code, &TypeCode::code);
  if (known == kTypeCodes.end() || type.lanes != 1 || !std::has_single_bit(type.bits) ||
      (known->itemsizes & itemsize) == 0) {
    throw TypeError(text("DLPack type (code ", int{type.code}, ", ", int{type.bits}, " bits, ",
                         type.lanes, " lanes) is not supported"));
  }
  return {.kind = known->kind, .itemsize = itemsize};
}

DLDataType export_dtype(DType dtype) {
  const auto* known = std::ranges::find(kTypeCodes, dtype.kind, &TypeCode::kind);
  if (known == kTypeCodes.end()) throw TypeError(text("DLPack has no type for ", dtype));
  return {.code = known->code, .bits = static_cast<uint8_t>(dtype.itemsize * 8), .lanes = 1};
}

/// CuPy up to 14 divides a negative stride in bytes by the item size as an unsigned number.
int64_t import_stride(int64_t stride, DType dtype) {
  constexpr int64_t kLongestStep = int64_t{1} << 48;
  const auto itemsize = static_cast<uint64_t>(dtype.itemsize);
  const auto bytes = static_cast<int64_t>(static_cast<uint64_t>(stride) * itemsize);
  const bool wrapped = bytes < 0 && bytes > -kLongestStep &&
                       std::cmp_equal(static_cast<uint64_t>(bytes) / itemsize, stride);
  return wrapped ? bytes / dtype.itemsize : stride;
}

TensorView import_view(const DLTensor& tensor, bool read_only) {
  if (tensor.ndim < 0 || tensor.ndim > kMaxDims || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    throw ValueError(text("a DLPack tensor must have a shape of at most ", kMaxDims,
                          " dimensions, got ndim = ", tensor.ndim));
  }
  int device_type = 0;
  std::memcpy(&device_type, &tensor.device.device_type, sizeof device_type);
  const Device device = device_from_dlpack(device_type, tensor.device.device_id);
  const DType dtype = import_dtype(tensor.dtype);
  Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  Strides strides;
  if (tensor.strides != nullptr) strides.assign(tensor.strides, tensor.strides + tensor.ndim);
  for (int64_t& stride : strides) stride = import_stride(stride, dtype);
  void* data =
      tensor.data != nullptr ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
  if (read_only) {
    return {static_cast<const void*>(data), std::move(shape), std::move(strides), dtype, device};
  }
  return {data, std::move(shape), std::move(strides), dtype, device};
}

template <class Managed>
Tensor adopt(Managed* managed, bool read_only) {
  TensorView view = import_view(managed->dl_tensor, read_only);
  return {std::move(view), std::shared_ptr<Managed>(managed, [](Managed* self) {
            if (self->deleter != nullptr) self->deleter(self);
          })};
}

template <class Managed>
Managed* lend(const Tensor& tensor) {
  struct Loan {
    Tensor tensor;
    Managed managed;
  };
  auto loan = std::make_unique<Loan>();
  loan->tensor = tensor;
  loan->managed.dl_tensor = {.data = tensor.data(),
                             .device = to_dlpack(tensor.device()),
                             .ndim = tensor.ndim(),
                             .dtype = export_dtype(tensor.dtype()),
                             .shape = const_cast<int64_t*>(loan->tensor.shape().data()),
                             .strides = const_cast<int64_t*>(loan->tensor.strides().data()),
                             .byte_offset = 0};
  loan->managed.manager_ctx = loan.get();
  loan->managed.deleter = [](Managed* self) { delete static_cast<Loan*>(self->manager_ctx); };
  return &loan.release()->managed;
}

}  // namespace

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  if (managed == nullptr) throw ValueError("from_dlpack: the tensor is null");
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    throw ValueError(text("DLPack version ", managed->version.major, ".", managed->version.minor,
                          " is not supported, only ", DLPACK_MAJOR_VERSION, ".x"));
  }
  return adopt(managed, (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0);
}

Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) throw ValueError("from_dlpack: the tensor is null");
  return adopt(managed, false);
}

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor) {
  auto* managed = lend<DLManagedTensorVersioned>(tensor);
  managed->version = {.major = DLPACK_MAJOR_VERSION, .minor = DLPACK_MINOR_VERSION};
  managed->flags = tensor.read_only() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

DLManagedTensor* to_legacy_dlpack(const Tensor& tensor) {
  if (tensor.read_only()) throw ValueError("a read-only tensor needs DLPack 1.0 or later");
  return lend<DLManagedTensor>(tensor);
}

}  // namespace nearfield
