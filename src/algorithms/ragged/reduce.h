#pragma once

// The reducers for values: sums, means, maxima and the most frequent label.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "algorithms/neighbor_lists.h"
#include "algorithms/ragged/rows.h"
#include "algorithms/scratch.h"
#include "algorithms/sums.h"
#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield {

/// What the sums and means of reals and of integers share.
template <class T, class Sum>
struct RowTotal {
  using State = Sum;

  RaggedRows rows;
  const T* values;
  int64_t channels;
  Reduction reduction;
  T* out;

  [[nodiscard]] NF_INLINE T at(int64_t slot, int64_t channel) const {
    return values[(rows.item(slot) * channels) + channel];
  }

  template <class Later>
  NF_INLINE static void merge(Sum& sum, const Later& later) {
    sum.add(later);
  }
};

template <class T>
struct RealTotal : RowTotal<T, CompensatedSum<T>> {
  [[nodiscard]] NF_INLINE T base(int64_t row, int64_t channel) const {
    return this->reduction == Reduction::centroid ? this->at(this->rows.splits[row], channel) : 0;
  }

  [[nodiscard]] NF_INLINE T of(int64_t row, int64_t slot, int64_t channel) const {
    return this->at(slot, channel) - base(row, channel);
  }

  /// Inlined, GCC would merge the loops of two slots, and then use no vectors.
  __attribute__((noinline)) static void add_terms(const T* terms, const T* bases, int count,
                                                  T* __restrict sums, T* __restrict errors) {
    for (int i = 0; i < count; ++i) {
      CompensatedSum<T> sum{sums[i], errors[i]};
      sum.add(terms[i] - bases[i]);
      sums[i] = sum.sum;
      errors[i] = sum.error;
    }
  }

  /// With an array for each field, which lets a compiler take a vector of channels at a time.
  template <size_t kWidth>
  void add_strip(std::array<CompensatedSum<T>, kWidth>& states, int64_t row, Range slots,
                 int64_t first, int count) const {
    std::array<T, kWidth> sums;
    std::array<T, kWidth> errors;
    std::array<T, kWidth> bases;
    for (int i = 0; i < count; ++i) {
      sums[i] = states[i].sum;
      errors[i] = states[i].error;
      bases[i] = base(row, first + i);
    }
    for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
      add_terms(this->values + (this->rows.item(slot) * this->channels) + first, bases.data(),
                count, sums.data(), errors.data());
    }
    for (int i = 0; i < count; ++i) states[i] = {sums[i], errors[i]};
  }

  NF_INLINE void write(int64_t row, int64_t channel, const CompensatedSum<T>& sum) const {
    T result = sum.value();
    if (const Range slots = this->rows.slots(row);
        this->reduction != Reduction::sum && slots.size() > 0) {
      result = is_finite(result) ? (result / static_cast<T>(slots.size())) + base(row, channel)
                                 : mean_of_large(slots, channel);
    }
    this->out[(row * this->channels) + channel] = result;
  }

  /// The mean may be finite although the sum is not.
  [[nodiscard]] NF_HD T mean_of_large(Range slots, int64_t channel) const {
    CompensatedSum<T> mean;
    for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
      mean.add(CompensatedSum<T>{this->at(slot, channel) / static_cast<T>(slots.size())});
    }
    return mean.value();
  }
};

template <class T, class Exec>
struct WholeTotal : RowTotal<T, WideSum> {
  int64_t* first_unfit;  ///< The first row whose sum does not fit. Null if sums may wrap around.

  [[nodiscard]] NF_INLINE int64_t of(int64_t /*row*/, int64_t slot, int64_t channel) const {
    return this->at(slot, channel);
  }

  NF_INLINE void write(int64_t row, int64_t channel, const WideSum& sum) const {
    if (first_unfit != nullptr && !sum.fits<T>()) Exec::atomic_min(first_unfit, row);
    this->out[(row * this->channels) + channel] =
        this->reduction == Reduction::sum
            ? static_cast<T>(sum.low)
            : static_cast<T>(sum.mean(larger<int64_t>(this->rows.slots(row).size(), 1)));
  }
};

