#pragma once

// Which points are in which boxes. For the lowest points of each box, there is first a bit for each
// pair.

#include <array>
#include <cmath>
#include <cstdint>

#include "algorithms/bits.h"
#include "algorithms/boxes/overlap.h"
#include "nearfield/boxes.h"

namespace nearfield {

/// A box that is ready to test many points.
template <class T>
struct BoxFrame {
  RotatedBox<T> box;
  Turn<T> turn;

  NF_INLINE static BoxFrame of(const RotatedBox<T>& box) { return {box, Turn<T>::by(box.angle)}; }

  /// On the box's own axes, from the centre of its bottom.
  [[nodiscard]] NF_INLINE std::array<T, 3> place(const T* point) const {
    const T x = point[0] - box.x;
    const T y = point[1] - box.y;
    return {turn.along(x, y), turn.across(x, y), point[2] - box.bottom};
  }

  [[nodiscard]] NF_INLINE bool holds(const T* point, T margin = 0) const {
    const auto [x, y, z] = place(point);
    return absolute(x) <= box.half_x + margin && absolute(y) <= box.half_y + margin && z >= 0 &&
           z <= box.height;
  }
};

template <class T, class Exec>
Scratch<BoxFrame<T>> frame_boxes(Exec& exec, const TensorView& rows) {
  const T* numbers = rows.data<T>();
  auto frames = exec.template scratch<BoxFrame<T>>(rows.size() / 7);
  BoxFrame<T>* frame = frames.get();
  exec.for_each(
      "frame_boxes", rows.size() / 7,
      [=] NF_HD(int64_t i) { frame[i] = BoxFrame<T>::of(RotatedBox<T>::of(numbers + (7 * i), 7)); },
      30);
  return frames;
}

/// Bit i says whether point i is in or on the box, for at most 64 points.
template <class T>
NF_INLINE uint64_t points_in(BoxFrame<T> box, const T* points, int64_t count) {
  uint64_t word = 0;
  for (int64_t i = 0; i < count; ++i)
    word |= static_cast<uint64_t>(box.holds(points + (3 * i))) << i;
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
  const auto frames = frame_boxes<T>(exec, rows);
  const BoxFrame<T>* boxes = frames.get();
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

template <class T, class Exec>
void containing_box_as(Exec& exec, const TensorView& cloud, const TensorView& rows,
                       const TensorView& out) {
  const auto frames = frame_boxes<T>(exec, rows);
  const BoxFrame<T>* boxes = frames.get();
  const T* points = cloud.data<T>();
  const int64_t num_boxes = rows.shape(-2);
  const Divisor per_cloud(cloud.shape(-2));
  auto* found = out.data<int64_t>();
  exec.for_each(
      "containing_box", out.size(),
      [=] NF_HD(int64_t i) {
        const BoxFrame<T>* own = boxes + (per_cloud.divide(i) * num_boxes);
        const std::array<T, 3> point{points[3 * i], points[(3 * i) + 1], points[(3 * i) + 2]};
        int64_t box = 0;
        while (box < num_boxes && !own[box].holds(point.data())) ++box;
        found[i] = box < num_boxes ? box : -1;
      },
      2 + (2 * num_boxes));
}

template <class Exec>
void portable_containing_box(const Context& ctx, const TensorView& points, const TensorView& boxes,
                             const TensorView& out) {
  Exec exec(ctx);
  points.dtype() == float32 ? containing_box_as<float>(exec, points, boxes, out)
                            : containing_box_as<double>(exec, points, boxes, out);
}

}  // namespace nearfield
