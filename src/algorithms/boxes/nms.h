#pragma once

// Non-maximum suppression, a chunk of the sorted boxes at a time, so that memory follows their
// number and not its square. Pairs within the chunk are tested at once, one work item settles the
// chunk from those bits, and the boxes that it keeps then suppress all later ones at once.

#include <cstdint>
#include <optional>

#include "algorithms/bits.h"
#include "algorithms/boxes/overlap.h"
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

template <class T>
struct Suppression {
  static constexpr int64_t kChunk = 512;
  static constexpr int64_t kWords = kChunk / 64;

  struct Progress {
    int64_t kept_before;  ///< By earlier chunks.
    int64_t kept;
  };

  const RotatedBox<T>* boxes;  ///< By falling score.
  int64_t count;
  T threshold;
  uint8_t* suppressed;
  uint64_t* overlaps;  ///< [kChunk, kWords]: the later boxes of the chunk that each would suppress.
  int32_t* kept;
  Progress* progress;

  NF_INLINE void test_pairs(int64_t first, int64_t item) const {
    const int64_t box = first + (item / kWords);
    const int64_t base = first + (item % kWords * 64);
    if (suppressed[box] != 0) return;
    uint64_t word = 0;
    for (int64_t other = larger(base, box + 1); other < smaller(base + 64, count); ++other) {
      if (suppressed[other] == 0 && boxes[box].iou(boxes[other]) > threshold) {
        word |= uint64_t{1} << (other - base);
      }
    }
    overlaps[item] = word;
  }

  NF_INLINE void settle(int64_t first) const {
    int64_t num_kept = progress->kept_before = progress->kept;
    for (int64_t at = 0; at < smaller(kChunk, count - first); ++at) {
      if (suppressed[first + at] != 0) continue;
      kept[num_kept++] = static_cast<int32_t>(first + at);
      for (int64_t column = at / 64; column < kWords; ++column) {
        for (uint64_t word = overlaps[(at * kWords) + column]; word != 0;) {
          suppressed[first + (column * 64) + pop_bit(word)] = 1;
        }
      }
    }
    progress->kept = num_kept;
  }

  NF_INLINE void test_later(int64_t later) const {
    const RotatedBox<T> box = boxes[later];
    const Progress chunk = *progress;
    bool gone = suppressed[later] != 0;
    for (int64_t at = chunk.kept_before; at < chunk.kept && !gone; ++at) {
      gone = boxes[kept[at]].iou(box) > threshold;
    }
    suppressed[later] = gone ? 1 : 0;
  }
};

template <class T, class Exec>
Tensor nms_as(Exec& exec, const TensorView& rows, const int32_t* order, double threshold,
              const std::optional<Tensor>& fixed) {
  using Job = Suppression<T>;
  const int64_t count = rows.shape(0);
  const auto boxes = unpack_boxes<T>(exec, rows, order);
  const auto suppressed = exec.template scratch<uint8_t>(count);
  const auto overlaps = exec.template scratch<uint64_t>(Job::kChunk * Job::kWords);
  const auto kept = exec.template scratch<int32_t>(count);
  const auto progress = exec.template scratch<typename Job::Progress>(1);
  exec.zero(suppressed.get(), count);
  exec.zero(progress.get(), sizeof(typename Job::Progress));
  const Job job{boxes.get(),      count,          static_cast<T>(threshold),
                suppressed.get(), overlaps.get(), kept.get(),
                progress.get()};
  for (int64_t first = 0; first < count; first += Job::kChunk) {
    const int64_t end = smaller(first + Job::kChunk, count);
    exec.for_each(
        "test_box_pairs", (end - first) * Job::kWords,
        [=] NF_HD(int64_t item) { job.test_pairs(first, item); }, 200);
    exec.for_each("settle_boxes", 1, [=] NF_HD(int64_t) { job.settle(first); });
    exec.for_each(
        "test_later_boxes", count - end, [=] NF_HD(int64_t i) { job.test_later(end + i); }, 500);
  }

  Tensor out = fixed ? *fixed : exec.context().empty({exec.read(job.progress).kept}, int64);
  auto* indices = out.data<int64_t>();
  exec.for_each("kept_boxes", out.size(), [=] NF_HD(int64_t at) {
    indices[at] = at < job.progress->kept ? order[job.kept[at]] : -1;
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
