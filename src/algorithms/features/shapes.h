#pragma once

// From the moments of each neighbourhood to its features.

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "algorithms/features/eigen.h"
#include "algorithms/features/moments.h"
#include "core/feature_args.h"

namespace nearfield {

template <class T>
class Shapes {
 public:
  Shapes(const FeatureArgs& args, const Moments<T>* moments)
      : queries_(Clouds<T>::of(args.queries ? *args.queries : args.points)),
        moments_(moments),
        out_(args.out),
        min_neighbors_(args.min_neighbors),
        pdal_(args.convention == FeatureConvention::pdal),
        has_viewpoint_(args.viewpoint.has_value()) {
    for (int axis = 0; axis < 3 && args.viewpoint; ++axis) {
      viewpoint_.at(axis) = static_cast<T>(args.viewpoint->at(axis));
    }
  }

  /// Writes the features of `kCount` queries from `first` on, as far as there are any.
  template <int kCount>
  NF_INLINE void describe(int64_t first) const {
    Eigensystems<T, kCount> systems;
    std::array<T, kCount> traces;
    for (int i = 0; i < kCount; ++i) {
      traces[i] = set_up(systems, i, moments_[smaller<int64_t>(first + i, queries_.size - 1)]);
    }
    systems.solve();
    for (int i = 0; i < kCount && first + i < queries_.size; ++i) {
      const Moments<T>& moments = moments_[first + i];
      const bool has_shape = moments.count >= min_neighbors_ && traces[i] > 0;
      Axes axes;
      for (int row = 0; row < 3; ++row) {
        axes.values[row] = has_shape ? larger(systems.values[row][i], T{0}) * traces[i] : kNaN<T>;
        for (int axis = 0; axis < 3; ++axis) {
          axes.vectors[row][axis] = has_shape ? systems.vectors[row][axis][i] : kNaN<T>;
        }
      }
      if (auto* counts = out<int32_t>(Feature::neighbors)) counts[first + i] = moments.count;
      if (T* reach = out(Feature::reach)) reach[first + i] = std::sqrt(moments.farthest);
      write_scalars(first + i, axes);
      write_vectors(first + i, axes);
    }
  }

 private:
  using Vector = std::array<T, 3>;

  struct Axes {
    Vector values;
    std::array<Vector, 3> vectors;
  };

  template <class Element = T>
  [[nodiscard]] NF_INLINE Element* out(Feature feature) const {
    return static_cast<Element*>(out_[static_cast<int>(feature)]);
  }

  /// Sets matrix i to the covariance over its trace, and returns that trace.
  template <int kCount>
  NF_INLINE T set_up(Eigensystems<T, kCount>& systems, int i, const Moments<T>& moments) const {
    const auto count = static_cast<T>(larger(moments.count, 2));
    const std::array<T, kNumSums>& sums = moments.sums;
    const T share = 1 / count;
    const auto centred = [&](int product, int a, int b) {
      return sums[product] - (sums[a] * share * sums[b]);
    };
    const Vector diagonal{centred(3, 0, 0), centred(4, 1, 1), centred(5, 2, 2)};
    const Vector others{centred(8, 1, 2), centred(7, 0, 2), centred(6, 0, 1)};
    const T total = diagonal[0] + diagonal[1] + diagonal[2];
    // Of points that coincide away from the query, only the rounding of the sums is left.
    const T noise = 2 * smaller(count, T{256}) * std::numeric_limits<T>::epsilon() *
                    (sums[3] + sums[4] + sums[5]);
    const bool spreads = moments.count > 1 && total > noise && is_finite(1 / total);
    const T scale = spreads ? 1 / total : T{0};
    for (int row = 0; row < 3; ++row) {
      systems.values[row][i] = diagonal[row] * scale;
      systems.off_diagonal[row][i] = others[row] * scale;
    }
    return spreads ? total / (pdal_ ? count - 1 : count) : T{0};
  }

  NF_INLINE void write_scalars(int64_t query, const Axes& axes) const {
    Vector l = axes.values;
    const T sum = l[0] + l[1] + l[2];
    for (int row = 0; row < 3 && pdal_; ++row) l[row] = std::sqrt(l[row]);
    const T middle = l[1] / l[0];
    const T least = l[2] / l[0];
    if (T* to = out(Feature::linearity)) to[query] = 1 - middle;
    if (T* to = out(Feature::planarity)) to[query] = middle - least;
    if (T* to = out(Feature::sphericity)) to[query] = least;
    if (T* to = out(Feature::anisotropy)) to[query] = 1 - least;
    // The product of the three would leave float32's range for millimetres in kilometres.
    if (T* to = out(Feature::omnivariance)) to[query] = l[0] * std::cbrt(middle * least);
    if (T* to = out(Feature::surface_variation)) to[query] = l[2] / sum;
    if (T* to = out(Feature::eigenentropy)) {
      T entropy = 0;
      for (const T value : l) entropy -= value == 0 ? T{0} : value * std::log(value);
      to[query] = entropy;
    }
    if (T* to = out(Feature::verticality)) to[query] = verticality(l, axes.vectors);
  }

  [[nodiscard]] NF_INLINE T verticality(const Vector& weights,
                                        const std::array<Vector, 3>& vectors) const {
    // Rounding can leave a unit vector's entry just above 1. NaN passes.
    if (!pdal_) return 1 - smaller(T{1}, absolute(vectors[2][2]));
    Vector sum{};
    for (int row = 0; row < 3; ++row) {
      for (int axis = 0; axis < 3; ++axis) sum[axis] += weights[row] * absolute(vectors[row][axis]);
    }
    return sum[2] / std::sqrt(distance_of(Metric::l2, sum[0], sum[1], sum[2]));
  }

  NF_INLINE void write_vectors(int64_t query, const Axes& axes) const {
    if (T* to = out(Feature::eigenvalues)) {
      for (int row = 0; row < 3; ++row) to[(3 * query) + row] = axes.values[row];
    }
    T* to = out(Feature::normal);
    if (to == nullptr) return;
    const Vector& normal = axes.vectors[2];
    T side = 0;
    for (int axis = 0; axis < 3 && has_viewpoint_; ++axis) {
      side += (viewpoint_[axis] - queries_.row(query)[axis]) * normal[axis];
    }
    for (int axis = 2; axis >= 0; --axis) side = side == 0 ? normal[axis] : side;
    // Subtracting from zero makes no negative zero.
    for (int axis = 0; axis < 3; ++axis) {
      to[(3 * query) + axis] = side < 0 ? 0 - normal[axis] : normal[axis];
    }
  }

  Clouds<T> queries_;
  const Moments<T>* moments_;
  std::array<void*, kNumFeatures> out_;
  int64_t min_neighbors_;
  Vector viewpoint_{};
  bool pdal_;
  bool has_viewpoint_;
};

}  // namespace nearfield
