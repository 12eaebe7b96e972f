#include "ops/outputs.h"

#include <cstdint>

namespace nearfield {
namespace {

/// The addresses [begin, end) within which a tensor's elements lie.
struct Extent {
  explicit Extent(const TensorView& tensor)
      : begin(reinterpret_cast<uintptr_t>(tensor.data())), end(begin + tensor.dtype().itemsize) {
    for (int axis = 0; axis < tensor.ndim(); ++axis) {
      const int64_t reach = (tensor.shape(axis) - 1) * tensor.strides()[axis];
      (reach < 0 ? begin : end) += reach * tensor.dtype().itemsize;
    }
  }

  uintptr_t begin;
  uintptr_t end;
};

}  // namespace

bool may_overlap(const TensorView& a, const TensorView& b) {
  if (a.size() == 0 || b.size() == 0 || a.device() != b.device()) return false;
  const Extent first(a);
  const Extent second(b);
  return first.begin < second.end && second.begin < first.end;
}

void OutputChecks::require_on_any_device(const char* name, const TensorView& out,
                                         const Shape& shape, DType dtype) {
  if (out.shape() != shape) check_->fail(name, " must have shape ", shape, ", got ", out.shape());
  if (out.dtype() != dtype) {
    check_->fail<TypeError>(name, " must have dtype ", dtype, ", got ", out.dtype());
  }
  if (out.read_only()) check_->fail(name, " must be writable, got a read-only tensor");
  if (!out.is_contiguous()) check_->fail(name, " must be row-major, got strides ", out.strides());
  for (const auto& [other_name, other] : taken_) {
    if (other != nullptr && may_overlap(out, *other)) {
      check_->fail(name, " must not share memory with ", other_name);
    }
  }
  taken_.push_back({.name = name, .tensor = &out});
}

}  // namespace nearfield
