#pragma once

// One work item takes one strip of one segment, and reads its rows in order. So that a long segment
// is shared by many, each aligned block of slots that lies within one segment is reduced first, and
// then each aligned group of such blocks. Nothing waits, and nothing is added atomically.
//
// A job has a `reducer`, and:
//   read(at)                                   the strips of its inputs from an element on
//   state_of(row, inputs, lane)
// and either, to write a row for each segment,
//   finish(at, lanes, states, count)
// or, to write one for each row,
//   settle(state)                              once for each segment
//   write(at, lanes, inputs, states), clear(at, lanes)

#include <array>
#include <bit>
#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/scratch.h"
#include "algorithms/segments/strips.h"
#include "algorithms/strided_layout.h"
#include "core/segment_ops.h"

namespace nearfield::segment {

/// The states of a strip's lanes, part by part.
template <class State, int kWidth>
struct States {
  static constexpr int kParts = std::tuple_size_v<State>;

  std::array<std::array<typename State::value_type, kWidth>, kParts> parts;

  NF_INLINE State operator[](int lane) const {
    State state;
    NF_UNROLL_ON_DEVICES
    for (int part = 0; part < kParts; ++part) state[part] = parts[part][lane];
    return state;
  }

  NF_INLINE void set(int lane, State state) {
    NF_UNROLL_ON_DEVICES
    for (int part = 0; part < kParts; ++part) parts[part][lane] = state[part];
  }
};

enum class Phase : uint8_t { blocks, groups, segments, rows_of_blocks };

template <class Job, class Strip>
struct Sweep {
  using State = decltype(Job::reducer.empty());
  using Part = State::value_type;
  using Held = States<State, Strip::kWidth>;
  static constexpr bool kWritesRows = requires(Job job) { job.settle(State{}); };
  static constexpr int kGroupBits = 7;
  static constexpr int kAhead = 16;  ///< Slots, which is about what a core can have on the way.

  Job job;
  const int64_t* splits;
  const int32_t* rows;
  int64_t num_segments, num_rows, channels;
  Divisor strips;
  int block_bits;
  Part* stored;  ///< [blocks + groups, parts, channels]
  Phase phase;

  struct Lanes {
    int64_t first;
    int count;
  };

  NF_INLINE void operator()(int64_t item) const {
    const int64_t first = strips.split(item) * Strip::kWidth;
    const Lanes lanes{first, static_cast<int>(smaller<int64_t>(Strip::kWidth, channels - first))};
    const int bits = block_bits + (phase == Phase::groups ? kGroupBits : 0);
    Range slots{item << bits, (item + 1) << bits};
    const int64_t segment =
        phase == Phase::segments ? item : split_of(splits, num_segments, slots.begin);
    const Range own = segment < num_segments ? split_range(splits, segment, num_rows) : Range{};
    if (phase == Phase::segments) {
      slots = own;
    } else if (own.begin > slots.begin || own.end < slots.end) {
      if (phase == Phase::rows_of_blocks) clear_outside(slots, lanes);
      return;
    }
    const Range blocks = phase == Phase::blocks ? Range{} : within(slots, block_bits);
    // The slots before the blocks and after them.
    const int64_t head_end = blocks.size() > 0 ? blocks.begin << block_bits : slots.end;
    const Range head{slots.begin, phase == Phase::rows_of_blocks ? slots.end : head_end};
    const Range tail{blocks.size() > 0 ? blocks.end << block_bits : slots.end, slots.end};

    Held held;
    Strip::each(lanes.count, [&](int lane) { held.set(lane, job.reducer.empty()); });
    if (phase == Phase::rows_of_blocks) {
      Strip::each(lanes.count, [&](int lane) {
        held.set(lane, load(within(own, block_bits).begin, lanes, lane));
      });
    } else {
      fold(head, blocks, tail, lanes, held);
    }
    if (phase == Phase::blocks || phase == Phase::groups) {
      store(phase == Phase::blocks ? item : group_place(item), lanes, held);
    } else if constexpr (kWritesRows) {
      if (phase == Phase::segments) {
        Strip::each(lanes.count, [&](int lane) { held.set(lane, job.settle(held[lane])); });
        if (blocks.size() > 0) store(blocks.begin, lanes, held);
      }
      write_rows(head, tail, lanes, held);
    } else {
      job.finish((segment * channels) + lanes.first, lanes.count, held, slots.size());
    }
  }

 private:
  /// The aligned runs of 2^bits that lie in a range.
  NF_INLINE static Range within(Range range, int bits) {
    return {(range.begin + (int64_t{1} << bits) - 1) >> bits, range.end >> bits};
  }

  [[nodiscard]] NF_INLINE int64_t group_place(int64_t group) const {
    return (num_rows >> block_bits) + group;
  }

  [[nodiscard]] NF_INLINE int32_t row_in(int64_t slot) const {
    return rows != nullptr ? rows[slot] : static_cast<int32_t>(slot);
  }

  [[nodiscard]] NF_INLINE State load(int64_t place, Lanes lanes, int lane) const {
    State state;
    NF_UNROLL_ON_DEVICES
    for (int part = 0; part < Held::kParts; ++part) {
      state[part] = stored[(((place * Held::kParts) + part) * channels) + lanes.first + lane];
    }
    return state;
  }