template <class T, class Exec>
void total_of_integers(Exec& exec, const RowTotal<T, WideSum>& total, const char* checked_by) {
  const int64_t num_rows = total.rows.num_rows;
  const auto finding = checked_by != nullptr ? exec.template scratch<int64_t>(1) : nullptr;
  int64_t* first_unfit = finding.get();
  if (finding) exec.for_each("presume_good", 1, [=] NF_HD(int64_t) { *first_unfit = num_rows; });
  reduce_each_row(exec, total.rows, total.channels, WholeTotal<T, Exec>{total, first_unfit});
  if (const int64_t row = finding ? exec.read(first_unfit) : num_rows; row < num_rows) {
    throw ValueError(text(checked_by, ": the sums of values must fit ", dtype_of<T>(),
                          ", got one beyond in row ", row));
  }
}

template <class T>
struct RowMaximum : FirstHighest<T> {
  using State = FirstHighest<T>::State;

  RaggedRows rows;
  const T* values;
  int64_t channels;
  T* out;
  int64_t* sources;

  [[nodiscard]] NF_INLINE State of(int64_t /*row*/, int64_t slot, int64_t channel) const {
    return {values[(rows.item(slot) * channels) + channel], slot};
  }

  NF_INLINE void write(int64_t row, int64_t channel, const State& best) const {
    out[(row * channels) + channel] = best.score;
    sources[(row * channels) + channel] = rows.item_or_none(best.slot);
  }
};

template <class Exec>
void reduce_rows(const Context& ctx, const RaggedArgs& args, const TensorView& values,
                 Reduction reduction, const TensorView& out, const std::optional<Tensor>& sources) {
  Exec exec(ctx);
  const RaggedRows rows = RaggedRows::of(args);
  const int64_t channels = out.shape(1);
  const auto run = [&]<class T>(T) {
    const T* from = values.data<T>();
    if (reduction == Reduction::max) {
      auto* items = data_or_null<int64_t>(sources);
      reduce_each_row(exec, rows, channels,
                      RowMaximum<T>{{}, rows, from, channels, out.data<T>(), items});
    } else if constexpr (std::is_integral_v<T>) {
      total_of_integers<T>(exec, {rows, from, channels, reduction, out.data<T>()}, args.checked_by);
    } else {
      reduce_each_row(exec, rows, channels,
                      RealTotal<T>{{rows, from, channels, reduction, out.data<T>()}});
    }
  };
  if (out.dtype().kind == DType::Kind::floating) {
    out.dtype() == float32 ? run(float{}) : run(double{});
  } else {
    out.dtype() == int32 ? run(int32_t{}) : run(int64_t{});
  }
}

/// Scores the first slot of each run of equal keys with its length.
struct LongestRun : FirstHighest<int64_t> {
  /// Makes the labels sort as unsigned numbers.
  static constexpr uint32_t kSign = 1U << 31;

  RaggedRows rows;
  const uint64_t* keys;  ///< Row and label, sorted.
  int32_t* out;

  [[nodiscard]] NF_INLINE State of(int64_t row, int64_t slot, int64_t /*channel*/) const {
    if (slot > 0 && keys[slot - 1] == keys[slot]) return {};
    const int64_t end = first_where(slot + 1, rows.slots(row).end,
                                    [&](int64_t at) { return keys[at] != keys[slot]; });
    return {end - slot, slot};
  }

  NF_INLINE void write(int64_t row, int64_t /*channel*/, const State& best) const {
    out[row] =
        best.slot < 0 ? 0 : static_cast<int32_t>(static_cast<uint32_t>(keys[best.slot]) ^ kSign);
  }
};

template <class Exec>
void most_frequent(const Context& ctx, const RaggedArgs& args, const TensorView& labels,
                   const TensorView& out) {
  Exec exec(ctx);
  const RaggedRows rows = RaggedRows::of(args);
  auto keys = exec.template scratch<uint64_t>(rows.num_slots);
  auto unused = exec.template scratch<int32_t>(rows.num_slots);
  uint64_t* key = keys.get();
  int32_t* payload = unused.get();
  const int32_t* label = labels.data<int32_t>();
  for_each_slot(exec, "label_keys", args.splits, rows.num_slots,
                [=] NF_HD(int64_t slot, int64_t row) {
                  const int32_t given = row < rows.num_rows ? label[rows.item(slot)] : 0;
                  const uint32_t low = static_cast<uint32_t>(given) ^ LongestRun::kSign;
                  key[slot] = (static_cast<uint64_t>(row) << 32) | low;
                  payload[slot] = 0;
                });
  exec.sort_by_key(keys, unused, rows.num_slots, 32 + std::bit_width<uint64_t>(rows.num_rows));
  reduce_each_row(exec, rows, 1, LongestRun{{}, rows, keys.get(), out.data<int32_t>()});
}

}  // namespace nearfield
