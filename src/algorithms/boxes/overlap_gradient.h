#pragma once

// The derivatives of an overlap by the first box. The shared area grows by the length of each edge
// within the other box, times the speed at which that part moves outwards.

#include <array>
#include <cstdint>

#include "algorithms/boxes/overlap.h"

namespace nearfield {

/// In the order of a solid box's numbers.
template <class T>
using BoxSlopes = std::array<T, 7>;

/// 1 below the limit, 0 above it, and a half on it.
template <class T>
NF_INLINE T share_below(T value, T limit) {
  return value == limit ? T{0.5} : static_cast<T>(value < limit);
}

/// The part of an edge that is left after cuts, measured from the edge's middle.
template <class T>
struct EdgePart {
  T begin, end;
  T weight = 1;

  /// To where `middle + s * direction` is within `half` of zero.
  NF_INLINE void cut(T middle, T direction, T half) {
    if (direction == 0) {
      weight *= share_below(absolute(middle), half);
      return;
    }
    const T first = (-half - middle) / direction;
    const T second = (half - middle) / direction;
    begin = larger(begin, smaller(first, second));
    end = smaller(end, larger(first, second));
  }

  [[nodiscard]] NF_INLINE T length() const { return larger<T>(end - begin, 0) * weight; }
};

template <class T>
NF_INLINE BoxSlopes<T> slopes_of_area(const RotatedBox<T>& box, const RotatedBox<T>& other) {
  const auto frame = Turn<T>::by(other.angle);
  const T x = frame.along(box.x - other.x, box.y - other.y);
  const T y = frame.across(box.x - other.x, box.y - other.y);
  auto normal = Turn<T>::by(box.angle - other.angle);
  std::array<T, 4> lengths{};
  T by_angle = 0;
  for (int side = 0; side < 4; ++side) {
    const T outwards = side % 2 == 0 ? box.half_x : box.half_y;
    const T half = side % 2 == 0 ? box.half_y : box.half_x;
    EdgePart<T> part{.begin = -half, .end = half};
    part.cut(x + (outwards * normal.cos), -normal.sin, other.half_x);
    part.cut(y + (outwards * normal.sin), normal.cos, other.half_y);
    lengths[side] = part.length();
    if (lengths[side] > 0) by_angle -= lengths[side] * (part.begin + part.end) / 2;
    normal = {-normal.sin, normal.cos};
  }
  const auto back = Turn<T>::by(-box.angle);
  const T along = lengths[0] - lengths[2];
  const T across = lengths[1] - lengths[3];
  return {back.along(along, across),
          back.across(along, across),
          0,
          (lengths[0] + lengths[2]) / 2,
          (lengths[1] + lengths[3]) / 2,
          0,
          by_angle};
}

template <class T>
NF_OUTLINE BoxSlopes<T> slopes_of_overlap(const RotatedBox<T>& box, const RotatedBox<T>& other,
                                          bool intersection) {
  const T height = box.shared_height(other);
  const T area = height > 0 ? box.shared_area(other) : 0;
  if (!(area > 0)) return {};
  BoxSlopes<T> slopes = slopes_of_area(box, other);
  for (T& slope : slopes) slope *= height;
  const T rise = other.bottom - box.bottom;
  slopes[5] = area * share_below(box.height - rise, other.height);
  slopes[2] = slopes[5] - (area * share_below<T>(rise, 0));
  if (intersection) return slopes;
  const T shared = area * height;
  const T joined = box.both_volumes(other) - shared;
  const T ratio = shared / joined;
  const BoxSlopes<T> of_volume{
      0, 0, 0, 2 * box.half_y * box.height, 2 * box.half_x * box.height, box.area(), 0};
  for (int i = 0; i < 7; ++i)
    slopes[i] = (slopes[i] + (ratio * (slopes[i] - of_volume[i]))) / joined;
  return slopes;
}

template <class T, class Exec>
void box_iou_backward_as(Exec& exec, const TensorView& out_gradient, const TensorView& a,
                         const TensorView& b, BoxIouOptions options, const TensorView& out) {
  const auto row_boxes = unpack_boxes<T>(exec, a);
  const auto column_boxes = unpack_boxes<T>(exec, b);
  const RotatedBox<T>* rows = row_boxes.get();
  const RotatedBox<T>* columns = column_boxes.get();
  const int64_t width = options.aligned ? 1 : b.shape(0);
  const int64_t length = a.shape(1);
  const T* weights = out_gradient.data<T>();
  T* gradient = out.data<T>();
  exec.for_each(
      "box_iou_backward", a.shape(0),
      [=] NF_HD(int64_t row) {
        const RotatedBox<T> box = rows[row];
        BoxSlopes<T> sums{};
        for (int64_t column = 0; column < width; ++column) {
          const RotatedBox<T>& other = columns[options.aligned ? row : column];
          if (!box.is_near(other)) continue;
          const BoxSlopes<T> slopes = slopes_of_overlap(box, other, options.intersection);
          for (int i = 0; i < 7; ++i)
            sums[i] = add_in_order(sums[i], slopes[i] * weights[(row * width) + column]);
        }
        // NOLINTNEXTLINE(misc-const-correctness): it is written below
        T* to = gradient + (row * length);
        for (int i = 0; i < 7; ++i) {
          if (length == 7 || i % 3 != 2) *to++ = sums[i];
        }
      },
      100 + (5 * width));
}

template <class Exec>
void portable_box_iou_backward(const Context& ctx, const TensorView& out_gradient,
                               const TensorView& a, const TensorView& b,
                               const BoxIouOptions& options, const TensorView& out) {
  Exec exec(ctx);
  out.dtype() == float32 ? box_iou_backward_as<float>(exec, out_gradient, a, b, options, out)
                         : box_iou_backward_as<double>(exec, out_gradient, a, b, options, out);
}

}  // namespace nearfield
