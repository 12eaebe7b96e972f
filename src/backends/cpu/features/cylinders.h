#pragma once

// The cylinders of M3C2, against a vector of boxes or points at a time.

#include <array>
#include <bit>
#include <cstdint>

#include "algorithms/m3c2/compare.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/search/lanes.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

template <class T>
class CylinderWalk {
 public:
  CylinderWalk(const Soundings<T>& job, int64_t slot) : job_(&job), cylinder_(job.cylinder(slot)) {}

  HeightSums<T> sum() {
    if (!cylinder_.exists()) return {};
    descend(job_->tree.wide_top(), 0);
    add_leaves();
    return {count_, origin_, sum_of_lanes<T>(sums_), sum_of_lanes<T>(squares_)};
  }

 private:
  static constexpr int kMostLeaves = 64;

  /// As `Cylinder::may_touch`.
  [[nodiscard]] NF_INLINE LaneMask touched(const BoxBlock<T>& block) const {
    LaneMask found = 0;
    NF_UNROLL
    for (int at = 0; at < BoxBlock<T>::kSize; at += kLanes<T>) {
      Vec<T> enters = broadcast(-cylinder_.half_length);
      Vec<T> leaves = broadcast(cylinder_.half_length);
      NF_UNROLL
      for (int i = 0; i < 3; ++i) {
        const T per_unit = cylinder_.per_unit[i];
        const T growth = per_unit < 0 ? -cylinder_.growth[i] : cylinder_.growth[i];
        const Vec<T> near = load(&(per_unit < 0 ? block.high : block.low)[i][at]);
        const Vec<T> far = load(&(per_unit < 0 ? block.low : block.high)[i][at]);
        const Vec<T> exit = ((far - cylinder_.centre[i]) + growth) * per_unit;
        enters = lane_max(((near - cylinder_.centre[i]) - growth) * per_unit, enters);
        leaves = exit < leaves ? exit : leaves;
      }
      found |= at_most(enters, leaves) << at;
    }
    return found;
  }

  void descend(int level, int64_t number) {  // NOLINT(misc-no-recursion)
    const TreeView<T>& tree = job_->tree;
    LaneMask left = touched(tree.block(level, number)) &
                    boxes_among(tree.nodes_over(job_->cloud, level), number);
    for (; left != 0; left &= left - 1) {
      const int64_t child = (16 * number) + std::countr_zero(left);
      if (level > 0) {
        descend(level - 2, child);
      } else {
        leaves_[num_leaves_++] = static_cast<int32_t>(child);
      }
    }
    if (num_leaves_ > kMostLeaves - BoxBlock<T>::kSize) add_leaves();
  }

  void add_leaves() {
    allow_interruption();
    const Cylinder<T> cylinder = cylinder_;  // which no store can change
    const Vec<T> never = broadcast(kNaN<T>);
    Vec<T> sums{};
    Vec<T> squares{};
    for (int i = 0; i < num_leaves_; ++i) {
      const Site<T>* sites = job_->tree.points + (int64_t{leaves_[i]} * kLeafSize);
      NF_UNROLL
      for (int at = 0; at < kLeafSize; at += kLanes<T>) {
        const auto points = SiteLanes<T>::of(sites + at);
        Vec<T> height;
        Vec<T> aside;
        cylinder.locate(points.x, points.y, points.z, height, aside);
        aside = magnitude<T>(height) < cylinder.half_length ? aside : never;
        const LaneMask inside = at_most(aside, broadcast(cylinder.squared_radius));
        if (count_ == 0 && inside != 0) origin_ = height[std::countr_zero(inside)];
        count_ += count_lanes(inside);
        height = aside <= cylinder.squared_radius ? height - origin_ : Vec<T>{};
        sums += height;
        squares += height * height;
      }
    }
    sums_ += sums;
    squares_ += squares;
    num_leaves_ = 0;
  }

  Vec<T> sums_{}, squares_{};
  const Soundings<T>* job_;
  Cylinder<T> cylinder_;
  std::array<int32_t, kMostLeaves> leaves_;
  int num_leaves_ = 0;
  int32_t count_ = 0;
  T origin_ = 0;
};

struct SimdCylinders {
  template <class T>
  static void run(Executor& exec, const Soundings<T>& job, int64_t num_cores) {
    exec.for_blocks(num_cores, 256, [&](int64_t begin, int64_t end, int) {
      for (int64_t slot = begin; slot < end; ++slot)
        job.store(slot, CylinderWalk<T>(job, slot).sum());
    });
  }
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
