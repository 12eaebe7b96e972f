#pragma once

// The cells around a query. Those along the first axis follow each other, and so make one run of
// the sorted points.

#include <array>
#include <cmath>
#include <cstdint>

#include "algorithms/wide/cells.h"

namespace nearfield {

/// Goes through the runs of cells in the box around a ball, on a grid of up to `kAxes`.
template <class T, int kAxes = kMostCellAxes>
class BoxRuns {
 public:
  /// The query's coordinates lie `step` apart.
  NF_INLINE BoxRuns(const WideCells<T>& cells, int64_t cloud, const T* query, int64_t step,
                    Metric metric, T radius)
      : cells_(&cells), first_(static_cast<int32_t>(cloud * cells.per_cloud)) {
    const T reach = axis_reach(metric, radius);
    NF_UNROLL_ON_DEVICES
    for (int i = 0; i < kAxes; ++i) {
      if (i >= cells.num_axes) break;
      const auto& axis = cells.axes[i];
      const CellSpan span = axis.span(axis.place(query[axis.number * step]), reach);
      first_ += span.first * axis.stride;
      left_[i] = more_[i] = span.last - span.first;
    }
  }

  /// `starts` has the first position of each cell.
  [[nodiscard]] NF_INLINE Run positions(const uint32_t* starts) const {
    return {.begin = starts[first_], .end = starts[first_ + more_[0] + 1]};
  }

  /// Returns whether there is another.
  NF_INLINE bool advance() {
    NF_UNROLL_ON_DEVICES
    for (int i = 1; i < kAxes; ++i) {
      const bool carries = left_[i] == 0;
      first_ += (carries ? -more_[i] : 1) * cells_->axes[i].stride;
      left_[i] = carries ? more_[i] : left_[i] - 1;
      if (!carries) return true;
    }
    return false;
  }

 private:
  const WideCells<T>* cells_;
  int32_t first_;                               // cell of the run
  std::array<int32_t, kAxes> more_{}, left_{};  // cells on each axis
};

/// The same for only those that the ball touches, which on many axes are far fewer. From the last
/// axis to the first, each cell uses up some of the radius, and the next axis has what is left.
template <class T>
class BallRuns {
 public:
  NF_INLINE BallRuns(const WideCells<T>& cells, int64_t cloud, const T* query, int64_t step,
                     Metric metric, T radius)
      : cells_(&cells),
        reach_(axis_reach(metric, radius)),
        per_reach_(metric == Metric::linf ? 0 : 1 / reach_),
        line_(static_cast<int32_t>(cloud * cells.per_cloud)) {
    NF_UNROLL_ON_DEVICES
    for (int i = 0; i < kMostCellAxes; ++i) {
      if (i >= cells.num_axes) break;
      places_[i] = cells.axes[i].place(query[cells.axes[i].number * step]);
    }
    move(cells.num_axes);
  }

  [[nodiscard]] NF_INLINE Run positions(const uint32_t* starts) const {
    const CellSpan span = span_on(0);
    return {.begin = starts[line_ + span.first], .end = starts[line_ + span.last + 1]};
  }

  NF_INLINE bool advance() {
    int moving = 0;
    NF_UNROLL_ON_DEVICES
    for (int i = 1; i < kMostCellAxes; ++i) {
      if (spans_[i].first == spans_[i].last) continue;
      moving = i;
      break;
    }
    if (moving > 0) move(moving);
    return moving > 0;
  }

 private:
  [[nodiscard]] NF_INLINE CellSpan span_on(int i) const {
    return cells_->axes[i].span(places_[i], std::sqrt(larger(1 - used_[i + 1], T{0})) * reach_);
  }

  /// To the next cell on one axis, and the first on those before it.
  NF_INLINE void move(int moving) {
    NF_UNROLL_ON_DEVICES
    for (int i = kMostCellAxes - 1; i > 0; --i) {
      if (i > moving || i >= cells_->num_axes) continue;
      const auto& axis = cells_->axes[i];
      const CellSpan span =
          i == moving ? CellSpan{spans_[i].first + 1, spans_[i].last} : span_on(i);
      line_ += (span.first - spans_[i].first) * axis.stride;
      spans_[i] = span;
      const T inside = places_[i] - static_cast<T>(span.first);
      const T gap = larger(larger(-inside, inside - 1) - axis.margin, T{0});
      const T share = gap * axis.cell_width * per_reach_;
      used_[i] = used_[i + 1] + (share * share);
    }
  }

  const WideCells<T>* cells_;
  T reach_, per_reach_;
  int32_t line_;  // its first cell
  std::array<T, kMostCellAxes> places_{};
  std::array<T, kMostCellAxes + 1> used_{};      // of the reach's square, from each axis on
  std::array<CellSpan, kMostCellAxes> spans_{};  // of the cells to go, with the current one
};

}  // namespace nearfield
