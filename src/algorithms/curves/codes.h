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
  uint32_t num_rows;
  int bits;
  bool is_hilbert, has_batch;
  uint64_t batch_size;

  // On a GPU, integer arithmetic bounds the time, so all that can is done in 32 bits.
  NF_INLINE void operator()(int64_t block) const {
    const uint32_t first = static_cast<uint32_t>(block) * kCount;
    CurveCells<kAxes, kCount> cells;
    std::array<Code, kCount> code{};
    // With these choices outside the loop, all its loads are on their way at once.
    if (coordinates.wide) {
      has_batch ? read<int64_t, 1>(first, cells, code) : read<int64_t, 0>(first, cells, code);
    } else {
      has_batch ? read<int32_t, 1>(first, cells, code) : read<int32_t, 0>(first, cells, code);
    }
    if (is_hilbert) {
      if constexpr (kCount == kAxes) {
        cells.to_hilbert_packed(bits);
      } else {
        cells.to_hilbert(bits);
      }
    }
    for (int i = 0; i < kCount; ++i) code[i] |= cells.template interleaved<Code>(i);
    codes.wide ? write<int64_t>(first, code) : write<int32_t>(first, code);
    if (rows == nullptr) return;
    for (uint32_t row = first; row < smaller(first + kCount, num_rows); ++row)
      rows[row] = static_cast<int32_t>(row);
  }

 private:
  /// Starts each code with its batch index, of which a row has `kBatch`.
  template <class Index, int kBatch>
  NF_INLINE void read(uint32_t first, CurveCells<kAxes, kCount>& cells,
                      std::array<Code, kCount>& code) const {
    using Word = std::make_unsigned_t<Index>;
    const auto last_batch = static_cast<Word>(smaller<uint64_t>(batch_size - 1, kLargest<Index>));
    for (int i = 0; i < kCount; ++i) {
      const Word* row = static_cast<const Word*>(coordinates.data) +
                        (uint64_t{smaller(first + i, num_rows - 1)} * (kBatch + kAxes));
      const Word batch = kBatch == 1 ? row[0] : 0;
      Word all = 0;
      for (int axis = 0; axis < kAxes; ++axis) {
        cells.axes[axis][i] = static_cast<uint32_t>(row[kBatch + axis]);
        all |= row[kBatch + axis];
      }
      const bool is_inside = (all >> bits) == 0 && (kBatch == 0 || row[0] <= last_batch);
      code[i] = is_inside ? static_cast<Code>(batch) << (kAxes * bits) : ~Code{0};
    }
  }

  template <class Index>
  NF_INLINE void write(uint32_t first, const std::array<Code, kCount>& code) const {
    Index* own = static_cast<Index*>(codes.data) + first;
    for (int i = 0; i < kCount; ++i) {
      if (first + i < num_rows)
        own[i] = static_cast<Index>(static_cast<std::make_signed_t<Code>>(code[i]));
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
      .num_rows = static_cast<uint32_t>(args.coordinates.shape(0)),
      .bits = static_cast<int>(options.bits),
      .is_hilbert = options.curve == Curve::hilbert,
      .has_batch = options.batch_size.has_value(),
      .batch_size = static_cast<uint64_t>(options.batch_size.value_or(1))};
  exec.for_each("encode_cells", ceil_div(args.coordinates.shape(0), kCount), encoder, 15 * kCount);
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