  NF_INLINE void store(int64_t place, Lanes lanes, const Held& held) const {
    NF_UNROLL_ON_DEVICES
    for (int part = 0; part < Held::kParts; ++part) {
      Part* to = stored + (((place * Held::kParts) + part) * channels) + lanes.first;
      Strip::each(lanes.count, [&](int lane) { to[lane] = held.parts[part][lane]; });
    }
  }

  /// Calls `visit(row, inputs)` for each slot in order.
  template <class Visit>
  NF_INLINE void each_row(Range slots, Lanes lanes, Visit visit) const {
    const auto end = static_cast<int32_t>(slots.end);
    for (auto slot = static_cast<int32_t>(slots.begin); slot < end;
         slot += smaller(Strip::kBatch, end - slot)) {
      std::array<int32_t, Strip::kBatch> row;
      std::array<decltype(job.read(0)), Strip::kBatch> inputs;
      if (Strip::kBatch == 1 && rows != nullptr && slot < num_rows - kAhead) {
        job.announce((rows[slot + kAhead] * channels) + lanes.first, lanes.count);
      }
      NF_UNROLL_ON_DEVICES
      for (int i = 0; i < Strip::kBatch; ++i) {
        if (i < end - slot) row[i] = row_in(slot + i);
      }
      NF_UNROLL_ON_DEVICES
      for (int i = 0; i < Strip::kBatch; ++i) {
        if (i < end - slot) inputs[i] = job.read((row[i] * channels) + lanes.first);
      }
      NF_UNROLL_ON_DEVICES
      for (int i = 0; i < Strip::kBatch; ++i) {
        if (i < end - slot) visit(row[i], inputs[i]);
      }
    }
  }

  NF_INLINE void fold(Range head, Range blocks, Range tail, Lanes lanes, Held& held) const {
    const Range groups = phase == Phase::segments ? within(blocks, kGroupBits) : Range{};
    // One loop for both ends, since its body is most of the kernel.
    NF_KEEP_LOOP
    for (Range slots = head;; slots = tail) {
      each_row(slots, lanes, [&](int32_t row, const auto& inputs) {
        Strip::each(lanes.count, [&](int lane) {
          held.set(lane, job.reducer.merge(held[lane], job.state_of(row, inputs, lane)));
        });
      });
      if (blocks.size() <= 0) return;
      while (blocks.size() > 0) {
        const int64_t group = blocks.begin >> kGroupBits;
        const bool is_group = groups.holds(group);
        const int64_t place = is_group ? group_place(group) : blocks.begin;
        Strip::each(lanes.count, [&](int lane) {
          held.set(lane, job.reducer.merge(held[lane], load(place, lanes, lane)));
        });
        blocks.begin += is_group ? 1 << kGroupBits : 1;
      }
    }
  }

  NF_INLINE void write_rows(Range head, Range tail, Lanes lanes, const Held& held) const {
    NF_KEEP_LOOP
    for (int end = 0; end < 2; ++end) {
      each_row(end == 0 ? tail : head, lanes, [&](int32_t row, const auto& inputs) {
        job.write((row * channels) + lanes.first, lanes.count, inputs, held);
      });
    }
  }

  NF_INLINE void clear_outside([[maybe_unused]] Range slots, [[maybe_unused]] Lanes lanes) const {
    if constexpr (kWritesRows) {
      const Range covered{splits[0], splits[num_segments]};
      if (covered.begin <= slots.begin && covered.end >= slots.end) return;
      for (int64_t slot = slots.begin; slot < smaller(slots.end, num_rows); ++slot) {
        if (!covered.holds(slot)) job.clear((row_in(slot) * channels) + lanes.first, lanes.count);
      }
    }
  }
};

template <class Strip, class Exec, class Job>
void sweep(Exec& exec, const SegmentSlots& slots, int64_t channels, const Job& job) {
  using Kernel = Sweep<Job, Strip>;
  constexpr int64_t kLeastBlock = 128;
  constexpr int64_t kStoredBytesPerRow = 3;
  const int64_t state_bytes = channels * static_cast<int64_t>(sizeof(typename Kernel::State));
  const int64_t block = larger(kLeastBlock, ceil_div(state_bytes, kStoredBytesPerRow));
  const auto block_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(block - 1)));
  const int64_t blocks = slots.num_rows >> block_bits;
  const int64_t groups = blocks >> Kernel::kGroupBits;
  Scratch<typename Kernel::Part> stored;
  if (blocks > 0)
    stored = exec.template scratch<typename Kernel::Part>((blocks + groups) * channels *
                                                          Kernel::Held::kParts);
  const int64_t strips = ceil_div(channels, Strip::kWidth);
  const auto run = [&](Phase phase, int64_t count, int64_t rows_each) {
    const Kernel kernel{
        job,      slots.splits.get(), slots.rows.get(), slots.num_segments, slots.num_rows,
        channels, Divisor(strips),    block_bits,       stored.get(),       phase};
    const int64_t row_cost = 2 + (smaller<int64_t>(channels, Strip::kWidth) / 8);
    exec.for_each("sweep_segments", count * strips, kernel, 10 + (rows_each * row_cost));
  };
  run(Phase::blocks, blocks, block);
  run(Phase::groups, groups, 1 << Kernel::kGroupBits);
  run(Phase::segments, slots.num_segments,
      smaller(block, slots.num_rows / larger<int64_t>(slots.num_segments, 1)));
  if (Kernel::kWritesRows)
    run(Phase::rows_of_blocks, ceil_div(slots.num_rows, int64_t{1} << block_bits), block);
}

}  // namespace nearfield::segment
