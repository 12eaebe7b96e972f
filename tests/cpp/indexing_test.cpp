#include "device_test.h"

namespace nearfield::test {
namespace {

using Numbers = std::vector<int64_t>;

class Indexing : public DeviceTest {
 protected:
  static Tensor numbers(const Numbers& values) { return put(values, {std::ssize(values)}, int64); }
  static Tensor table() { return put(Numbers{0, 1, 2, 3, 4, 5}, {3, 2}, int64); }
};
NF_ON_EVERY_DEVICE(Indexing);

TEST_P(Indexing, TakesEveryKindOfItem) {
  const Tensor out =
      index_get(context(), table(), {numbers({-1, 0}), NewAxis{}, Ellipsis{}, Slice{.step = -1}});
  EXPECT_EQ(out.shape(), (Shape{2, 1, 2}));
  EXPECT_EQ(get<int64_t>(out), (Numbers{5, 4, 1, 0}));
  EXPECT_THROW(index_get(context(), table(), {Slice{.step = 0}}), ValueError);
}

TEST_P(Indexing, ViewsShareMemory) {
  const Tensor x = table();
  const Tensor column = index_view(x, {Slice{.start = 1}, 0});
  index_set(context(), column, {numbers({1, 1})}, put<float>({10, 20}, {2}), {.accumulate = true});
  EXPECT_EQ(get<int64_t>(x), (Numbers{0, 1, 2, 3, 34, 5}));
  EXPECT_THROW(index_view(x, {numbers({0})}), IndexError);
}

TEST_P(Indexing, GetsIntoTheCallersMemory) {
  const Tensor x = table();
  const Tensor out = numbers({7, 7});
  EXPECT_THROW(index_get_into(context(), x, {numbers({0, 3}), 1}, out), IndexError);
  EXPECT_THROW(index_get_into(context(), x, {Slice{}, 1}, out), ValueError);
  EXPECT_EQ(get<int64_t>(out), (Numbers{7, 7}));
  index_get_into(context(), x, {numbers({0, 2}), 1}, out);
  EXPECT_EQ(get<int64_t>(out), (Numbers{1, 5}));
  index_get_into(context(), x, {numbers({2, 0, 1})}, x);
  EXPECT_EQ(get<int64_t>(x), (Numbers{4, 5, 0, 1, 2, 3}));
}

TEST_P(Indexing, NonzeroIntoTheCallersMemory) {
  const Tensor indices = context().empty({2, 3}, int64);
  const Tensor count = context().empty({}, int64);
  nonzero_into(context(), table(), indices, count);
  EXPECT_EQ(get<int64_t>(indices), (Numbers{0, 1, 1, 1, 0, 1}));
  EXPECT_EQ(get<int64_t>(count), Numbers{5});
  EXPECT_THROW(nonzero_into(context(), numbers({1}), indices, count), ValueError);
  EXPECT_THROW(nonzero_into(context(), indices, indices, count), ValueError);
}

TEST_P(Indexing, MovesRecords) {
  const Tensor x = put<char>({'a', 'b', 'c', 'd', 'e', 'f'}, {2}, parse_dtype("void24"));
  EXPECT_EQ(x.dtype(), record(3));
  index_set(context(), x, {numbers({1, 0})}, x);
  EXPECT_EQ(get<char>(x), (std::vector<char>{'d', 'e', 'f', 'a', 'b', 'c'}));
}

}  // namespace
}  // namespace nearfield::test
