#pragma once

// kNN in a periodic box. Vectors find the wrapped points near a query, cell by cell, and those few
// are measured from the caller's own coordinates. As in tree_select.h, the last query tells how far
// the next will have to look.

#include <array>
#include <bit>
#include <cstdint>

#include "backends/cpu/search/image_buffer.h"
#include "backends/cpu/search/lanes.h"
#include "backends/cpu/search/row_writer.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

template <class T, int kDim>
class ImageSelector {
 public:
  ImageSelector(const SearchProblem<T>& problem, const ImageTreeView<T, kDim>& view,
                const FixedRows<T>& rows, const ImageBuffer<T, kDim>& buffer)
      : problem_(&problem),
        view_(&view),
        rows_(&rows),
        buffer_(buffer),
        margin_(distance_term(
            problem.metric, 1 + (T{2.25} / static_cast<T>(larger<int64_t>(problem.points.dim, 3)) /
                                 std::sqrt(static_cast<T>(rows.k))))) {}

  static int64_t room_for(int64_t k) { return (3 * k) + 32; }

  /// Returns whether the cells were few enough. If not, the row stays empty.
  bool fill_row(int32_t number) {
    Query query(*problem_, view_->boxes, number);
    const T given = query.probe().cutoff.limit;
    bool few = true;
    buffer_.clear();
    for (int tries = 0; query.can_match(); ++tries) {
      const bool whole = tries == kTries || !(guess_ < given);
      query.narrow(whole ? given : guess_, kLargest<int32_t>);
      full_at_ = whole ? rows_->k : room_for(rows_->k);
      buffer_.clear();
      if constexpr (kDim == 3) is_listed_ = list_points(query);
      int cells = 0;
      few = query.for_each_cell_outwards([&](const Shift& cell) {
        visit(query, cell);
        // In a thin box, the guess's margin would reach into many more cells.
        if (++cells == kFewCells && buffer_.size() >= rows_->k) cut(query);
      });
      if (whole || (few && buffer_.size() >= rows_->k)) break;
      guess_ *= 2;
    }
    if (!few) buffer_.clear();
    buffer_.keep_first(Sort::distance, rows_->k);
    guess_ = buffer_.size() == rows_->k ? buffer_.back().distance * margin_ : kInfinity<T>;
    const auto row =
        ImageRow<T, kDim>::of(*problem_, view_->boxes, *rows_, query.probe(), rows_->slots(number));
    buffer_.write(row);
    row.pad(buffer_.size());
    return few;
  }

 private:
  using Query = ImageQuery<T, kDim>;
  using Shift = Query::Shift;
  static constexpr int kTries = 2;
  static constexpr int kFewCells = 9;
  static constexpr int kMostListedCells = 1024;

  void cut(Query& query) {
    buffer_.keep_first(Sort::distance, rows_->k);
    query.narrow(buffer_.back().distance, buffer_.back().index);
    full_at_ = rows_->k + larger<int64_t>(rows_->k / 2, 8);
  }

  NF_INLINE void add(Query& query, const Image<T, kDim>& image) {
    buffer_.add(image);
    if (buffer_.size() >= full_at_) cut(query);
  }

  void visit(Query& query, const Shift& cell) {
    if constexpr (kDim == 3) {
      const auto moved = query.moved_to(cell);
      is_listed_ ? add_points(query, moved, listed_.data(), (1U << num_listed_) - 1)
                 : descend(query, moved, view_->tree.wide_top(), 0);
    } else {
      view_->template visit<true>(query, cell, [&](const auto& image) { add(query, image); });
    }
  }

  NF_INLINE static Site<T> site_of(const Query::Moved& moved) {
    return {moved.position[0], moved.position[1], moved.position[2], 0};
  }

