#pragma once

#include <cstdint>

#include "algorithms/neighbor_lists.h"
#include "algorithms/periodic/lattice.h"
#include "algorithms/search/clouds.h"

namespace nearfield {

template <class T, class Exec>
void pair_vectors_as(Exec& exec, const PairVectorsArgs& args, T* out) {
  const auto points = Clouds<T>::of(args.points);
  const auto queries = Clouds<T>::of(args.queries);
  const IndexArray indices = IndexArray::of(args.indices);
  const int32_t* shifts = data_or_null<int32_t>(args.shifts);
  const auto box = args.box ? BoxVectors<T>::of(*args.box) : BoxVectors<T>{};
  const bool local = args.local_indices;
  const int64_t dim = points.dim;
  const auto write = [=] NF_HD(int64_t at, int64_t query) {
    const int64_t index = indices.get(at);
    T* vector = out + (at * dim);
    if (query >= queries.size || index < 0 || index >= points.cloud_size) {
      for (int64_t axis = 0; axis < dim; ++axis) vector[axis] = 0;
      return;
    }
    const int64_t cloud = queries.cloud_of(static_cast<int32_t>(query));
    const T* point = points.row(index + (local ? cloud * points.cloud_size : 0));
    for (int64_t axis = 0; axis < dim; ++axis) {
      vector[axis] = point[axis] - queries.row(query)[axis];
      if (shifts == nullptr) continue;
      vector[axis] += shift_offset<T>(shifts + (at * dim), dim,
                                      [&](int row) { return box.get(cloud, row, axis); });
    }
  };
  for_each_slot(exec, "pair_vectors", args.splits, args.indices.size(), write);
}

template <class Exec>
void pair_vectors(const Context& ctx, const PairVectorsArgs& args, const TensorView& out) {
  Exec exec(ctx);
  with_coordinate_type(args.points,
                       [&]<class T>(T) { pair_vectors_as(exec, args, out.data<T>()); });
}

}  // namespace nearfield
