#pragma once

// One work item takes one strip of a short segment, and reads its rows in order. A long segment, of
// at least a block of slots, is shared by many items: it is cut into pieces at the multiples of
// that size. The states of its pieces are stored, merged in aligned groups, and then merged in
// order. Nothing waits, and nothing is added atomically.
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

/// Two long segments at most meet a block. Piece 2b is the part of block b that the segment of its
/// first slot has, and piece 2b + 1 that of a segment that starts later in it.
struct Pieces {
  static constexpr int kGroupBits = 7;  ///< A group has 2^7 blocks.

  const int64_t* splits;
  const int64_t* owners;  ///< The long segment of each piece, or -1.
  int64_t num_segments, num_rows;
  int64_t count;  ///< 0 if no segment can be long.
  int block_bits;

  [[nodiscard]] NF_INLINE Range segment(int64_t number) const {
    return split_range(splits, number, num_rows);
  }

  [[nodiscard]] NF_INLINE bool is_long(Range slots) const {
    return (slots.size() >> block_bits) > 0;
  }

  [[nodiscard]] NF_INLINE Range block_of(int64_t piece) const {
    const int64_t begin = (piece / 2) << block_bits;
    return {begin, smaller(begin + (int64_t{1} << block_bits), num_rows)};
  }

  [[nodiscard]] NF_INLINE Range slots_of(int64_t piece, Range own) const {
    const Range block = block_of(piece);
    return {larger(block.begin, own.begin), smaller(block.end, own.end)};
  }

  [[nodiscard]] NF_INLINE int64_t first_of(Range own) const {
    return (own.begin >> block_bits) + ((own.begin + (int64_t{1} << block_bits) - 1) >> block_bits);
  }

  [[nodiscard]] NF_INLINE int64_t find_owner(int64_t piece) const {
    const Range block = block_of(piece);
    const bool is_later = piece % 2 == 1;
    const int64_t number = split_of(splits, num_segments, is_later ? block.end - 1 : block.begin);
    if (number >= num_segments) return -1;
    const Range own = segment(number);
    const bool fits = own.begin < block.end && is_later == (own.begin > block.begin);
    return fits && is_long(own) ? number : -1;
  }
};

/// The steps of a sweep. Each takes one strip of an item.
template <class Job, class Strip>
struct Sweep {
  using State = decltype(Job::reducer.empty());
  using Part = State::value_type;
  using Held = States<State, Strip::kWidth>;
  static constexpr bool kWritesRows = requires(Job job) { job.settle(State{}); };
  static constexpr int kAhead = 16;  ///< Slots, which is about what a core can have on the way.

  struct Lanes {
    int64_t first;
    int count;
  };

  Job job;
  Pieces pieces;
  const int32_t* rows;
  int64_t channels;
  Part* stored;  ///< [pieces + groups, parts, channels]

  /// An item is a piece, or after those a segment.
  NF_INLINE void read_rows(int64_t item, Lanes lanes) const {
    const bool is_piece = item < pieces.count;
    const int64_t segment = is_piece ? pieces.owners[item] : item - pieces.count;
    if (segment < 0) return;
    const Range own = pieces.segment(segment);
    if (!is_piece && pieces.is_long(own)) return;
    Held held = empty(lanes);
    each_row(is_piece ? pieces.slots_of(item, own) : own, lanes,
             [&](int32_t row, const auto& inputs) {
               Strip::each(lanes.count, [&](int lane) {
                 held.set(lane, job.reducer.merge(held[lane], job.state_of(row, inputs, lane)));
               });
             });
    if (is_piece) return store(item, lanes, held);
    conclude(segment, own, lanes, held);
    if constexpr (kWritesRows) write_rows(own, lanes, held);
  }

  NF_INLINE void merge_group(int64_t group, Lanes lanes) const {
    const Range blocks{group << Pieces::kGroupBits, (group + 1) << Pieces::kGroupBits};
    const int64_t segment = pieces.owners[2 * blocks.begin];
    if (segment < 0 || pieces.owners[2 * (blocks.end - 1)] != segment) return;
    Held held = empty(lanes);
    for (int64_t block = blocks.begin; block < blocks.end; ++block) merge(2 * block, lanes, held);
    store(pieces.count + group, lanes, held);
  }