  /// In a thin box, a query meets the same few points in many cells. Returns whether it could list
  /// them all.
  bool list_points(const Query& query) {
    CellRange<kDim> cells;
    if (!(query.reach() > query.thinnest()) || !query.find_cells(query.reach(), cells) ||
        cells.count() > kMostListedCells) {
      return false;
    }
    Box<T> region;
    T limit = 0;
    Shift cell = cells.low;
    do {
      const auto moved = query.moved_to(cell);
      region.include(Box<T>::at(site_of(moved)));
      limit = larger(query.limit_from(moved), limit);
    } while (cells.advance(cell));
    num_listed_ = 0;
    return list_under(query.probe().cloud(), region, limit, view_->tree.wide_top(), 0);
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  bool list_under(Range cloud, const Box<T>& region, T limit, int level, int64_t number) {
    const TreeView<T>& tree = view_->tree;
    LaneMask near = 0;
    NF_UNROLL
    for (int at = 0; at < kLeafSize; at += kLanes<T>) {
      Vec<T> distances;
      if (level < 0) {
        const auto points = SiteLanes<T, kLanes<T>>::of(tree.points + (number * kLeafSize) + at);
        const std::array<Vec<T>, 3> places{points.x, points.y, points.z};
        distances = distances_between<T>(tree.metric, places, places, region);
      } else {
        const BoxBlock<T>& block = tree.block(level, number);
        distances = distances_to_boxes(tree.metric, block.low, block.high, at, region);
      }
      near |= at_most(distances, broadcast(limit)) << at;
    }
    near &= boxes_among(level < 0 ? cloud : tree.nodes_over(cloud, level), number);
    if (level < 0 && num_listed_ + std::popcount(near) > kLeafSize) return false;
    for (; near != 0; near &= near - 1) {
      const int64_t child = (16 * number) + std::countr_zero(near);
      if (level < 0) {
        listed_[num_listed_++] = tree.points[child];
      } else if (!list_under(cloud, region, limit, level - 2, child)) {
        return false;
      }
    }
    return true;
  }

  /// Those of a leaf's worth of sites that are in the mask.
  NF_INLINE void add_points(Query& query, const Query::Moved& moved, const Site<T>* sites,
                            LaneMask mask) {
    const Site<T> from = site_of(moved);
    const Vec<T> limit = broadcast(query.limit_from(moved));
    LaneMask near = 0;
    NF_UNROLL
    for (int at = 0; at < kLeafSize; at += kLanes<T>) {
      if (mask >> at == 0) break;
      const auto points = SiteLanes<T, kLanes<T>>::of(sites + at);
      near |= at_most(distances_of<T>(problem_->metric, points.x - from.x, points.y - from.y,
                                      points.z - from.z),
                      limit)
              << at;
    }
    for (near &= mask; near != 0; near &= near - 1) {
      Image<T, kDim> image{0, sites[std::countr_zero(near)].index, moved.shift};
      if (query.measure(image, view_->shifts[image.index])) add(query, image);
    }
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  void descend(Query& query, const Query::Moved& moved, int level, int64_t number) {
    const BoxBlock<T>& block = view_->tree.block(level, number);
    std::array<T, BoxBlock<T>::kSize> distances;
    box_distances(problem_->metric, block, site_of(moved), distances.data());
    const Vec<T> limit = broadcast(query.limit_from(moved));
    LaneMask left = 0;
    NF_UNROLL
    for (int at = 0; at < BoxBlock<T>::kSize; at += kLanes<T>) {
      left |= at_most(load(&distances[at]), limit) << at;
    }
    for (left &= boxes_among(view_->tree.nodes_over(query.probe().cloud(), level), number);
         left != 0;) {
      int best = std::countr_zero(left);
      for (LaneMask others = left & (left - 1); others != 0; others &= others - 1) {
        const int other = std::countr_zero(others);
        best = distances[other] < distances[best] ? other : best;
      }
      left ^= 1U << best;
      if (!query.reaches(moved, distances[best], block.first[best])) continue;
      if (level > 0) {
        descend(query, moved, level - 2, (16 * number) + best);
      } else {
        const int64_t leaf = (16 * number) + best;
        add_points(query, moved, view_->tree.points + (leaf * kLeafSize),
                   boxes_among(query.probe().cloud(), leaf));
      }
    }
  }

  std::array<Site<T>, kLeafSize> listed_{};
  const SearchProblem<T>* problem_;
  const ImageTreeView<T, kDim>* view_;
  const FixedRows<T>* rows_;
  ImageBuffer<T, kDim> buffer_;
  T margin_;  // by which a guess exceeds the last distance
  T guess_ = kInfinity<T>;
  int64_t full_at_ = 0;
  int num_listed_ = 0;
  bool is_listed_ = false;
};

template <class T, int kDim>
void simd_select_images(Executor& exec, const SearchProblem<T>& problem,
                        const ImageTreeView<T, kDim>& view, const FixedRows<T>& rows) {
  const Tasks tasks = exec.plan(problem.queries.size, clamped<int64_t>(4096 / rows.k, 8, 256));
  const typename ImageBuffer<T, kDim>::Memory buffers(
      exec, ImageSelector<T, kDim>::room_for(rows.k), tasks.num_workers);
  tasks.run([&](int64_t begin, int64_t end, int worker) {
    ImageSelector<T, kDim> selector(problem, view, rows, buffers.get(worker));
    for (int64_t slot = begin; slot < end; ++slot) {
      if (slot + 2 < end) prefetch_fixed_row(rows, view.query_at(slot + 2));
      const int32_t query = view.query_at(slot);
      if (!selector.fill_row(query))
        Executor::atomic_max(&view.boxes.findings->too_many_cells, query + 1);
    }
  });
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
