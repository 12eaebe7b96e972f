#pragma once

#include <cstdint>

#include "algorithms/bits.h"
#include "algorithms/conv/problem.h"
#include "algorithms/scratch.h"

namespace nearfield {

/// The outputs in an order in which those that follow each other share neighbours, whose features
/// then stay in cache: Morton order of cells of half the first extent. The cells repeat every 256,
/// which needs no bounding box and only costs locality on the rare overlap. A sparse
/// convolution has no points, and keeps its order.
template <class T, class P, class Exec>
Scratch<int32_t> spatial_order(Exec& exec, const ConvGeometry<T, P>& geometry) {
  auto keys = exec.template scratch<uint32_t>(geometry.num_rows);
  auto order = exec.template scratch<int32_t>(geometry.num_rows);
  uint32_t* key = keys.get();
  int32_t* index = order.get();
  exec.for_each(
      "spatial_keys", geometry.num_rows,
      [=] NF_HD(int64_t i) {
        const OutputRow<P> row = geometry.output(i);
        const P scale = absolute(geometry.scale_of(0).x);
        const auto cell = [&](P coordinate) {
          const auto at = static_cast<int64_t>(clamped(coordinate * scale, P{-0x1p60}, P{0x1p60}));
          return static_cast<uint32_t>(
              spread_21_bits(static_cast<uint8_t>(coordinate < 0 ? at - 1 : at)));
        };
        const uint32_t code =
            cell(row.centre.x) | (cell(row.centre.y) << 1) | (cell(row.centre.z) << 2);
        const auto cloud = static_cast<uint32_t>(i) / geometry.rows_per_cloud;
        key[i] = (code + (cloud * 0x9e3779U)) & 0xffffffU;
        index[i] = static_cast<int32_t>(i);
      },
      10);
  if (!geometry.sparse()) exec.sort_by_key(keys, order, geometry.num_rows, 24);
  return order;
}

}  // namespace nearfield
