#pragma once

// The gradients of positions and importances. A row contributes
//   importance / normalizer * sum over its pairs of weight * point importance * response
// to the loss, where weight = neighbors_importance * window, and the normalizer sums the weights.

#include <cstdint>
#include <optional>

#include "algorithms/conv/dual.h"
#include "algorithms/conv/problem.h"
#include "algorithms/conv/response.h"

namespace nearfield {

/// Finds a list's pairs in the caller's list, which is either the same or its transpose.
struct CallerSlots {
  IndexArray order;
  int64_t num_pairs;

  static CallerSlots of(const std::optional<Tensor>& order, int64_t num_pairs) {
    return {.order = order ? IndexArray::of(*order) : IndexArray{}, .num_pairs = num_pairs};
  }

  /// The order may come from the caller, unchecked.
  [[nodiscard]] NF_INLINE int64_t at(int64_t pair) const {
    return order.data != nullptr ? clamped<int64_t>(order.get(pair), 0, num_pairs - 1) : pair;
  }
};

/// A pair's window, and the gradient in u of its response.
template <class T>
struct OffsetSlopes {
  Dual<T> window;
  Vec3<T> response;

  NF_INLINE static OffsetSlopes of(const Sampler<T>& sampler, const Vec3<T>& u,
                                   const PairResponse<T>& per_cell) {
    const Vec3<Dual<T>> seed{{u.x, {1, 0, 0}}, {u.y, {0, 1, 0}}, {u.z, {0, 0, 1}}};
    const Dual<T> r_squared = (seed.x * seed.x) + (seed.y * seed.y) + (seed.z * seed.z);
    const Dual<T> window = sampler.windowed ? poly6(r_squared) : Dual<T>(1);
    if (sampler.nearest) return {.window = window, .response = {}};

    const Vec3<Dual<T>> cube = map_to_cube<DualSteps>(sampler.mapping, seed);
    const auto along = [](const FilterAxis<T>& axis, const Dual<T>& in_cube, T slope) {
      const T position = axis.position(in_cube.value, false);
      const bool moves = position > axis.low && position < axis.high;
      return moves ? in_cube.through(0, slope * axis.scale) : Dual<T>(0);
    };
    const Dual<T> total = along(sampler.axes.x, cube.x, per_cell.x) +
                          along(sampler.axes.y, cube.y, per_cell.y) +
                          along(sampler.axes.z, cube.z, per_cell.z);
    return {.window = window, .response = total.slope};
  }
};

/// Where the gradients of one set of points go. Either may be null.
template <class T>
struct PointGradients {
  T* points;
  T* importance;

  NF_INLINE void store(int64_t point, const PairResponse<T>& sums) const {
    if (importance != nullptr) importance[point] = sums.value;
    if (points == nullptr) return;
    points[3 * point] = sums.x;
    points[(3 * point) + 1] = sums.y;
    points[(3 * point) + 2] = sums.z;
  }
};

template <class T, class P>
struct ChainRule {
  ConvGeometry<T, P> geometry;
  bool normalize;
  CallerSlots slots;
  PairResponse<T>* pairs;
  PointGradients<T> rows;
  T* pair_gradients;  ///< May be null.

  /// The output's part of the loss, before its importance and normalizer.
  [[nodiscard]] NF_INLINE T raw_loss(const OutputRow<P>& row) const {
    const Sampler<T> weights = geometry.weigher();
    return sum_in_blocks<T>(row.pairs, [&](int64_t pair) {
      const Tap<T> tap = geometry.tap(weights, row, pair);
      if (tap.point < 0) return T{0};
      return tap.sample.weight * geometry.point_importance(tap.point) * pairs[slots.at(pair)].value;
    });
  }

