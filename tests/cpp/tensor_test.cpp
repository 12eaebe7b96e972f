#include <dlpack/dlpack.h>
#include <gtest/gtest.h>

#include <array>
#include <complex>
#include <memory>

#include "nearfield/nearfield.h"

namespace nearfield::test {
namespace {

TEST(TensorView, KnowsItsLayout) {
  std::array<float, 12> values{};
  const TensorView rows(values.data(), {3, 4}, {}, float32, Device::cpu());
  EXPECT_EQ(rows.strides(), (Strides{4, 1}));
  EXPECT_TRUE(rows.is_contiguous());
  EXPECT_FALSE(rows.read_only());
  EXPECT_FALSE(TensorView(values.data(), {4, 3}, {1, 4}, float32, Device::cpu()).is_contiguous());
  EXPECT_TRUE(TensorView(values.data(), {1, 4}, {99, 1}, float32, Device::cpu()).is_contiguous());
}

TEST(TensorView, RefusesWhatIsNoArray) {
  float value = 0;
  EXPECT_THROW(TensorView(&value, {-1}, {}, float32, Device::cpu()), ValueError);
  EXPECT_THROW(TensorView(&value, {1, 1}, {1}, float32, Device::cpu()), ValueError);
  EXPECT_THROW(TensorView(&value, {INT64_MAX, 2}, {}, float32, Device::cpu()), ValueError);
}

TEST(TensorView, GivesItsDataOnlyAsItsOwnType) {
  struct Point {
    float x, y, z;
  };
  std::array<double, 3> memory{};
  const auto view = [&](DType dtype) { return TensorView(memory.data(), {1}, {}, dtype, {}); };
  EXPECT_THROW((void)view(float32).data<double>(), TypeError);
  EXPECT_THROW((void)view(float32).data<const int32_t>(), TypeError);
  EXPECT_THROW((void)view(float32).data<uint8_t>(), TypeError);
  EXPECT_THROW((void)view(float16).data<float>(), TypeError);
  EXPECT_THROW((void)view(int64).data<int32_t>(), TypeError);
  EXPECT_THROW((void)view(int32).data<uint32_t>(), TypeError);
  EXPECT_THROW((void)view(float64).data<Point>(), TypeError);
  EXPECT_THROW(((void)view(float32).data<std::array<double, 3>>()), TypeError);
  EXPECT_THROW((void)view(complex128).data<std::complex<float>>(), TypeError);
  for (const void* data : std::initializer_list<const void*>{
           view(float32).data<const float>(), view(float32).data<std::byte>(),
           view(float32).data<Point>(), view(int64).data<long long>(), view(boolean).data<bool>(),
           view(bfloat16).data<uint16_t>(), view(complex64).data<std::complex<float>>(),
           view(record(12)).data<float>()}) {
    EXPECT_EQ(data, memory.data());
  }
}

TEST(Names, GoBothWays) {
  EXPECT_EQ(parse_dtype(to_string(bfloat16)), bfloat16);
  EXPECT_EQ(parse_device(to_string(Device::cuda(3))), Device::cuda(3));
  EXPECT_THROW(parse_dtype("float"), TypeError);
  EXPECT_THROW(parse_device("cuda:-1"), ValueError);
}

TEST(DLPack, SharesMemoryUntilTheLastOwnerIsGone) {
  Tensor tensor = Context::cpu().empty({2, 3}, int16);
  const void* data = tensor.data();
  const std::weak_ptr<void> memory = tensor.owner();

  DLManagedTensorVersioned* lent = to_dlpack(tensor);
  EXPECT_EQ(lent->dl_tensor.dtype.code, kDLInt);
  EXPECT_EQ(lent->dl_tensor.dtype.bits, 16);
  tensor = from_dlpack(to_legacy_dlpack(from_dlpack(lent)));

  EXPECT_EQ(tensor.data(), data);
  EXPECT_EQ(tensor.shape(), (Shape{2, 3}));
  EXPECT_FALSE(memory.expired());
  tensor = {};
  EXPECT_TRUE(memory.expired());
}

TEST(Context, ReportsAnAllocatorWithoutMemory) {
  const Context ctx = Context::cpu().with_allocator([](const Shape&, DType) { return nullptr; });
  EXPECT_THROW((void)ctx.empty({1}, float32), MemoryError);
  EXPECT_EQ(ctx.empty({0}, float32).size(), 0);
}

}  // namespace
}  // namespace nearfield::test
