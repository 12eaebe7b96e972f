#include "device_test.h"

namespace nearfield::test {
namespace {

class Segmented : public DeviceTest {
 protected:
  static Tensor values() { return put<float>({1, 5, 2, 2, 4, 5}, {6}); }
  static Tensor shuffled() { return put<int32_t>({2, 0, 2, 2, 0, 0}, {6}, int32); }
};
NF_ON_EVERY_DEVICE(Segmented);

TEST_P(Segmented, SumsBetweenSplits) {
  const Tensor splits = put<int64_t>({1, 3, 3, 5}, {4}, int64);
  const Segments segments{.splits = splits};
  const Tensor sums = segment_reduce(context(), values(), segments).values;

  EXPECT_EQ(get<float>(sums), (std::vector<float>{7, 0, 6}));
  EXPECT_EQ(get<float>(segment_expand(context(), sums, segments, {.num_rows = 6})),
            (std::vector<float>{0, 7, 7, 6, 6, 0}));
}

TEST_P(Segmented, GivesAMaximumsGradientToItsLowestRow) {
  const Reduced found = segment_reduce(context(), values(), {.ids = shuffled()},
                                       {.reduce = SegmentReduction::max, .return_positions = true});
  const Tensor gradient = segment_expand(context(), put<float>({7, 8, 9}, {3}), {.ids = shuffled()},
                                         {.positions = found.positions});

  EXPECT_EQ(get<float>(found.values), (std::vector<float>{5, 0, 2}));
  EXPECT_EQ(get<float>(gradient), (std::vector<float>{0, 7, 9, 0, 0, 0}));
}

TEST_P(Segmented, RanksRowsInTheirOrder) {
  EXPECT_EQ(get<int64_t>(segment_ranks(context(), {.ids = shuffled()})),
            (std::vector<int64_t>{0, 0, 1, 2, 1, 2}));
}

TEST_P(Segmented, OrdersCellsAlongACurve) {
  const Tensor cells = put<int32_t>({1, 0, 2, 0, 0, 1, 1, 1, 0, 0}, {5, 2}, int32);

  EXPECT_EQ(get<int64_t>(curve_codes(context(), cells, {.curve = Curve::morton, .bits = 1})),
            (std::vector<int64_t>{2, -1, 1, 3, 0}));
  EXPECT_EQ(get<int64_t>(curve_order(context(), cells, {.bits = 1})),
            (std::vector<int64_t>{4, 2, 3, 0, 1}));
}

}  // namespace
}  // namespace nearfield::test
