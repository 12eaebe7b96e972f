#pragma once

// The points in each box: first a bit for each pair, and then the lowest of them in order.

#include <cmath>
#include <cstdint>

#include "algorithms/bits.h"
#include "algorithms/boxes/overlap.h"
#include "nearfield/boxes.h"

namespace nearfield {

/// Bit i says whether point i is in or on the box, for at most 64 points.
template <class T>
NF_INLINE uint64_t points_in(const RotatedBox<T>& box, const T* points, int64_t count) {
  const auto turn = Turn<T>::by(box.angle);
  uint64_t word = 0;
  for (int64_t i = 0; i < count; ++i, points += 3) {
    const T x = points[0] - box.x;
    const T y = points[1] - box.y;
    const T z = points[2] - box.bottom;
    if (std::fabs(turn.along(x, y)) <= box.half_x && std::fabs(turn.across(x, y)) <= box.half_y &&
        z >= 0 && z <= box.height) {
      word |= uint64_t{1} << i;
    }
  }
  return word;
}

/// Fills a row with the numbers of the lowest bits, over and over. Returns how many it found.
NF_INLINE int64_t list_bits(const uint64_t* words, int64_t num_words, int64_t* row, int64_t size) {
  int64_t count = 0;
  for (int64_t at = 0; at < num_words && count < size; ++at) {
    for (uint64_t word = words[at]; word != 0 && count < size;) {
      row[count++] = (at * 64) + pop_bit(word);
    }
  }
  for (int64_t slot = count; slot < size; ++slot) row[slot] = count > 0 ? row[slot - count] : -1;
  return count;
}

template <class T, class Exec>
void points_in_boxes_as(Exec& exec, const TensorView& cloud, const TensorView& rows,
                        const BoxContents& out) {
  constexpr int64_t kBatchWords = 1 << 21;  // bounds the scratch memory
  const auto unpacked = unpack_boxes<T>(exec, rows);
  const RotatedBox<T>* boxes = unpacked.get();
  const T* points = cloud.data<T>();
  const int64_t num_points = cloud.shape(-2);
  const int64_t num_boxes = out.counts.size();
  const Divisor per_cloud(rows.shape(-2));
  const Divisor num_words(larger<int64_t>(ceil_div(num_points, 64), 1));
  const auto batch = clamped<int64_t>(kBatchWords / num_words.value(), 1, num_boxes);
  const auto memory = exec.template scratch<uint64_t>(batch * num_words.value());
  uint64_t* words = memory.get();
  const int64_t nsample = out.values.shape(-1);
  auto* indices = out.values.data<int64_t>();
  auto* counts = out.counts.data<int64_t>();
  for (int64_t first = 0; first < num_boxes; first += batch) {
    const int64_t count = smaller(batch, num_boxes - first);
    exec.for_each(
        "mark_box_points", count * num_words.value(),
        [=] NF_HD(int64_t item) {
          int64_t box = item;
          const int64_t begin = num_words.split(box) * 64;
          const int64_t row = (per_cloud.divide(first + box) * num_points) + begin;
          words[item] = points_in(boxes[first + box], points + (3 * row),
                                  smaller<int64_t>(num_points - begin, 64));
        },
        100);
    exec.for_each(
        "list_box_points", count,
        [=] NF_HD(int64_t box) {
          counts[first + box] = list_bits(words + (box * num_words.value()), num_words.value(),
                                          indices + ((first + box) * nsample), nsample);
        },
        num_words.value() + nsample);
  }
}

template <class Exec>
void portable_points_in_boxes(const Context& ctx, const TensorView& points, const TensorView& boxes,
                              const BoxContents& out) {
  Exec exec(ctx);
  points.dtype() == float32 ? points_in_boxes_as<float>(exec, points, boxes, out)
                            : points_in_boxes_as<double>(exec, points, boxes, out);
}

}  // namespace nearfield
