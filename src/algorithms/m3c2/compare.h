#pragma once

// M3C2: the cylinder of each core point walks the tree of one survey, and then that of the other.

#include <cmath>
#include <cstdint>

#include "algorithms/m3c2/cylinder.h"
#include "algorithms/search/tree.h"
#include "core/backend.h"

namespace nearfield {

/// One survey's part.
template <class T>
struct Soundings {
  TreeView<T> tree;
  Range cloud;
  const T* normals;
  T radius, half_length;
  int32_t* counts;
  T* means;
  T* spreads;

  [[nodiscard]] NF_INLINE Cylinder<T> cylinder(int64_t slot) const {
    const Site<T> core = tree.queries[slot];
    return {core, normals + (int64_t{3} * core.index), radius, half_length};
  }

  NF_INLINE void store(int64_t slot, const HeightSums<T>& sums) const {
    const int32_t core = tree.queries[slot].index;
    counts[core] = sums.count;
    means[core] = sums.mean();
    spreads[core] = sums.spread();
  }
};

struct PortableCylinders {
  template <class T>
  NF_INLINE static HeightSums<T> sum(const Soundings<T>& job, const Cylinder<T>& cylinder) {
    HeightSums<T> sums;
    job.tree.for_each_leaf(
        job.cloud, [&](const Box<T>& box) { return cylinder.may_touch(box); },
        [&](Range leaf) {
          // A leaf's terms are summed apart, which keeps the error of a long sum small.
          T sum = 0;
          T squares = 0;
          for (int64_t at = leaf.begin; at < leaf.end; ++at) {
            const Site<T> point = job.tree.points[at];
            T height;
            T aside;
            cylinder.locate(point.x, point.y, point.z, height, aside);
            if (!(aside <= cylinder.squared_radius && absolute(height) < cylinder.half_length))
              continue;
            if (sums.count++ == 0) sums.origin = height;
            sum += height - sums.origin;
            squares += (height - sums.origin) * (height - sums.origin);
          }
          sums.sum += sum;
          sums.squares += squares;
        });
    return sums;
  }

  template <class T, class Exec>
  static void run(Exec& exec, const Soundings<T>& job, int64_t num_cores) {
    exec.for_each(
        "sound_cylinders", num_cores,
        [=] NF_HD(int64_t slot) {
          allow_interruption();
          const Cylinder<T> cylinder = job.cylinder(slot);
          job.store(slot, cylinder.exists() ? sum(job, cylinder) : HeightSums<T>{});
        },
        1000);
  }
};

template <class Cylinders, class T, class Exec>
void compare_surveys(Exec& exec, const M3c2Args& args) {
  const M3c2Result& out = args.out;
  const int64_t num_cores = out.distance.size();
  // These two hold the means at first.
  T* distances = out.distance.data<T>();
  T* levels = out.lod.data<T>();
  const auto sound = [&](const SearchArgs& survey, const Tensor& counts, T* means,
                         const Tensor& spreads) {
    const Tree<T> tree = build_tree(exec, SearchProblem<T>::of(survey), nullptr);
    const Soundings<T> job{.tree = tree.view,
                           .cloud = {0, survey.points.size},
                           .normals = out.normal.data<T>(),
                           .radius = static_cast<T>(args.radius),
                           .half_length = static_cast<T>(args.half_length),
                           .counts = counts.data<int32_t>(),
                           .means = means,
                           .spreads = spreads.data<T>()};
    Cylinders::run(exec, job, num_cores);
  };
  sound(args.compared, out.count, distances, out.spread);
  sound(args.reference, out.reference_count, levels, out.reference_spread);

  const int32_t* counts = out.count.data<int32_t>();
  const int32_t* reference_counts = out.reference_count.data<int32_t>();
  const T* spreads = out.spread.data<T>();
  const T* reference_spreads = out.reference_spread.data<T>();
  auto* significant = out.significant.data<bool>();
  const auto error = static_cast<T>(args.registration_error);
  constexpr auto kDeviations = static_cast<T>(1.96);  // that hold 95% of a normal distribution
  exec.for_each(
      "detect_change", num_cores,
      [=] NF_HD(int64_t i) {
        const auto variance = [](T spread, int32_t count) {
          return spread * spread / static_cast<T>(count);
        };
        const T both =
            variance(spreads[i], counts[i]) + variance(reference_spreads[i], reference_counts[i]);
        distances[i] -= levels[i];
        levels[i] = kDeviations * (std::sqrt(both) + error);
        significant[i] = absolute(distances[i]) > levels[i];
      },
      5);
}

/// `Cylinders` has the `run` of PortableCylinders.
template <class Exec, class Cylinders>
void m3c2_by(const Context& ctx, const M3c2Args& args) {
  Exec exec(ctx);
  with_coordinate_type(args.compared.points,
                       [&]<class T>(T) { compare_surveys<Cylinders, T>(exec, args); });
}

}  // namespace nearfield
