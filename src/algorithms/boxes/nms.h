#pragma once

// Non-maximum suppression, a chunk of the sorted boxes at a time, so that memory follows their
// number and not its square. The chunk is tested against the boxes kept so far, then its pairs are
// tested at once, and one work item settles it from those bits. A sieve picks the pairs.

#include <array>
#include <cstdint>
#include <optional>

#include "algorithms/bits.h"
#include "algorithms/boxes/overlap.h"
#include "algorithms/boxes/sieve.h"
#include "algorithms/rank.h"

namespace nearfield {

/// The indices by falling score.
template <class T, class Exec>
Scratch<int32_t> order_by_score(Exec& exec, const TensorView& tensor) {
  const T* scores = tensor.data<T>();
  auto keys = exec.template scratch<uint64_t>(tensor.size());
  auto order = exec.template scratch<int32_t>(tensor.size());
  uint64_t* key = keys.get();
  int32_t* index = order.get();
  exec.for_each("score_keys", tensor.size(), [=] NF_HD(int64_t i) {
    const auto top = static_cast<uint64_t>(rank_of(kInfinity<T>));
    key[i] = scores[i] >= -kInfinity<T> ? top - rank_of(scores[i]) : (2 * top) + 1;
    index[i] = static_cast<int32_t>(i);
  });
  exec.sort_by_key(keys, order, tensor.size(), 8 * sizeof(T));
  return order;
}

/// Those of two boxes meet if one may suppress the other.
template <class T>
struct OverlapFootprints {
  const RotatedBox<T>* boxes;
  T threshold;

  [[nodiscard]] NF_INLINE T centre(int64_t i, int64_t axis) const {
    return axis == 0 ? boxes[i].x : boxes[i].y;
  }

  NF_INLINE Footprint<T> operator()(int64_t i) const {
    // A little more than `RotatedBox::is_near` allows. Below zero, even no overlap is enough.
    const T reach =
        threshold < 0 ? kInfinity<T> : (boxes[i].half_x + boxes[i].half_y) * T{1.0009765625};
    return {{boxes[i].x, boxes[i].y}, {reach, reach}};
  }
};

template <class T, bool kOnCpu>
struct Suppression {
  /// A GPU queues three launches for each, even if the capacity is reached by then.
  static constexpr int64_t kChunk = kOnCpu ? 512 : 1024;
  static constexpr int64_t kWords = kChunk / 64;

  const RotatedBox<T>* boxes;  ///< By falling score.
  BoxSieve<T> sieve;
  const SlabSpan* spans;
  T threshold;
  int64_t capacity;
  int64_t* is_gone;  ///< For each box of the chunk: whether one of an earlier chunk suppresses it.
  uint64_t* overlaps;  ///< [kChunk, kWords]: the later boxes of the chunk that each would suppress.
  uint64_t* is_kept;   ///< A bit for each box.
  int32_t* kept;
  int64_t* num_kept;

  [[nodiscard]] NF_INLINE bool is_done() const { return *num_kept >= capacity; }

  /// Whether a box that an earlier chunk has kept suppresses this one.
  [[nodiscard]] NF_INLINE bool is_suppressed(int64_t box, int64_t chunk) const {
    const SlabSpan span = spans[box];
    for (int64_t word = chunk * kWords; word < (chunk + 1) * kWords; ++word) {
      for (uint64_t left = sieve.words[word].meeting(span) & is_kept[word]; left != 0;) {
        if (boxes[(64 * word) + pop_bit(left)].iou(boxes[box]) > threshold) return true;
      }
    }
    return false;
  }

  NF_INLINE void test_pairs(int64_t first, int64_t item) const {
    const int64_t own = item / kWords;
    const int64_t column = item % kWords;
    if (is_done() || is_gone[own] != 0) return;
    uint64_t word = 0;
    if (column >= own / 64 && first + (64 * column) < sieve.num_boxes) {
      uint64_t left = sieve.words[(first / 64) + column].meeting(spans[first + own]);
      if (column == own / 64) left &= ~uint64_t{1} << (own % 64);
      while (left != 0) {
        const int bit = pop_bit(left);
        const int64_t other = (64 * column) + bit;
        if (is_gone[other] == 0 && boxes[first + own].iou(boxes[first + other]) > threshold) {
          word |= uint64_t{1} << bit;
        }
      }
    }
    overlaps[item] = word;
  }

