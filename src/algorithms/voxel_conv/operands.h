#pragma once

// The arguments of the convolution and its gradients, as all kernels see them.

#include <cstdint>
#include <type_traits>

#include "algorithms/half.h"
#include "algorithms/scratch.h"
#include "core/voxel_conv_ops.h"

namespace nearfield::voxel {

template <class T>
using SumOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

/// Calls `work(std::type_identity<T>)` with the storage type of a floating-point dtype.
template <class Work>
void with_element_type(DType dtype, Work work) {
  if (dtype == float16) return work(std::type_identity<Float16>{});
  if (dtype == bfloat16) return work(std::type_identity<BFloat16>{});
  if (dtype == float32) return work(std::type_identity<float>{});
  work(std::type_identity<double>{});
}

template <class T>
T* elements_of(const TensorView& tensor) {
  return static_cast<T*>(tensor.data());
}

template <class T>
struct Filters {
  const T* data;
  int64_t cell_stride, in_stride, out_stride;
  int64_t cells, in_channels, out_channels;

  static Filters of(const TensorView& filters) {
    const Strides& strides = filters.strides();
    return {elements_of<T>(filters), strides[0],       strides[1],      strides[2],
            filters.shape(0),        filters.shape(1), filters.shape(2)};
  }

  /// Zero beyond the channels.
  NF_INLINE T operator()(int64_t cell, int64_t in, int64_t out) const {
    if (in >= in_channels || out >= out_channels) return static_cast<T>(0.0F);
    return data[(cell * cell_stride) + (in * in_stride) + (out * out_stride)];
  }
};

/// Calls `work` with the filters for features of type `T`.
template <class T, class Work>
auto with_filters(const TensorView& filters, Work work) {
  if constexpr (sizeof(T) < sizeof(float)) {
    if (filters.dtype() == float32) return work(Filters<float>::of(filters));
  }
  return work(Filters<T>::of(filters));
}

struct TableView {
  const int32_t *order, *sources, *masks;
  int64_t slots;
  int words;  ///< Of each mask.

  static TableView of(const CellTable& table) {
    return {table.order.data<int32_t>(), table.sources.data<int32_t>(), table.masks.data<int32_t>(),
            table.order.size(), static_cast<int>(table.masks.shape(0))};
  }

  [[nodiscard]] NF_INLINE int32_t source(int64_t cell, int64_t slot) const {
    return sources[(cell * slots) + slot];
  }

  [[nodiscard]] NF_INLINE uint32_t mask(int word, int64_t group) const {
    return masks[(word * (slots / CellTable::kSlotsPerMask)) + group];
  }
};

/// What happens to a sum on its way out.
template <class Sum>
struct Epilogue {
  const Sum *scale, *bias;
  Sum negative_slope;

  static Epilogue of(const VoxelConvArgs& args) {
    return {data_or_null<Sum>(args.scale), data_or_null<Sum>(args.bias),
            static_cast<Sum>(args.negative_slope)};
  }

  [[nodiscard]] NF_INLINE bool changes_nothing() const {
    return scale == nullptr && bias == nullptr && negative_slope == 1;
  }

  NF_INLINE Sum operator()(Sum sum, int64_t channel, Sum residual) const {
    if (scale != nullptr) sum *= scale[channel];
    if (bias != nullptr) sum += bias[channel];
    sum += residual;
    if (sum < 0) sum = negative_slope == 0 ? 0 : sum * negative_slope;
    return sum;
  }
};

/// The pairs of one cell.
struct CellPairs {
  const int32_t* pairs;
  int64_t size;
  int input_column;

  [[nodiscard]] NF_INLINE int32_t input(int64_t at) const { return pairs[(2 * at) + input_column]; }
  [[nodiscard]] NF_INLINE int32_t output(int64_t at) const {
    return pairs[(2 * at) + 1 - input_column];
  }
};

struct PairsView {
  const int32_t* pairs;
  const int64_t* splits;
  int lists, cells;
  bool inverse;

  static PairsView of(const VoxelFilterGradientArgs& args, int64_t cells) {
    return {args.lists->pairs.data<int32_t>(), args.lists->splits.data<int64_t>(),
            static_cast<int>(args.lists->splits.size()) - 1, static_cast<int>(cells), args.inverse};
  }

  NF_INLINE CellPairs operator[](int cell) const {
    const bool mirrored = cell >= lists;
    const int list = mirrored ? cells - 1 - cell : cell;
    return {pairs + (2 * splits[list]), splits[list + 1] - splits[list],
            mirrored == inverse ? 0 : 1};
  }
};

}  // namespace nearfield::voxel
