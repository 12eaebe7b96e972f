#pragma once

// Which points are in which boxes. A work item takes a run of points and 64 boxes, of which a sieve
// leaves few to test. It counts the points in each box, and once it knows their places in the
// result, it lists them.

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "algorithms/bits.h"
#include "algorithms/boxes/overlap.h"
#include "algorithms/boxes/sieve.h"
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

/// Each holds the points that its box does.
template <class T>
struct FrameFootprints {
  const BoxFrame<T>* frames;
  T margin;

  [[nodiscard]] NF_INLINE T centre(int64_t i, int64_t axis) const {
    return axis == 0 ? frames[i].box.x : frames[i].box.y;
  }

  NF_INLINE Footprint<T> operator()(int64_t i) const {
    const BoxFrame<T>& frame = frames[i];
    const T half_x = frame.box.half_x + margin;
    const T half_y = frame.box.half_y + margin;
    const T cos = absolute(frame.turn.cos);
    const T sin = absolute(frame.turn.sin);
    const T rounding = ((half_x + half_y) / 1024) + std::numeric_limits<T>::min();
    return {
        {frame.box.x, frame.box.y},
        {(cos * half_x) + (sin * half_y) + rounding, (sin * half_x) + (cos * half_y) + rounding}};
  }
};

/// The boxes of all clouds, ready to be searched.
template <class T>
struct FramedBoxes {
  Scratch<BoxFrame<T>> frames;
  SievedBoxes<T, FrameFootprints<T>> sieve;

  template <class Exec>
  FramedBoxes(Exec& exec, const TensorView& rows, T margin)
      : frames(frame_boxes<T>(exec, rows)),
        sieve(exec, num_clouds(rows), rows.shape(-2), {frames.get(), margin}) {
    sieve.add(exec, Range{0, num_clouds(rows) * sieve.view.num_words});
  }

  static int64_t num_clouds(const TensorView& rows) { return rows.ndim() == 3 ? rows.shape(0) : 1; }
};

/// The work items, and where their pairs go. Boxes and points are counted through all clouds.
template <class T>
struct BoxRuns {
  const BoxFrame<T>* frames;
  BoxSieve<T> sieve;
  const T* points;
  const SlabSpan* spans;                     ///< Of the points.
  int64_t num_points, run_length, num_runs;  ///< Of one cloud.
  int64_t num_items;
  T margin;
  /// For each box and run: the number of its pairs, then the slot of the next. The total follows.
  int64_t* slots;

  [[nodiscard]] NF_INLINE int64_t first_slot(int64_t box) const { return slots[box * num_runs]; }

  /// Calls `visit(box, point, slot)` for an item's pairs, by rising point. `slot` is their entry of
  /// `slots`.
  template <class Visit>
  NF_INLINE void for_each_pair(int64_t item, Visit visit) const {
    const int64_t run = item / sieve.num_words % num_runs;
    const int64_t cloud = item / sieve.num_words / num_runs;
    const int64_t number = item % sieve.num_words;
    const auto& word = sieve.word(cloud, number);
    const int64_t first_box = (cloud * sieve.num_boxes) + (64 * number);
    const int64_t end = (cloud * num_points) + smaller((run + 1) * run_length, num_points);
    for (int64_t point = (cloud * num_points) + (run * run_length); point < end; ++point) {
      for (uint64_t left = word.meeting(spans[point]); left != 0;) {
        const int64_t box = first_box + pop_bit(left);
        if (frames[box].holds(points + (3 * point), margin)) {
          visit(box, point, slots[(box * num_runs) + run]);
        }
      }
    }
  }
};

/// Owns the memory behind BoxRuns, whose pairs it has counted and given their slots.
template <class T>
struct BoxPairs {
  FramedBoxes<T> boxes;
  Scratch<SlabSpan> spans;
  Scratch<int64_t> slots;
  BoxRuns<T> view;

  template <class Exec>
  BoxPairs(Exec& exec, const TensorView& cloud, const TensorView& rows, T margin)
      : boxes(exec, rows, margin), spans(exec.template scratch<SlabSpan>(cloud.size() / 3)) {
    constexpr int64_t kShortestRun = Exec::kIsCpu ? 1024 : 32;
    constexpr int64_t kMostSlots = Exec::kIsCpu ? 1 << 17 : 1 << 22;
    const int64_t num_boxes = rows.size() / 7;
    const int64_t num_points = cloud.shape(-2);
    const int64_t run_length = larger(
        kShortestRun, ceil_div(num_points, ceil_div(kMostSlots, larger<int64_t>(num_boxes, 1))));
    const auto num_runs = larger<int64_t>(ceil_div(num_points, run_length), 1);
    slots = exec.template scratch<int64_t>((num_boxes * num_runs) + 1);
    view = {.frames = boxes.frames.get(),
            .sieve = boxes.sieve.view,
            .points = cloud.data<T>(),
            .spans = spans.get(),
            .num_points = num_points,
            .run_length = run_length,
            .num_runs = num_runs,
            .num_items = boxes.num_clouds(rows) * num_runs * boxes.sieve.view.num_words,
            .margin = margin,
            .slots = slots.get()};
    count(exec, cloud.size() / 3, num_boxes * num_runs);
  }

