#include "ops/indexing/selection.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "algorithms/indexing/number.h"
#include "core/backend.h"
#include "nearfield/copy.h"
#include "ops/indexing/operands.h"

namespace nearfield {
namespace {

[[noreturn]] void fail_range(const Checker& check, int64_t entry, int axis, int64_t length) {
  check.fail<IndexError>("index ", entry, " is out of bounds for axis ", axis, " with size ",
                         length);
}

/// How many axes of the indexed tensor the item stands for. None are counted for an ellipsis.
int axes_taken(const IndexItem& item) {
  if (const auto* array = std::get_if<TensorView>(&item)) {
    return array->dtype() == boolean ? array->ndim() : 1;
  }
  return std::holds_alternative<int64_t>(item) || std::holds_alternative<Slice>(item) ? 1 : 0;
}

/// Walks along the axes of `x`, an item at a time.
class Selector {
 public:
  Selector(const Checker& check, const TensorView& x, const Index& index) : check_(&check), x_(&x) {
    int taken = 0;
    for (const IndexItem& item : index) taken += axes_taken(item);
    if (taken > x.ndim()) {
      check.fail<IndexError>("too many indices: x has ", x.ndim(), " dimensions, but ", taken,
                             " were indexed");
    }
    spare_axes_ = x.ndim() - taken;
    for (const IndexItem& item : index) {
      std::visit([this](const auto& known) { add(known); }, item);
    }
    while (axis_ < x.ndim()) add_axis(length(), stride(), 1);
  }

  Selection finish() && {
    // Without arrays, the whole result is one row.
    const bool in_place = !separated_ && !index_shape_.empty();
    const auto begin = in_place ? index_place_.value_or(0) : 0;
    shape_.insert(shape_.begin() + begin, index_shape_.begin(), index_shape_.end());
    strides_.insert(strides_.begin() + begin, index_shape_.size(), 0);
    if (shape_.size() > kMaxIndexedDims) {
      check_->fail<IndexError>("the result may have at most ", kMaxIndexedDims, " dimensions, got ",
                               shape_.size());
    }
    const bool has_positions = std::ranges::count(index_shape_, 0) == 0;
    for (const IndexColumn& column : selection_.columns) {
      if (column.length > 0 || !has_positions) continue;
      check_->fail<IndexError>("index must be empty for axis ", column.axis,
                               " with size 0, got shape ", index_shape_);
    }
    // As in NumPy, the entries of an array go unchecked if they are broadcast away.
    std::erase_if(selection_.columns, [&](const IndexColumn& column) {
      return !has_positions && column.entries.ndim() > 0;
    });
    selection_.base = restride(*x_, offset_, std::move(shape_), std::move(strides_));
    selection_.index_begin = begin;
    selection_.index_end = begin + static_cast<int>(index_shape_.size());
    return std::move(selection_);
  }

 private:
  [[nodiscard]] int64_t length() const { return x_->shape(axis_); }

  /// Zero where it is never used, since it may then be anything.
  [[nodiscard]] int64_t stride() const { return length() > 1 ? x_->strides()[axis_] : 0; }

  void add_axis(int64_t length, int64_t stride, int axes_taken) {
    shape_.push_back(length);
    strides_.push_back(stride);
    axis_ += axes_taken;
    after_gap_ = index_place_.has_value();
  }

  /// Beside arrays, integers count as arrays when it comes to placing the index's axes.
  void note_pick() {
    if (!index_place_) index_place_ = static_cast<int>(shape_.size());
    separated_ |= after_gap_;
  }

  void add(int64_t entry) {
    note_pick();
    if (entry < -length() || entry >= length()) fail_range(*check_, entry, axis_, length());
    offset_ += (entry < 0 ? entry + length() : entry) * stride();
    ++axis_;
  }

  void add(const Slice& slice) {
    if (slice.step == 0) check_->fail("the step of a slice in index must not be zero");
    const bool up = slice.step > 0;
    const int64_t low = up ? 0 : -1;
    const int64_t high = length() + low;
    const auto bound = [&](std::optional<int64_t> given, int64_t otherwise) {
      return given ? std::clamp(*given < 0 ? *given + length() : *given, low, high) : otherwise;
    };
    const int64_t start = bound(slice.start, up ? low : high);
    const int64_t span = bound(slice.stop, up ? high : low) - start;
    const bool empty = up ? span <= 0 : span >= 0;
    const int64_t count = empty ? 0 : ((span - (up ? 1 : -1)) / slice.step) + 1;
    if (!empty) offset_ += start * stride();
    add_axis(count, count > 1 ? stride() * slice.step : stride(), 1);
  }

  void add(NewAxis /*item*/) { add_axis(1, 0, 0); }

