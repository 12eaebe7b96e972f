#pragma once

#include <cmath>
#include <cstdint>
#include <optional>

#include "algorithms/voxel_conv/operands.h"

namespace nearfield::voxel {

/// A number for each channel, in any floating-point dtype and with any stride.
template <class Sum>
struct PerChannel {
  const void* data;
  int64_t stride;
  int64_t bytes;
  bool is_bfloat16;
  Sum missing;  ///< For every channel, if there is no data.

  static PerChannel of(const std::optional<TensorView>& values, Sum missing) {
    if (!values) return {nullptr, 0, 0, false, missing};
    return {values->data(), values->strides()[0], values->dtype().itemsize,
            values->dtype() == bfloat16, missing};
  }

  NF_INLINE Sum operator[](int64_t channel) const {
    const int64_t at = channel * stride;
    if (data == nullptr) return missing;
    if (bytes == sizeof(Sum)) return static_cast<const Sum*>(data)[at];
    if (bytes == sizeof(float)) return static_cast<const float*>(data)[at];
    return is_bfloat16 ? static_cast<float>(static_cast<const BFloat16*>(data)[at])
                       : static_cast<float>(static_cast<const Float16*>(data)[at]);
  }
};

template <class Sum, class Exec>
void fold_norm_in(Exec& exec, const VoxelConvOptions& options, const TensorView& out) {
  const auto mean = PerChannel<Sum>::of(options.mean, 0);
  const auto variance = PerChannel<Sum>::of(options.variance, 1);
  const auto scale = PerChannel<Sum>::of(options.scale, 1);
  const auto bias = PerChannel<Sum>::of(options.bias, 0);
  const auto epsilon = static_cast<Sum>(options.variance ? options.epsilon : 0);
  const int64_t channels = out.shape(1);
  Sum* folded = out.data<Sum>();
  exec.for_each("fold_norm", channels, [=] NF_HD(int64_t channel) {
    const Sum factor = scale[channel] / std::sqrt(variance[channel] + epsilon);
    folded[channel] = factor;
    folded[channels + channel] =
        mean.data == nullptr ? bias[channel] : bias[channel] - (mean[channel] * factor);
  });
}

template <class Exec>
void fold_norm(const Context& ctx, const VoxelConvOptions& options, const TensorView& out) {
  Exec exec(ctx);
  out.dtype() == float64 ? fold_norm_in<double>(exec, options, out)
                         : fold_norm_in<float>(exec, options, out);
}

}  // namespace nearfield::voxel
