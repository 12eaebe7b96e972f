#pragma once

// How much rotated boxes overlap. One box's outline is put into the other's frame, clamped to that
// box, and integrated. That is continuous in the corners, so edges that coincide need no tolerance.

#include <cmath>
#include <cstdint>

#include "algorithms/boxes/turn.h"
#include "algorithms/scratch.h"
#include "algorithms/strided_layout.h"
#include "nearfield/boxes.h"

namespace nearfield {

/// A flat one has a height of 1.
template <class T>
struct RotatedBox {
  T x, y, bottom, half_x, half_y, height, angle;

  /// From 5 or 7 numbers. An empty box gets an x of NaN, and so fails every comparison.
  NF_INLINE static RotatedBox of(const T* row, int64_t length) {
    RotatedBox box =
        length == 5 ? RotatedBox{row[0], row[1], 0, row[2] / 2, row[3] / 2, 1, row[4]}
                    : RotatedBox{row[0], row[1], row[2], row[3] / 2, row[4] / 2, row[5], row[6]};
    bool good = box.half_x >= 0 && box.half_y >= 0 && box.height >= 0;
    for (int64_t i = 0; i < length; ++i) good = good && is_finite(row[i]);
    if (!good) box.x = kNaN<T>;
    return box;
  }

  [[nodiscard]] NF_INLINE T area() const { return 4 * half_x * half_y; }

  /// False for most pairs that do not overlap, and for none that does.
  [[nodiscard]] NF_INLINE bool is_near(const RotatedBox& other) const {
    const T reach = (half_x + half_y) + (other.half_x + other.half_y);
    return absolute(other.x - x) < reach && absolute(other.y - y) < reach;
  }

  /// The signed area between the x axis and an edge, within this box at the origin and unturned.
  [[nodiscard]] NF_INLINE T area_under(T from_x, T from_y, T to_x, T to_y) const {
    const T begin = clamped(from_x, -half_x, half_x);
    const T end = clamped(to_x, -half_x, half_x);
    if (begin == end) return 0;
    const T first = from_y + ((to_y - from_y) * ((begin - from_x) / (to_x - from_x)));
    const T last = from_y + ((to_y - from_y) * ((end - from_x) / (to_x - from_x)));
    const T low = smaller(first, last);
    const T high = larger(first, last);
    const T inner_low = clamped(low, -half_y, half_y);
    const T inner_high = clamped(high, -half_y, half_y);
    if (inner_low == inner_high) return (end - begin) * inner_low;
    const T outside = (high - inner_high) - (inner_low - low);
    const T inside = (inner_high - inner_low) * (inner_high + inner_low) / 2;
    return (end - begin) * (((outside * half_y) + inside) / (high - low));
  }

  [[nodiscard]] NF_OUTLINE T shared_area(const RotatedBox& other) const {
    const auto frame = Turn<T>::by(angle);
    const auto turn = Turn<T>::by(other.angle - angle);
    const T cx = frame.along(other.x - x, other.y - y);
    const T cy = frame.across(other.x - x, other.y - y);

    // Boxes with a gap between them would be left with a rounding error instead of 0.
    const T cos = absolute(turn.cos);
    const T sin = absolute(turn.sin);
    if (absolute(cx) >= half_x + (other.half_x * cos) + (other.half_y * sin) ||
        absolute(cy) >= half_y + (other.half_x * sin) + (other.half_y * cos) ||
        absolute(turn.along(cx, cy)) >= other.half_x + (half_x * cos) + (half_y * sin) ||
        absolute(turn.across(cx, cy)) >= other.half_y + (half_x * sin) + (half_y * cos)) {
      return 0;
    }
    // To two neighbouring corners; the others lie opposite.
    const T ax = turn.across(other.half_y, other.half_x);
    const T ay = turn.along(other.half_y, other.half_x);
    const T bx = turn.across(-other.half_y, other.half_x);
    const T by = turn.along(-other.half_y, other.half_x);
    const T sum = area_under(cx + ax, cy + ay, cx + bx, cy + by) +
                  area_under(cx + bx, cy + by, cx - ax, cy - ay) +
                  area_under(cx - ax, cy - ay, cx - bx, cy - by) +
                  area_under(cx - bx, cy - by, cx + ax, cy + ay);
    return clamped<T>(sum, 0, smaller(area(), other.area()));
  }

  [[nodiscard]] NF_INLINE T shared_height(const RotatedBox& other) const {
    const T rise = other.bottom - bottom;
    return smaller(height - larger<T>(rise, 0), other.height + smaller<T>(rise, 0));
  }

  [[nodiscard]] NF_INLINE T shared_volume(const RotatedBox& other) const {
    if (!is_near(other)) return 0;
    const T shared = shared_height(other);
    return shared > 0 ? shared_area(other) * shared : 0;
  }

  [[nodiscard]] NF_INLINE T both_volumes(const RotatedBox& other) const {
    return (area() * height) + (other.area() * other.height);
  }

  [[nodiscard]] NF_INLINE T iou(const RotatedBox& other) const {
    const T shared = shared_volume(other);
    return shared > 0 ? shared / (both_volumes(other) - shared) : 0;
  }
};

/// Unpacks the boxes, in the given order or else in their own.
template <class T, class Exec>
Scratch<RotatedBox<T>> unpack_boxes(Exec& exec, const TensorView& rows,
                                    const int32_t* order = nullptr) {
  const int64_t length = rows.shape(-1);
  const T* numbers = rows.data<T>();
  auto boxes = exec.template scratch<RotatedBox<T>>(rows.size() / length);
  RotatedBox<T>* box = boxes.get();
  exec.for_each(
      "unpack_boxes", rows.size() / length,
      [=] NF_HD(int64_t i) {
        box[i] = RotatedBox<T>::of(numbers + ((order != nullptr ? order[i] : i) * length), length);
      },
      10);
  return boxes;
}

template <class T, class Exec>
void box_iou_as(Exec& exec, const TensorView& a, const TensorView& b, BoxIouOptions options,
                const TensorView& out) {
  const auto row_boxes = unpack_boxes<T>(exec, a);
  const auto column_boxes = unpack_boxes<T>(exec, b);
  const RotatedBox<T>* rows = row_boxes.get();
  const RotatedBox<T>* columns = column_boxes.get();
  const Divisor width(b.shape(0));
  T* ratios = out.data<T>();
  exec.for_each(
      "box_iou", out.size(),
      [=] NF_HD(int64_t pair) {
        int64_t row = pair;
        const RotatedBox<T>& column = columns[options.aligned ? pair : width.split(row)];
        ratios[pair] =
            options.intersection ? rows[row].shared_volume(column) : rows[row].iou(column);
      },
      10);
}

template <class Exec>
void portable_box_iou(const Context& ctx, const TensorView& a, const TensorView& b,
                      const BoxIouOptions& options, const TensorView& out) {
  Exec exec(ctx);
  out.dtype() == float32 ? box_iou_as<float>(exec, a, b, options, out)
                         : box_iou_as<double>(exec, a, b, options, out);
}

}  // namespace nearfield
