#pragma once

// index_set with `accumulate`: each target takes its values one by one, as in numpy.add.at.

#include <cstddef>
#include <cstdint>

#include "algorithms/indexing/number.h"
#include "algorithms/indexing/sorted_positions.h"
#include "algorithms/indexing/transfer.h"
#include "algorithms/portable.h"
#include "nearfield/context.h"

namespace nearfield {

/// For targets and values of one type that the device adds itself.
template <class T>
struct PlainSum {
  static constexpr int64_t target_bytes() { return sizeof(T); }
  static constexpr int64_t value_bytes() { return sizeof(T); }

  [[nodiscard]] NF_INLINE T load(const std::byte* from) const { return load_as<T>(from); }
  [[nodiscard]] NF_INLINE T add(T sum, const std::byte* value) const {
    return add_in_order(sum, load(value));
  }
  NF_INLINE void store(std::byte* to, T sum) const { store_as(to, sum); }
};

/// Neighbouring elements that share the work of finding their run.
struct alignas(16) Floats4 {
  float a, b, c, d;

  NF_INLINE friend Floats4 operator+(Floats4 x, Floats4 y) {
    return {.a = add_in_order(x.a, y.a),
            .b = add_in_order(x.b, y.b),
            .c = add_in_order(x.c, y.c),
            .d = add_in_order(x.d, y.d)};
  }
};

/// For all others. NumPy adds in the common type, and casts back after every step.
template <class Real>
struct MixedSum {
  DType target, values, common;

  [[nodiscard]] int64_t target_bytes() const { return target.itemsize; }
  [[nodiscard]] int64_t value_bytes() const { return values.itemsize; }

  [[nodiscard]] NF_INLINE Number<Real> load(const std::byte* from) const {
    return Number<Real>::load(from, target);
  }

  [[nodiscard]] NF_INLINE Number<Real> add(Number<Real> sum, const std::byte* value) const {
    const auto term = Number<Real>::load(value, values).cast(values, common);
    return (sum.cast(target, common) + term).cast(common, common).cast(common, target);
  }

  NF_INLINE void store(std::byte* to, Number<Real> sum) const { sum.store(to, target); }
};

template <class Work>
void with_sum(DType target, DType values, DType common, Work work) {
  if (target == values && target == float32) {
    work(PlainSum<float>{});
  } else if (target == values && target == float64) {
    work(PlainSum<double>{});
  } else if (target == values && (target == int64 || target == uint64)) {
    work(PlainSum<uint64_t>{});
  } else if (needs_double(common)) {
    work(MixedSum<double>{.target = target, .values = values, .common = common});
  } else {
    work(MixedSum<float>{.target = target, .values = values, .common = common});
  }
}

/// A Transfer by elements, whose size may differ between the two sides.
struct Addition {
  Transfer transfer;
  int64_t target_bytes;
  int64_t value_bytes;
  Divisor width;

  Addition(const Selection& selection, const TensorView& values)
      : transfer(selection, values),
        target_bytes(selection.base.dtype().itemsize),
        value_bytes(values.dtype().itemsize),
        width(transfer.row_bytes / target_bytes) {}

  /// Takes `count` elements as one.
  void join(int64_t count) {
    target_bytes *= count;
    value_bytes *= count;
    width = Divisor(width.value() / count);
  }

  [[nodiscard]] NF_INLINE std::byte* target(int64_t row_offset, int64_t element) const {
    return transfer.picked(row_offset, element * target_bytes);
  }

  [[nodiscard]] NF_INLINE const std::byte* value(int64_t row, int64_t element) const {
    return transfer.paired(((row * width.value()) + element) * value_bytes);
  }
};

template <class Exec, class Sum>
void add_runs(Exec& exec, const Addition& addition, const SortedPositions& sorted, Sum sum) {
  const int64_t positions = addition.transfer.rows.positions.value();
  const int64_t outers = addition.transfer.rows.count / positions;
  exec.for_each(
      "add_runs", outers * sorted.count.value() * addition.width.value(),
      [=] NF_HD(int64_t item) {
        const int64_t element = addition.width.split(item);
        int64_t slot = sorted.count.split(item);
        if (sorted.repeats(slot)) return;
        const int64_t first_row = item * positions;
        const RowTarget found = addition.transfer.rows.locate(first_row + sorted.position(slot));
        if (found.byte_offset == kNoRow) return;
        std::byte* target = addition.target(found.byte_offset, element);
        auto total = sum.load(target);
        for (bool more = true; more; more = sorted.repeats(++slot)) {
          total = sum.add(total, addition.value(first_row + sorted.position(slot), element));
        }
        sum.store(target, total);
      },
      10);
}

template <class Exec>
void portable_add_rows(const Context& ctx, const Selection& selection, const TensorView& values,
                       DType common) {
  Exec exec(ctx);
  Addition addition(selection, values);
  const DType dtype = selection.base.dtype();
  const bool by_fours = dtype == float32 && values.dtype() == float32 &&
                        addition.transfer.unit_bytes == sizeof(Floats4);
  if (by_fours) addition.join(4);
  for_sorted_positions(exec, addition.transfer.rows, [&](const SortedPositions& sorted) {
    const auto add = [&](auto sum) { add_runs(exec, addition, sorted, sum); };
    by_fours ? add(PlainSum<Floats4>{}) : with_sum(dtype, values.dtype(), common, add);
  });
}

}  // namespace nearfield
