#pragma once

// A convolution and its gradients, pair by pair in float64.

#include <cmath>
#include <cstring>

#include "algorithms/half.h"
#include "voxel_reference.h"

namespace nearfield::test {

using Values = std::vector<double>;

struct Precision {
  DType dtype;
  bool tf32 = false;
};

struct Layer {
  Values features, filters, out_gradient;
  Values out{}, features_gradient{}, filters_gradient{}, bias_gradient{};
};

inline Values quarters(int64_t count, unsigned seed) {
  Values values;
  for (const float u : uniform(count, seed)) values.push_back((std::floor(9 * u) - 4) / 4);
  return values;
}

inline Values all_digits(int64_t count, unsigned seed) {
  Values values;
  for (const float u : uniform(count, seed)) values.push_back(u - 0.25F);
  return values;
}

inline Layer reference_layer(const KernelMap& map, const std::vector<Pair>& pairs, int64_t in,
                             int64_t out, Values (*draw)(int64_t, unsigned) = quarters) {
  Layer layer{.features = draw(map.num_inputs() * in, 1),
              .filters = draw(map.num_cells() * in * out, 2),
              .out_gradient = draw(map.num_outputs() * out, 3),
              .out = Values(map.num_outputs() * out),
              .features_gradient = Values(map.num_inputs() * in),
              .filters_gradient = Values(map.num_cells() * in * out),
              .bias_gradient = Values(out)};
  for (const auto& [cell, output, input] : pairs) {
    for (int64_t a = 0; a < in; ++a) {
      for (int64_t b = 0; b < out; ++b) {
        const int64_t x = (input * in) + a;
        const int64_t w = (((cell * in) + a) * out) + b;
        const int64_t y = (output * out) + b;
        layer.out[y] += layer.features[x] * layer.filters[w];
        layer.features_gradient[x] += layer.out_gradient[y] * layer.filters[w];
        layer.filters_gradient[w] += layer.features[x] * layer.out_gradient[y];
      }
    }
  }
  for (size_t y = 0; y < layer.out.size(); ++y)
    layer.bias_gradient[y % out] += layer.out_gradient[y];
  return layer;
}

inline std::vector<char> encode(const Values& values, DType dtype) {
  std::vector<char> bytes(values.size() * dtype.itemsize);
  for (size_t i = 0; i < values.size(); ++i) {
    const auto set = [&](auto value) {
      std::memcpy(&bytes[i * sizeof value], &value, sizeof value);
    };
    const auto single = static_cast<float>(values[i]);
    if (dtype == float16) set(Float16(single));
    if (dtype == bfloat16) set(BFloat16(single));
    if (dtype == float32) set(single);
    if (dtype == float64) set(values[i]);
  }
  return bytes;
}

}  // namespace nearfield::test
