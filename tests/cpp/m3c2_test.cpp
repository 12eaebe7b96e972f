#include <cmath>
#include <cstdlib>

#include "device_test.h"

namespace nearfield::test {
namespace {

class M3c2 : public DeviceTest {
 protected:
  /// A grid of 30 x 30 on the plane z = height + x.
  static Tensor slope(float height) {
    std::vector<float> points;
    for (int i = 0; i < 900; ++i) {
      const auto [y, x] = std::div(i, 30);
      points.insert(points.end(), {static_cast<float>(x), static_cast<float>(y), height + x});
    }
    return put(points, {900, 3});
  }
};
NF_ON_EVERY_DEVICE(M3c2);

TEST_P(M3c2, MeasuresAlongTheNormal) {
  const Tensor cores = put(std::vector<float>{15, 15, 15, 99, 0, 0}, {2, 3});
  const M3c2Result found = m3c2(context(), slope(2), slope(0),
                                {.core_points = cores,
                                 .normal_radius = 3.0,
                                 .cylinder_radius = 1.5,
                                 .max_distance = 2,
                                 .registration_error = 0.5});

  EXPECT_NEAR(get<float>(found.distance)[0], std::sqrt(2.0F), 1e-5);
  EXPECT_NEAR(get<float>(found.lod)[0], 0.98, 1e-5);
  EXPECT_TRUE(std::isnan(get<float>(found.distance)[1]));
  EXPECT_EQ(get<int32_t>(found.count), (std::vector{5, 0}));
  EXPECT_EQ(get<int32_t>(found.reference_count), (std::vector{5, 0}));
}

}  // namespace
}  // namespace nearfield::test