  void add(Ellipsis /*item*/) {
    if (std::exchange(has_ellipsis_, true)) {
      check_->fail<IndexError>("index may hold only one ellipsis");
    }
    for (int kept = 0; kept < spare_axes_; ++kept) add_axis(length(), stride(), 1);
    after_gap_ = index_place_.has_value();  // even if it stands for no axis
  }

  void add(const TensorView& array) {
    using Kind = DType::Kind;
    const Kind kind = array.dtype().kind;
    if (kind != Kind::boolean && kind != Kind::signed_int && kind != Kind::unsigned_int) {
      check_->fail<IndexError>("arrays in index must be of integer or boolean type, got ",
                               array.dtype());
    }
    check_reachable(*check_, "index", array);
    note_pick();
    if (kind == Kind::boolean) {
      add_mask(array);
      return;
    }
    broadcast(array.shape());
    add_column(without_repeats(array), nullptr, length(), stride());
    selection_.distinct = false;
    ++axis_;
  }

  void add_mask(const TensorView& mask) {
    for (int axis = 0; axis < mask.ndim(); ++axis) {
      // NumPy lets an empty axis pass.
      if (mask.shape(axis) == 0 || mask.shape(axis) == x_->shape(axis_ + axis)) continue;
      check_->fail<IndexError>("a mask in index must match x along axis ", axis_ + axis,
                               " with size ", x_->shape(axis_ + axis), ", got size ",
                               mask.shape(axis));
    }
    const int end = axis_ + mask.ndim();
    const bool flat = mask.ndim() > 1 && mask.size() > 0 && mask.is_contiguous() && merge(end);
    const Context ctx = mask.device() == x_->device() ? check_->context() : Context::cpu();
    const Tensor found =
        ops_for(ctx).nonzero(ctx, flat ? restride(mask, 0, {mask.size()}, {}) : mask, nullptr);
    const int64_t count = found.shape(1);
    broadcast({count});
    if (flat) axis_ = end - 1;
    for (int64_t row = 0; axis_ < end; ++row, ++axis_) {
      add_column(restride(found, row * count, {count}, {}), found.owner(),
                 flat ? mask.size() : length(), flat ? x_->strides()[axis_] : stride());
    }
  }

  /// Whether the axes up to `end` step through memory like a single one.
  [[nodiscard]] bool merge(int end) const {
    for (int axis = axis_ + 1; axis < end; ++axis) {
      if (x_->strides()[axis - 1] != x_->strides()[axis] * x_->shape(axis)) return false;
    }
    return true;
  }

  void add_column(const TensorView& entries, const std::shared_ptr<void>& owner, int64_t length,
                  int64_t stride) {
    const bool usable = entries.device() == x_->device() && entries.is_contiguous();
    selection_.columns.push_back(
        {.entries = usable ? Tensor(entries, owner) : copy(check_->context(), entries),
         .axis = axis_,
         .length = length,
         .stride = stride});
  }

  void broadcast(const Shape& shape) {
    Shape common = index_shape_;
    if (common.size() < shape.size())
      common.insert(common.begin(), shape.size() - common.size(), 1);
    auto place = common.rbegin();
    for (auto length = shape.rbegin(); length != shape.rend(); ++length, ++place) {
      if (*place == 1) *place = *length;
      if (*length == 1 || *length == *place) continue;
      check_->fail<IndexError>("arrays in index must broadcast together, got shapes ", index_shape_,
                               " and ", shape);
    }
    index_shape_ = std::move(common);
  }

  const Checker* check_;
  const TensorView* x_;
  int axis_ = 0;        // the next of `x`
  int spare_axes_ = 0;  // what an ellipsis stands for
  bool has_ellipsis_ = false;

  int64_t offset_ = 0;
  Shape shape_;  // of the result, without the index's axes
  Strides strides_;

  Shape index_shape_;
  std::optional<int> index_place_;
  bool after_gap_ = false;
  bool separated_ = false;
  Selection selection_;
};

}  // namespace

void check_indexable(const Checker& check, const TensorView& x) {
  check.device("x", x);
  if (x.ndim() > kMaxIndexedDims) {
    check.fail("x may have at most ", kMaxIndexedDims, " dimensions, got ", x.ndim());
  }
}

Selection select(const Checker& check, const TensorView& x, const Index& index) {
  check_indexable(check, x);
  return Selector(check, x, index).finish();
}

void check_entries(const Checker& check, const Selection& selection) {
  if (selection.distinct) return;
  const Context& ctx = check.context();
  for (const IndexColumn& column : selection.columns) {
    const int64_t at = ops_for(ctx).find_bad_entry(ctx, column);
    if (at == column.entries.size()) continue;
    const Tensor entry = copy_to_cpu(ctx, restride(column.entries, at, {}, {}));
    const auto [kind, itemsize] = entry.dtype();
    fail_range(check, load_integer(entry.data<std::byte>(), itemsize, kind == int64.kind),
               column.axis, column.length);
  }
}

}  // namespace nearfield