  NF_INLINE void settle(int64_t first) const {
    if (is_done()) return;
    int64_t count = *num_kept;
    std::array<uint64_t, kWords> gone{};
    NF_UNROLL_ON_DEVICES
    for (int column = 0; column < kWords; ++column) {
      uint64_t left = 0;
      for (int bit = 0; bit < 64; ++bit) {
        const int64_t at = (int64_t{64} * column) + bit;
        left |= uint64_t{is_gone[at] == 0 && first + at < sieve.num_boxes} << bit;
      }
      uint64_t taken = 0;
      while ((left &= ~gone[column]) != 0 && count < capacity) {
        const int bit = pop_bit(left);
        const int64_t at = (int64_t{64} * column) + bit;
        kept[count++] = static_cast<int32_t>(first + at);
        taken |= uint64_t{1} << bit;
        NF_UNROLL_ON_DEVICES
        for (int later = column; later < kWords; ++later)
          gone[later] |= overlaps[(at * kWords) + later];
      }
      is_kept[(first / 64) + column] = taken;
    }
    for (int at = 0; at < kChunk; ++at) is_gone[at] = 0;
    *num_kept = count;
  }
};

template <class T, class Exec>
Tensor nms_as(Exec& exec, const TensorView& rows, const int32_t* order, double threshold,
              const std::optional<Tensor>& fixed) {
  using Job = Suppression<T, Exec::kIsCpu>;
  const int64_t count = rows.shape(0);
  const auto boxes = unpack_boxes<T>(exec, rows, order);
  const SievedBoxes<T, OverlapFootprints<T>> sieve(exec, 1, count,
                                                   {boxes.get(), static_cast<T>(threshold)});
  const auto zeroed = exec.template scratch<int64_t>(Job::kChunk + 1);
  const auto overlaps = exec.template scratch<uint64_t>(Job::kChunk * Job::kWords);
  const auto is_kept = exec.template scratch<uint64_t>(ceil_div(count, Job::kChunk) * Job::kWords);
  const auto kept = exec.template scratch<int32_t>(count);
  exec.zero(zeroed.get(), (Job::kChunk + 1) * sizeof(int64_t));
  const Job job{.boxes = boxes.get(),
                .sieve = sieve.view,
                .spans = sieve.spans.get(),
                .threshold = static_cast<T>(threshold),
                .capacity = fixed ? fixed->size() : count,
                .is_gone = zeroed.get(),
                .overlaps = overlaps.get(),
                .is_kept = is_kept.get(),
                .kept = kept.get(),
                .num_kept = zeroed.get() + Job::kChunk};
  if (!Exec::kIsCpu) sieve.add(exec, Range{0, sieve.view.num_words});
  for (int64_t first = 0; first < count; first += Job::kChunk) {
    const int64_t size = smaller(Job::kChunk, count - first);
    if (Exec::kIsCpu) {
      if (exec.read(job.num_kept) >= job.capacity) break;
      sieve.add(exec, {.begin = first / 64, .end = ceil_div(first + size, 64)});
    }
    exec.for_each(
        "test_against_kept", first,
        [=] NF_HD(int64_t item) {
          const int64_t own = item % Job::kChunk;
          if (own < size && !job.is_done() && job.is_suppressed(first + own, item / Job::kChunk)) {
            Exec::atomic_max(job.is_gone + own, 1);
          }
        },
        50);
    exec.for_each(
        "test_box_pairs", size * Job::kWords,
        [=] NF_HD(int64_t item) { job.test_pairs(first, item); }, 50);
    exec.for_each("settle_boxes", 1, [=] NF_HD(int64_t) { job.settle(first); });
  }

  Tensor out = fixed ? *fixed : exec.context().empty({exec.read(job.num_kept)}, int64);
  auto* indices = out.data<int64_t>();
  exec.for_each("kept_boxes", out.size(), [=] NF_HD(int64_t at) {
    indices[at] = at < *job.num_kept ? order[job.kept[at]] : -1;
  });
  return out;
}

template <class Exec>
Tensor portable_nms(const Context& ctx, const TensorView& boxes, const TensorView& scores,
                    double threshold, const std::optional<Tensor>& fixed) {
  Exec exec(ctx);
  const auto order = scores.dtype() == float32 ? order_by_score<float>(exec, scores)
                                               : order_by_score<double>(exec, scores);
  return boxes.dtype() == float32 ? nms_as<float>(exec, boxes, order.get(), threshold, fixed)
                                  : nms_as<double>(exec, boxes, order.get(), threshold, fixed);
}

}  // namespace nearfield