  NF_INLINE void operator()(int64_t output) const {
    const OutputRow<P> row = geometry.output(output);
    const Sampler<T> sampler = geometry.sampler();
    const T total = normalize ? geometry.total_weight(row) : 0;
    const T normalizer = total == 0 ? 1 : total;
    const T loss = total != 0 || rows.importance != nullptr ? raw_loss(row) / normalizer : 0;
    const T factor = static_cast<T>(row.importance) / normalizer;

    const auto sums = sum_in_blocks<PairResponse<T>>(row.pairs, [&](int64_t pair) {
      const int32_t point = geometry.point_of(row, pair);
      if (point < 0) return PairResponse<T>{};
      const Vec3<T> u = geometry.scaled_offset(row, pair, point);
      if (!is_finite((u.x * u.x) + (u.y * u.y) + (u.z * u.z))) return PairResponse<T>{};

      const int64_t slot = slots.at(pair);
      const PairResponse<T> response = pairs[slot];
      const auto [window, slope] = OffsetSlopes<T>::of(sampler, u, response);
      const T of_pair = geometry.pair_importance(pair);
      const T of_point = geometry.point_importance(point);
      const T by_weight = factor * ((of_point * response.value) - (total != 0 ? loss : 0));
      const T weight = factor * of_pair * window.value;
      const auto by_offset = [&](T window_slope, T response_slope, P scale) {
        return ((by_weight * of_pair * window_slope) + (weight * of_point * response_slope)) *
               static_cast<T>(scale);
      };
      if (pair_gradients != nullptr) pair_gradients[slot] = by_weight * window.value;
      const PairResponse<T> gradients{by_offset(window.slope.x, slope.x, row.scale.x),
                                      by_offset(window.slope.y, slope.y, row.scale.y),
                                      by_offset(window.slope.z, slope.z, row.scale.z),
                                      weight * response.value};
      pairs[slot] = gradients;
      return gradients;
    });
    rows.store(output, {-sums.x, -sums.y, -sums.z, loss});
  }
};

template <class T, class P, class Exec>
void apply_chain_rule(Exec& exec, const ConvGeometry<T, P>& geometry, bool normalize,
                      const ChainRuleArgs& chain) {
  const ChainRule<T, P> rule{
      .geometry = geometry,
      .normalize = normalize,
      .slots = CallerSlots::of(chain.order, geometry.num_pairs),
      .pairs = chain.pairs.data<PairResponse<T>>(),
      .rows = {data_or_null<T>(chain.out_points), data_or_null<T>(chain.out_importance)},
      .pair_gradients = data_or_null<T>(chain.neighbors_importance)};
  exec.for_each("chain_rule", geometry.num_rows, rule, 2000);
}

template <class Exec>
void portable_chain_rule(const Context& ctx, const ConvArgs& args, const ChainRuleArgs& chain) {
  Exec exec(ctx);
  with_geometry(args, [&](const auto& geometry) {
    apply_chain_rule(exec, geometry, args.options->normalize, chain);
  });
}

template <class T, class Exec>
void sum_pairs(Exec& exec, const TensorView& values, const TensorView& splits, CallerSlots slots,
               PointGradients<T> out) {
  const auto* pairs = values.data<PairResponse<T>>();
  const auto* starts = splits.data<int64_t>();
  exec.for_each(
      "sum_by_point", splits.size() - 1,
      [=] NF_HD(int64_t point) {
        const Range own = split_range(starts, point, slots.num_pairs);
        const auto term = [&](int64_t pair) { return pairs[slots.at(pair)]; };
        out.store(point, sum_in_blocks<PairResponse<T>>(own, term));
      },
      200);
}

template <class Exec>
void portable_sum_by_point(const Context& ctx, const TensorView& pairs, const TensorView& splits,
                           const std::optional<Tensor>& order, const std::optional<Tensor>& points,
                           const std::optional<Tensor>& importance) {
  Exec exec(ctx);
  const auto slots = CallerSlots::of(order, pairs.shape(0));
  const auto run = [&]<class T>(T) {
    sum_pairs<T>(exec, pairs, splits, slots,
                 {data_or_null<T>(points), data_or_null<T>(importance)});
  };
  if (pairs.dtype() == float64) {
    run(double{});
  } else {
    run(float{});
  }
}

}  // namespace nearfield
