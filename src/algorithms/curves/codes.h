#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "algorithms/curves/cells.h"
#include "algorithms/index_array.h"
#include "algorithms/scratch.h"
#include "core/kernels/curves.h"

namespace nearfield {

/// Writes the codes of `kCount` rows. Those outside get all bits, and so sort last.
template <class Code, int kAxes, int kCount>
struct CurveEncoder {
  IndexArray coordinates, codes;
  int32_t* rows;  ///< Gets each row's number, unless it is null.
  int64_t num_rows;
  int bits;
  bool is_hilbert, has_batch;
  uint64_t batch_size;

  NF_INLINE void operator()(int64_t block) const {
    const int64_t first = block * kCount;
    CurveCells<kAxes, kCount> cells;
    std::array<Code, kCount> code{};
    // With the choice of type outside the loop, all its loads are on their way at once.
    coordinates.wide ? read<int64_t>(first, cells, code) : read<int32_t>(first, cells, code);
    if (is_hilbert) {
      if constexpr (kCount == kAxes) {
        cells.turn_packed(bits);
      } else {
        cells.turn(bits);
      }
      for (int i = 0; i < kCount; ++i) code[i] |= cells.template hilbert<Code>(i);
    } else {
      for (int i = 0; i < kCount; ++i) code[i] |= cells.template morton<Code>(i);
    }
    for (int i = 0; i < kCount; ++i) {
      if (first + i >= num_rows) return;
      codes.set(first + i, static_cast<std::make_signed_t<Code>>(code[i]));
      if (rows != nullptr) rows[first + i] = static_cast<int32_t>(first + i);
    }
  }

 private:
  /// Starts each code with its batch index.
  template <class Index>
  NF_INLINE void read(int64_t first, CurveCells<kAxes, kCount>& cells,
                      std::array<Code, kCount>& code) const {
    const int columns = kAxes + (has_batch ? 1 : 0);
    for (int i = 0; i < kCount; ++i) {
      const Index* row = static_cast<const Index*>(coordinates.data) +
                         (smaller(first + i, num_rows - 1) * columns);
      const uint64_t batch = has_batch ? row[0] : 0;
      uint64_t all = 0;
      for (int axis = 0; axis < kAxes; ++axis) {
        const uint64_t cell = row[columns - kAxes + axis];
        cells.axes[axis][i] = static_cast<uint32_t>(cell);
        all |= cell;
      }
      const bool is_inside = (all >> bits) == 0 && batch < batch_size;
      code[i] = is_inside ? static_cast<Code>(batch) << (kAxes * bits) : ~Code{0};
    }
  }
};

template <class Code, int kAxes, class Exec>
// NOLINTNEXTLINE(readability-non-const-parameter): the encoder writes the rows
void encode_cells_in(Exec& exec, const CurveArgs& args, IndexArray codes, int32_t* rows) {
  // A GPU's thread takes as many cells as fit into one word.
  constexpr int kInWord = sizeof(Code) == 4 ? kAxes : 1;
  constexpr int kCount = Exec::kSerialItems > 64 ? 32 : kInWord;
  const CurveOptions& options = args.options;
  const CurveEncoder<Code, kAxes, kCount> encoder{
      .coordinates = IndexArray::of(args.coordinates),
      .codes = codes,
      .rows = rows,
      .num_rows = args.coordinates.shape(0),
      .bits = static_cast<int>(options.bits),
      .is_hilbert = options.curve == Curve::hilbert,
      .has_batch = options.batch_size.has_value(),
      .batch_size = static_cast<uint64_t>(options.batch_size.value_or(1))};
  exec.for_each("encode_cells", ceil_div(encoder.num_rows, kCount), encoder, 15 * kCount);
}

template <class Code, class Exec>
void encode_cells(Exec& exec, const CurveArgs& args, IndexArray codes, int32_t* rows) {
  args.num_axes == 2 ? encode_cells_in<Code, 2>(exec, args, codes, rows)
                     : encode_cells_in<Code, 3>(exec, args, codes, rows);
}

template <class Exec>
void portable_curve_codes(const Context& ctx, const CurveArgs& args, const TensorView& out) {
  Exec exec(ctx);
  args.code_bits < 32 ? encode_cells<uint32_t>(exec, args, IndexArray::of(out), nullptr)
                      : encode_cells<uint64_t>(exec, args, IndexArray::of(out), nullptr);
}

template <class Code, class Exec>
void order_cells(Exec& exec, const CurveArgs& args, const TensorView& out) {
  const int64_t count = out.size();
  exec.reserve(2 * count * static_cast<int64_t>(sizeof(Code) + sizeof(int32_t)));
  auto codes = exec.template scratch<Code>(count);
  auto rows = exec.template scratch<int32_t>(count);
  encode_cells<Code>(exec, args, {.data = codes.get(), .wide = sizeof(Code) == 8}, rows.get());
  exec.sort_by_key(codes, rows, count, args.code_bits + 1);
  const int32_t* sorted = rows.get();
  const IndexArray order = IndexArray::of(out);
  exec.for_each("curve_order", count, [=] NF_HD(int64_t i) { order.set(i, sorted[i]); });
}

template <class Exec>
void portable_curve_order(const Context& ctx, const CurveArgs& args, const TensorView& out) {
  Exec exec(ctx);
  args.code_bits < 32 ? order_cells<uint32_t>(exec, args, out)
                      : order_cells<uint64_t>(exec, args, out);
}

}  // namespace nearfield
