#pragma once

// Reduces each row of a ragged array, in one order on every device. An aligned block of slots that
// lies within one row is reduced by itself first, so that one long row is shared by many threads.
//
// A reducer has a `State`, whose default stands for no slots, and:
//   of(row, slot, channel)        what one slot adds
//   merge(state, later)           takes that in, or the state of later slots
//   write(row, channel, state)
// For the CPU it may also have add_strip(states, row, slots, first, count), which merges some slots
// into the states of `count` channels at once.

#include <array>
#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/strided_layout.h"
#include "core/voxel_args.h"

namespace nearfield {

struct RaggedRows {
  const int64_t* splits;
  int64_t num_rows;
  int64_t num_slots;
  IndexArray indices;

  static RaggedRows of(const RaggedArgs& args) {
    return {.splits = args.splits.data<int64_t>(),
            .num_rows = args.splits.size() - 1,
            .num_slots = args.num_slots,
            .indices = args.indices ? IndexArray::of(*args.indices) : IndexArray{}};
  }

  [[nodiscard]] NF_INLINE Range slots(int64_t row) const {
    return split_range(splits, row, num_slots);
  }

  [[nodiscard]] NF_INLINE int64_t item(int64_t slot) const {
    return indices.data != nullptr ? indices.get(slot) : slot;
  }

  /// The slot -1 stands for none, in an empty row.
  [[nodiscard]] NF_INLINE int64_t item_or_none(int64_t slot) const {
    return slot < 0 ? -1 : item(slot);
  }
};

/// The states of up to `kWidth` channels that follow each other.
template <class Reducer, int kWidth>
struct StripStates {
  union {  // so that only those in use are cleared
    std::array<typename Reducer::State, kWidth> states;
  };
  int64_t first;
  int count;

  NF_INLINE StripStates(int64_t strip, int64_t num_channels)
      : first(strip * kWidth),
        count(kWidth == 1 ? 1 : static_cast<int>(smaller<int64_t>(num_channels - first, kWidth))) {
    for (int i = 0; i < count; ++i) states[i] = {};
  }

  NF_INLINE void add(const Reducer& reducer, int64_t row, Range slots) {
    if constexpr (kWidth > 1 && requires { reducer.add_strip(states, row, slots, first, count); }) {
      if (count >= 4) return reducer.add_strip(states, row, slots, first, count);
    }
    for (int i = 0; i < count; ++i) {
      auto state = states[i];
      for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
        Reducer::merge(state, reducer.of(row, slot, first + i));
      }
      states[i] = state;
    }
  }
};

template <class Reducer, class Exec>
void reduce_each_row(Exec& exec, const RaggedRows& rows, int64_t num_channels,
                     const Reducer& reducer) {
  using State = Reducer::State;
  constexpr int64_t kBlock = 256;
  constexpr int kWidth = Exec::kIsCpu ? 256 : 1;
  using Strip = StripStates<Reducer, kWidth>;
  const Divisor strips(ceil_div(num_channels, kWidth));
  const auto width = clamped<int64_t>(num_channels, 1, kWidth);
  const int64_t num_blocks = rows.num_slots / kBlock;
  const auto memory = exec.template scratch<State>(num_blocks * num_channels);
  State* blocks = memory.get();
  exec.for_each(
      "reduce_blocks", num_blocks * strips.value(),
      [=] NF_HD(int64_t block) {
        Strip strip(strips.split(block), num_channels);
        const int64_t begin = block * kBlock;
        const int64_t row = split_of(rows.splits, rows.num_rows, begin);
        if (row < rows.num_rows && rows.slots(row).end >= begin + kBlock) {
          strip.add(reducer, row, {.begin = begin, .end = begin + kBlock});
        }
        for (int i = 0; i < strip.count; ++i) {
          blocks[(block * num_channels) + strip.first + i] = strip.states[i];
        }
      },
      200 * width);
  exec.for_each(
      "reduce_rows", rows.num_rows * strips.value(),
      [=] NF_HD(int64_t row) {
        Strip strip(strips.split(row), num_channels);
        const Range slots = rows.slots(row);
        for (int64_t slot = slots.begin; slot < slots.end;) {
          const int64_t end = smaller(((slot / kBlock) + 1) * kBlock, slots.end);
          if (end - slot == kBlock) {
            const State* block = blocks + (slot / kBlock * num_channels) + strip.first;
            for (int i = 0; i < strip.count; ++i) Reducer::merge(strip.states[i], block[i]);
          } else {
            strip.add(reducer, row, {.begin = slot, .end = end});
          }
          slot = end;
        }
        for (int i = 0; i < strip.count; ++i) reducer.write(row, strip.first + i, strip.states[i]);
      },
      width * (5 + smaller(kBlock, rows.num_slots / larger<int64_t>(rows.num_rows, 1))));
}

/// The base of reducers that look for the first slot with the highest score. NaN is the highest.
template <class Score>
struct FirstHighest {
  struct State {
    Score score = 0;
    int64_t slot = -1;
  };

  NF_INLINE static void merge(State& state, const State& later) {
    // NOLINTNEXTLINE(misc-redundant-expression): false for NaN
    const bool higher = state.score == state.score && !(later.score <= state.score);
    if (state.slot < 0 || (later.slot >= 0 && higher)) state = later;
  }
};

template <class Exec>
void number_padded_slots(const Context& ctx, const RaggedArgs& args, const TensorView& out) {
  const RaggedRows rows = RaggedRows::of(args);
  const Divisor width(out.shape(1));
  auto* numbers = out.data<int64_t>();
  Exec(ctx).for_each("number_padded_slots", out.size(), [=] NF_HD(int64_t place) {
    int64_t row = place;
    const int64_t column = width.split(row);
    const Range slots = rows.slots(row);
    numbers[place] = column < slots.size() ? slots.begin + column : -1;
  });
}

}  // namespace nearfield
