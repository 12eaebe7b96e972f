#pragma once

// The reducers for values: sums, means, maxima and the most frequent label.

#include <bit>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "algorithms/neighbor_lists.h"
#include "algorithms/ragged/rows.h"
#include "algorithms/scratch.h"

namespace nearfield {

template <class T>
struct RowTotal {
  static constexpr bool kWhole = std::is_integral_v<T>;
  using State = std::conditional_t<kWhole, uint64_t, T>;  // which wraps around

  RaggedRows rows;
  const T* values;
  int64_t channels;
  Reduction reduction;
  T* out;

  [[nodiscard]] NF_INLINE State at(int64_t slot, int64_t channel) const {
    return static_cast<State>(values[(rows.item(slot) * channels) + channel]);
  }

  [[nodiscard]] NF_INLINE State base(int64_t row, int64_t channel) const {
    return reduction == Reduction::centroid ? at(rows.splits[row], channel) : 0;
  }

  [[nodiscard]] NF_INLINE State of(int64_t row, int64_t slot, int64_t channel) const {
    return at(slot, channel) - base(row, channel);
  }

  NF_INLINE static void merge(State& sum, State later) { sum = add_in_order(sum, later); }

  NF_INLINE void write(int64_t row, int64_t channel, State sum) const {
    using Signed = std::conditional_t<kWhole, int64_t, T>;
    auto result = static_cast<Signed>(sum);
    if (reduction != Reduction::sum) {
      result /= static_cast<Signed>(rows.slots(row).size());
      result += static_cast<Signed>(base(row, channel));
    }
    out[(row * channels) + channel] = static_cast<T>(result);
  }
};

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
    sources[(row * channels) + channel] = rows.item(best.slot);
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
    } else {
      reduce_each_row(exec, rows, channels,
                      RowTotal<T>{rows, from, channels, reduction, out.data<T>()});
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
    out[row] = static_cast<int32_t>(static_cast<uint32_t>(keys[best.slot]) ^ kSign);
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
  const uint32_t* label = labels.data<uint32_t>();
  for_each_slot(exec, "label_keys", args.splits, rows.num_slots,
                [=] NF_HD(int64_t slot, int64_t row) {
                  const uint32_t low = label[rows.item(slot)] ^ LongestRun::kSign;
                  key[slot] = (static_cast<uint64_t>(row) << 32) | low;
                  payload[slot] = 0;
                });
  exec.sort_by_key(keys, unused, rows.num_slots, 32 + std::bit_width<uint64_t>(rows.num_rows));
  reduce_each_row(exec, rows, 1, LongestRun{{}, rows, keys.get(), out.data<int32_t>()});
}

}  // namespace nearfield