  /// Takes the long segment that starts in a block, if one does.
  NF_INLINE void merge_segment(int64_t start, Lanes lanes) const {
    const int64_t piece = (2 * start) + (pieces.owners[(2 * start) + 1] >= 0 ? 1 : 0);
    const int64_t segment = pieces.owners[piece];
    if (segment < 0) return;
    const Range own = pieces.segment(segment);
    if (pieces.first_of(own) != piece) return;
    Held held = empty(lanes);
    merge(piece, lanes, held);
    constexpr int64_t kGroup = 1 << Pieces::kGroupBits;
    const int64_t end = ((own.end - 1) >> pieces.block_bits) + 1;
    for (int64_t block = start + 1; block < end;) {
      const bool is_group = block % kGroup == 0 && block + kGroup <= end;
      merge(is_group ? pieces.count + (block / kGroup) : 2 * block, lanes, held);
      block += is_group ? kGroup : 1;
    }
    conclude(segment, own, lanes, held);
    if constexpr (kWritesRows) store(piece, lanes, held);
  }

  /// The first piece of each block also clears those of its rows that are in no segment.
  NF_INLINE void write_piece(int64_t piece, Lanes lanes) const {
    const Range covered{pieces.splits[0], pieces.splits[pieces.num_segments]};
    if (const Range block = pieces.block_of(piece);
        piece % 2 == 0 && (covered.begin > block.begin || covered.end < block.end)) {
      for (int64_t slot = block.begin; slot < block.end; ++slot) {
        if (!covered.holds(slot)) job.clear((row_in(slot) * channels) + lanes.first, lanes.count);
      }
    }
    if (pieces.count == 0 || pieces.owners[piece] < 0) return;
    const Range own = pieces.segment(pieces.owners[piece]);
    Held held;
    Strip::each(lanes.count,
                [&](int lane) { held.set(lane, load(pieces.first_of(own), lanes, lane)); });
    write_rows(pieces.slots_of(piece, own), lanes, held);
  }

 private:
  [[nodiscard]] NF_INLINE int32_t row_in(int64_t slot) const {
    return rows != nullptr ? rows[slot] : static_cast<int32_t>(slot);
  }

  [[nodiscard]] NF_INLINE Held empty(Lanes lanes) const {
    Held held;
    Strip::each(lanes.count, [&](int lane) { held.set(lane, job.reducer.empty()); });
    return held;
  }

  [[nodiscard]] NF_INLINE State load(int64_t place, Lanes lanes, int lane) const {
    State state;
    NF_UNROLL_ON_DEVICES
    for (int part = 0; part < Held::kParts; ++part) {
      state[part] = stored[(((place * Held::kParts) + part) * channels) + lanes.first + lane];
    }
    return state;
  }

  NF_INLINE void merge(int64_t place, Lanes lanes, Held& held) const {
    Strip::each(lanes.count, [&](int lane) {
      held.set(lane, job.reducer.merge(held[lane], load(place, lanes, lane)));
    });
  }

  NF_INLINE void store(int64_t place, Lanes lanes, const Held& held) const {
    NF_UNROLL_ON_DEVICES
    for (int part = 0; part < Held::kParts; ++part) {
      Part* to = stored + (((place * Held::kParts) + part) * channels) + lanes.first;
      Strip::each(lanes.count, [&](int lane) { to[lane] = held.parts[part][lane]; });
    }
  }

  NF_INLINE void conclude(int64_t segment, Range own, Lanes lanes, Held& held) const {
    if constexpr (kWritesRows) {
      Strip::each(lanes.count, [&](int lane) { held.set(lane, job.settle(held[lane])); });
    } else {
      job.finish((segment * channels) + lanes.first, lanes.count, held, own.size());
    }
  }

  /// Calls `visit(row, inputs)` for each slot in order.
  template <class Visit>
  NF_INLINE void each_row(Range slots, Lanes lanes, Visit visit) const {
    const auto end = static_cast<int32_t>(slots.end);
    NF_KEEP_LOOP
    for (auto slot = static_cast<int32_t>(slots.begin); slot < end;
         slot += smaller(Strip::kBatch, end - slot)) {
      std::array<int32_t, Strip::kBatch> row;
      std::array<decltype(job.read(0)), Strip::kBatch> inputs;
      if (Strip::kBatch == 1 && rows != nullptr && slot < pieces.num_rows - kAhead) {
        job.announce((rows[slot + kAhead] * channels) + lanes.first, lanes.count);
      }
      // A short batch reads its last row again. Loads under a condition would hold more registers.
      NF_UNROLL_ON_DEVICES
      for (int i = 0; i < Strip::kBatch; ++i) row[i] = row_in(slot + smaller(i, end - 1 - slot));
      NF_UNROLL_ON_DEVICES
      for (int i = 0; i < Strip::kBatch; ++i)
        inputs[i] = job.read((row[i] * channels) + lanes.first);
      NF_UNROLL_ON_DEVICES
      for (int i = 0; i < Strip::kBatch; ++i) {
        if (i < end - slot) visit(row[i], inputs[i]);
      }
    }
  }