  template <class Exec>
  void count(Exec& exec, int64_t all_points, int64_t num_slots) const {
    const BoxRuns<T> runs = view;
    const Divisor per_cloud(runs.num_points);
    SlabSpan* span = spans.get();
    exec.for_each(
        "span_points", all_points,
        [=] NF_HD(int64_t i) {
          span[i] = runs.sieve.span_of(per_cloud.divide(i), runs.points + (3 * i));
        },
        20);
    exec.zero(runs.slots, (num_slots + 1) * sizeof(int64_t));
    exec.for_each(
        "count_box_points", runs.num_items,
        [=] NF_HD(int64_t item) {
          runs.for_each_pair(item, [](int64_t, int64_t, int64_t& count) { ++count; });
        },
        4 * runs.run_length);
    exec.prefix_sums(runs.slots, runs.slots, num_slots);
  }
};

template <class T, class Exec>
void points_in_boxes_as(Exec& exec, const TensorView& cloud, const TensorView& rows,
                        const BoxContents& out) {
  const BoxPairs<T> pairs(exec, cloud, rows, T{0});
  const BoxRuns<T> runs = pairs.view;
  const int64_t num_boxes = out.counts.size();
  const int64_t nsample = out.values.shape(-1);
  const auto memory = exec.template scratch<int64_t>(num_boxes);
  int64_t* starts = memory.get();
  auto* indices = out.values.data<int64_t>();
  auto* counts = out.counts.data<int64_t>();
  exec.for_each("count_in_boxes", num_boxes, [=] NF_HD(int64_t box) {
    starts[box] = runs.first_slot(box);
    counts[box] = smaller(runs.first_slot(box + 1) - starts[box], nsample);
  });
  const Divisor per_cloud(runs.num_points);
  exec.for_each(
      "list_box_points", runs.num_items,
      [=] NF_HD(int64_t item) {
        runs.for_each_pair(item, [&](int64_t box, int64_t point, int64_t& slot) {
          const int64_t column = slot++ - starts[box];
          if (column < nsample) indices[(box * nsample) + column] = per_cloud.split(point);
        });
      },
      4 * runs.run_length);
  const Divisor width(nsample);
  exec.for_each("repeat_box_points", out.values.size(), [=] NF_HD(int64_t at) {
    int64_t box = at;
    const int64_t column = width.split(box);
    const int64_t count = counts[box];
    if (column >= count) indices[at] = count > 0 ? indices[at - column + (column % count)] : -1;
  });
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
  const FramedBoxes<T> boxes(exec, rows, T{0});
  const BoxFrame<T>* frames = boxes.frames.get();
  const BoxSieve<T> sieve = boxes.sieve.view;
  const T* points = cloud.data<T>();
  const Divisor per_cloud(cloud.shape(-2));
  auto* found = out.data<int64_t>();
  exec.for_each(
      "containing_box", out.size(),
      [=] NF_HD(int64_t i) {
        const int64_t own = per_cloud.divide(i);
        const std::array<T, 3> point{points[3 * i], points[(3 * i) + 1], points[(3 * i) + 2]};
        const SlabSpan span = sieve.span_of(own, point.data());
        int64_t first = -1;
        for (int64_t word = 0; word < sieve.num_words && first < 0; ++word) {
          for (uint64_t left = sieve.word(own, word).meeting(span); left != 0 && first < 0;) {
            const int64_t box = (64 * word) + pop_bit(left);
            if (frames[(own * sieve.num_boxes) + box].holds(point.data())) first = box;
          }
        }
        found[i] = first;
      },
      30 + (4 * sieve.num_words));
}

template <class Exec>
void portable_containing_box(const Context& ctx, const TensorView& points, const TensorView& boxes,
                             const TensorView& out) {
  Exec exec(ctx);
  points.dtype() == float32 ? containing_box_as<float>(exec, points, boxes, out)
                            : containing_box_as<double>(exec, points, boxes, out);
}

}  // namespace nearfield
