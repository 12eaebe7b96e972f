#include "ops/indexing/operands.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <utility>
#include <vector>

namespace nearfield {
namespace {

/// False for whatever slicing and transposing make of a row-major array.
bool may_overlap_itself(const TensorView& tensor) {
  if (tensor.is_contiguous()) return false;
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < tensor.ndim(); ++axis) {
    const int64_t length = tensor.shape(axis);
    if (length > 1) axes.emplace_back(std::abs(tensor.strides()[axis]), length);
  }
  std::ranges::sort(axes);
  int64_t reach = 0;
  for (const auto& [stride, length] : axes) {
    if (stride <= reach) return true;
    reach += stride * (length - 1);
  }
  return false;
}

}  // namespace

TensorView restride(const TensorView& tensor, int64_t offset, Shape shape, Strides strides) {
  const DType dtype = tensor.dtype();
  auto* data = tensor.data<std::byte>() + (tensor.size() > 0 ? offset * dtype.itemsize : 0);
  if (tensor.read_only()) {
    return {static_cast<const void*>(data), std::move(shape), std::move(strides), dtype,
            tensor.device()};
  }
  return {data, std::move(shape), std::move(strides), dtype, tensor.device()};
}

TensorView without_repeats(const TensorView& tensor) {
  Shape shape = tensor.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (tensor.strides()[axis] == 0 && tensor.size() > 0) shape[axis] = 1;
  }
  return restride(tensor, 0, std::move(shape), tensor.strides());
}

void check_reachable(const Checker& check, const char* name, const TensorView& tensor) {
  if (tensor.device() != Device::cpu()) check.device(name, tensor);
}

void check_writable(const Checker& check, const char* name, const TensorView& tensor) {
  if (tensor.read_only()) check.fail(name, " must be writable, got a read-only array");
  if (may_overlap_itself(tensor)) {
    check.fail(name, " must not have elements that share memory, got shape ", tensor.shape(),
               " with strides ", tensor.strides());
  }
}

}  // namespace nearfield
