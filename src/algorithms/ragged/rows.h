#pragma once

// Reduces each row of a ragged array, in one order on every device. An aligned block of slots that
// lies within one row is reduced by itself first, so that one long row is shared by many threads.
//
// A reducer has a `State`, whose default stands for no slots, and:
//   of(row, slot, channel)        what one slot adds
//   merge(state, later)           takes that in, or the state of later slots
//   write(row, channel, state)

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

template <class Reducer, class Exec>
void reduce_each_row(Exec& exec, const RaggedRows& rows, int64_t num_channels,
                     const Reducer& reducer) {
  using State = Reducer::State;
  constexpr int64_t kBlock = 256;
  const Divisor channels(num_channels);
  const int64_t num_states = rows.num_slots / kBlock * num_channels;
  const auto memory = exec.template scratch<State>(num_states);
  State* blocks = memory.get();
  exec.for_each(
      "reduce_blocks", num_states,
      [=] NF_HD(int64_t item) {
        int64_t block = item;
        const int64_t channel = channels.split(block);
        const int64_t begin = block * kBlock;
        const int64_t row = split_of(rows.splits, rows.num_rows, begin);
        State state{};
        if (row < rows.num_rows && rows.slots(row).end >= begin + kBlock) {
          for (int64_t slot = begin; slot < begin + kBlock; ++slot) {
            Reducer::merge(state, reducer.of(row, slot, channel));
          }
        }
        blocks[item] = state;
      },
      200);
  exec.for_each(
      "reduce_rows", rows.num_rows * num_channels,
      [=] NF_HD(int64_t row) {
        const int64_t channel = channels.split(row);
        const Range slots = rows.slots(row);
        State state{};
        for (int64_t slot = slots.begin; slot < slots.end;) {
          if (slot % kBlock == 0 && slot + kBlock <= slots.end) {
            Reducer::merge(state, blocks[(slot / kBlock * channels.value()) + channel]);
            slot += kBlock;
          } else {
            Reducer::merge(state, reducer.of(row, slot++, channel));
          }
        }
        reducer.write(row, channel, state);
      },
      5 + smaller(kBlock, rows.num_slots / larger<int64_t>(rows.num_rows, 1)));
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
