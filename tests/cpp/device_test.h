#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "core/backend.h"
#include "nearfield/nearfield.h"

namespace nearfield::test {

struct Target {
  Device device;
  std::string kernels;
};

inline std::vector<Target> all_targets() {
  std::vector<Target> targets;
  for (const Device device : devices()) {
    for (const KernelSet& set : backend_for(device).kernel_sets(device.index)) {
      targets.push_back({.device = device, .kernels = set.name});
    }
  }
  return targets;
}

inline std::string target_name(const testing::TestParamInfo<Target>& info) {
  std::string name = to_string(info.param.device) + "_" + info.param.kernels;
  std::erase(name, ':');
  return name;
}

inline std::vector<float> uniform(int64_t count, unsigned seed) {
  std::mt19937 engine(seed);
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution<float>()(engine);
  return values;
}

/// Runs a test on every device, with each kernel set.
class DeviceTest : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override { use_kernels(GetParam().device, GetParam().kernels); }

  static Context context() { return Context(GetParam().device); }

  template <class T>
  static Tensor put(const std::vector<T>& values, Shape shape, DType dtype = float32) {
    return copy(context(), TensorView(values.data(), std::move(shape), {}, dtype, Device::cpu()));
  }

  template <class T>
  static std::vector<T> get(const TensorView& tensor) {
    const Tensor host = copy_to_cpu(context(), tensor);
    return {host.data<T>(), host.data<T>() + (host.nbytes() / sizeof(T))};
  }
};

}  // namespace nearfield::test

#define NF_ON_EVERY_DEVICE(Suite)                                                        \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(nearfield::test::all_targets()), \
                           nearfield::test::target_name)