  NF_INLINE void write_rows(Range slots, Lanes lanes, const Held& held) const {
    each_row(slots, lanes, [&](int32_t row, const auto& inputs) {
      job.write((row * channels) + lanes.first, lanes.count, inputs, held);
    });
  }
};

enum class Step : uint8_t { read_rows, merge_group, merge_segment, write_piece };

/// A kernel for each step, so that the first has few registers.
template <Step kStep, class Job, class Strip>
struct SweepStep {
  Sweep<Job, Strip> sweep;
  Divisor strips;

  NF_INLINE void operator()(int64_t item) const {
    const int64_t first = strips.split(item) * Strip::kWidth;
    const auto lanes = static_cast<int>(smaller<int64_t>(Strip::kWidth, sweep.channels - first));
    if constexpr (kStep == Step::read_rows) sweep.read_rows(item, {first, lanes});
    if constexpr (kStep == Step::merge_group) sweep.merge_group(item, {first, lanes});
    if constexpr (kStep == Step::merge_segment) sweep.merge_segment(item, {first, lanes});
    if constexpr (kStep == Step::write_piece) sweep.write_piece(item, {first, lanes});
  }
};

template <Step kStep, class Exec, class Job, class Strip>
void run_step(Exec& exec, const Sweep<Job, Strip>& sweep, int64_t items, int64_t rows_each) {
  const int64_t strips = ceil_div(sweep.channels, Strip::kWidth);
  const int64_t row_cost = 2 + (smaller<int64_t>(sweep.channels, Strip::kWidth) / 8);
  exec.for_each("sweep_segments", items * strips,
                SweepStep<kStep, Job, Strip>{sweep, Divisor(strips)}, 10 + (rows_each * row_cost));
}

/// Sets the `owners`, and returns their memory.
template <class Exec>
Scratch<int64_t> find_owners(Exec& exec, Pieces& pieces) {
  auto memory = exec.template scratch<int64_t>(pieces.count);
  int64_t* owners = memory.get();
  pieces.owners = owners;
  const Pieces all = pieces;
  exec.for_each(
      "find_owners", all.count, [=] NF_HD(int64_t piece) { owners[piece] = all.find_owner(piece); },
      30);
  return memory;
}

template <class Strip, class Exec, class Job>
void sweep(Exec& exec, const SegmentSlots& slots, int64_t channels, const Job& job) {
  using Steps = Sweep<Job, Strip>;
  constexpr int64_t kLeastBlock = 128;  // The last block of a launch is a tail of that many rows.
  constexpr int64_t kStoredBytesPerRow = 8;
  const int64_t state_bytes = channels * static_cast<int64_t>(sizeof(typename Steps::State));
  const uint64_t least = larger(kLeastBlock, ceil_div(2 * state_bytes, kStoredBytesPerRow));
  const auto block = static_cast<int64_t>(std::bit_ceil(least));
  const int64_t blocks = ceil_div(slots.num_rows, block);
  const int64_t groups = blocks >> Pieces::kGroupBits;
  Pieces pieces{.splits = slots.splits.get(),
                .owners = nullptr,
                .num_segments = slots.num_segments,
                .num_rows = slots.num_rows,
                .count = slots.num_rows < block ? 0 : 2 * blocks,
                .block_bits = std::countr_zero(static_cast<uint64_t>(block))};
  Scratch<int64_t> owners;
  Scratch<typename Steps::Part> stored;
  if (pieces.count > 0) {
    owners = find_owners(exec, pieces);
    stored = exec.template scratch<typename Steps::Part>((pieces.count + groups) * channels *
                                                         Steps::Held::kParts);
  }
  const Steps steps{job, pieces, slots.rows.get(), channels, stored.get()};
  const int64_t items = pieces.count + slots.num_segments;
  run_step<Step::read_rows>(exec, steps, items, slots.num_rows / larger<int64_t>(items, 1));
  run_step<Step::merge_group>(exec, steps, groups, 1 << Pieces::kGroupBits);
  run_step<Step::merge_segment>(exec, steps, pieces.count / 2, 1);
  if constexpr (Steps::kWritesRows) run_step<Step::write_piece>(exec, steps, 2 * blocks, block / 2);
}

}  // namespace nearfield::segment
