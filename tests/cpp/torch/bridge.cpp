// The checks of nearfield/torch.h. test_torch_bridge.py builds them against the running PyTorch, on
// machines that may have no GoogleTest.

#include <nearfield/torch.h>

#include <iostream>
#include <stdexcept>

#define EXPECT(condition) \
  if (!(condition)) throw std::logic_error(c10::str("line ", __LINE__, ": ", #condition))

namespace {

namespace nf = nearfield;

constexpr int64_t kPoints = 300;

template <class Error, class Work>
bool throws(const std::string& words, Work work) {
  try {
    work();
  } catch (const Error& error) {
    return std::string(error.what()).find(words) != std::string::npos;
  }
  return false;
}

/// Copied by nearfield, since the stand-in for an XPU has no kernels.
at::Tensor put(const at::Tensor& host, at::Device device) {
  return nf::to_torch(nf::copy(nf::torch_context(device), nf::from_torch(host)));
}

at::Tensor get(const at::Tensor& tensor) {
  if (!tensor.is_xpu()) return tensor.cpu();
  return nf::to_torch(nf::copy_to_cpu(nf::torch_context(tensor.device()), nf::from_torch(tensor)));
}

at::Tensor random_points() { return at::empty({kPoints, 3}).uniform_(); }

/// How many points lie within 0.25 of each on every axis, which involves no rounded sum.
at::Tensor counts_by_torch(const at::Tensor& points) {
  return points.unsqueeze(0).sub(points.unsqueeze(1)).abs().amax(2).le(0.25).sum(1);
}

nf::Neighbors search(const at::Tensor& points, std::optional<int64_t> capacity = {}) {
  return nf::radius_search(nf::torch_context(points.device()), nf::from_torch(points),
                           {.radius = 0.25, .capacity = capacity, .metric = nf::Metric::linf});
}

void every_dtype_shares_memory_and_strides(at::Device device) {
  const std::vector<std::pair<at::ScalarType, const char*>> types{
      {at::kBool, "bool"},
      {at::kChar, "int8"},
      {at::kShort, "int16"},
      {at::kInt, "int32"},
      {at::kLong, "int64"},
      {at::kByte, "uint8"},
      {at::kUInt16, "uint16"},
      {at::kUInt32, "uint32"},
      {at::kUInt64, "uint64"},
      {at::kHalf, "float16"},
      {at::kBFloat16, "bfloat16"},
      {at::kFloat, "float32"},
      {at::kDouble, "float64"},
      {at::kComplexFloat, "complex64"},
      {at::kComplexDouble, "complex128"}};
  for (const auto& [type, name] : types) {
    const at::Tensor view =
        at::empty({40}, at::TensorOptions(device).dtype(type)).as_strided({2, 3, 4}, {1, 0, 9}, 5);
    const nf::Tensor ours = nf::from_torch(view);
    EXPECT(ours.data() == view.data_ptr() && nf::to_string(ours.dtype()) == name);
    EXPECT(view.sizes().equals(ours.shape()) && view.strides().equals(ours.strides()));

    // With PyTorch's own storage, and as foreign memory.
    for (const nf::Tensor& source : {ours, nf::Tensor(ours, nullptr)}) {
      const at::Tensor back = nf::to_torch(source);
      EXPECT(back.data_ptr() == view.data_ptr() && back.device() == device);
      EXPECT(back.scalar_type() == type && back.sizes() == view.sizes());
      EXPECT(back.strides() == view.strides());
    }
  }
}

void a_part_of_a_tensor_keeps_its_own_layout(at::Device device) {
  const at::Tensor host = random_points();
  const nf::Tensor whole = nf::from_torch(put(host, device));
  const nf::Tensor column({whole.data<float>() + 1, {kPoints}, {3}, nf::float32, whole.device()},
                          whole.owner());
  EXPECT(get(nf::to_torch(column)).equal(host.select(1, 1)));
}

void owners_live_as_long_as_their_views(at::Device device) {
  at::Tensor theirs = at::empty({8}, device);
  const auto storage = theirs.storage().getWeakStorageImpl();
  nf::Tensor ours = nf::from_torch(theirs);
  theirs.reset();
  EXPECT(!storage.expired());
  const nf::Device where = ours.device();
  ours = {};
  EXPECT(storage.expired());

  ours = nf::Context(where).empty({8}, nf::float32);
  const std::weak_ptr memory = ours.owner();
  theirs = nf::to_torch(std::exchange(ours, {})).as_strided({4}, {2});
  EXPECT(!memory.expired());
  theirs.reset();
  EXPECT(memory.expired());
}

void empty_tensors_keep_shape_dtype_and_device(at::Device device) {
  const at::Tensor theirs = at::empty({2, 0, 3}, at::TensorOptions(device).dtype(at::kHalf));
  const nf::Tensor ours = nf::from_torch(theirs);
  EXPECT(ours.data() == nullptr && theirs.sizes().equals(ours.shape()));
  EXPECT(ours.dtype() == nf::float16 && ours.device() == nf::torch_context(device).device());
  for (const nf::Tensor& source : {ours, nf::Tensor(ours, nullptr),
                                   nf::Context(ours.device()).empty({2, 0, 3}, nf::float16)}) {
    const at::Tensor back = nf::to_torch(source);
    EXPECT(back.sizes() == theirs.sizes() && back.dtype() == at::kHalf && back.device() == device);
  }
  const at::Tensor pairs = nf::to_torch(search(at::empty({0, 3}, device)).indices);
  EXPECT(pairs.sizes().equals({0}) && pairs.dtype() == at::kLong && pairs.device() == device);
}

void results_come_from_its_allocator(at::Device device) {
  const at::Tensor points = random_points();
  const at::Tensor counts = nf::to_torch(search(put(points, device)).counts);
  EXPECT(counts.device() == device && get(counts).equal(counts_by_torch(points)));
  EXPECT(counts.storage().allocator() == at::empty({1}, device).storage().allocator());
  EXPECT(throws<nf::MemoryError>("cannot allocate", [&] {
    (void)nf::torch_context(device).empty({int64_t{1} << 50}, nf::uint8);
  }));
}

void the_context_takes_the_current_stream(at::Device device) {
  const void* first = nf::torch_context(device).stream();
  EXPECT(nf::torch_context(device.type()).stream() == first);
  if (device.is_cpu()) return;
  const c10::Stream side = c10::impl::VirtualGuardImpl(device.type()).getNewStream(device);
  const c10::StreamGuard guard(side);
  EXPECT(nf::torch_context(device).stream() != first);
  if (!device.is_cuda()) return;

  const at::Tensor host = random_points();
  const at::Tensor source = host.to(device);
  const at::Tensor points = source.clone().zero_();
  const at::Tensor load = at::empty({8192, 8192}, device).fill_(1);
  search(points, 1000);  // loads the kernels, which may wait for the device
  side.synchronize();
  for (int i = 0; i < 20; ++i) load.mm(load);
  points.copy_(source);
  const nf::Neighbors found = search(points, 1000);
  EXPECT(!side.query());
  EXPECT(nf::to_torch(found.counts).cpu().equal(counts_by_torch(host)));
}

void what_cannot_be_shared_is_named(at::Device device) {
  const auto refuses = [](const char* words, const at::Tensor& tensor) {
    return throws<nf::ValueError>(words, [&] { nf::from_torch(tensor); });
  };
  EXPECT(throws<nf::TypeError>("Float8_e5m2", [&] {
    nf::from_torch(at::empty({1}, at::TensorOptions(device).dtype(at::kFloat8_e5m2)));
  }));
  EXPECT(refuses("meta", at::empty({1}, at::kMeta)));
  EXPECT(refuses("Sparse", random_points().to_sparse()));
  EXPECT(refuses("resolve_conj", at::empty({1}, at::kComplexFloat).conj()));
  EXPECT(refuses("undefined", {}));
  EXPECT(throws<nf::ValueError>("meta", [] { nf::torch_context(at::kMeta); }));
  EXPECT(throws<nf::ValueError>("xpu:99", [] { nf::torch_context({at::kXPU, 99}); }));

  std::array<float, 2> pair{};
  const auto lend = [](auto* data, int64_t stride, nf::Device where) {
    return [=] { nf::to_torch({{data, {2}, {stride}, nf::float32, where}, nullptr}); };
  };
  EXPECT(throws<nf::ValueError>("[-1]", lend(&pair[1], -1, nf::Device::cpu())));
  EXPECT(
      throws<nf::ValueError>("read-only", lend(std::as_const(pair).data(), 1, nf::Device::cpu())));
  EXPECT(throws<nf::ValueError>("sycl:99", lend(pair.data(), 1, nf::Device::sycl(99))));
}

}  // namespace

/// Prints a line for each check.
extern "C" void run_checks(const char* device) {
#define CHECK_NAMED(check) std::make_pair(#check, &check)
  for (const auto& [name, check] : {CHECK_NAMED(every_dtype_shares_memory_and_strides),
                                    CHECK_NAMED(a_part_of_a_tensor_keeps_its_own_layout),
                                    CHECK_NAMED(owners_live_as_long_as_their_views),
                                    CHECK_NAMED(empty_tensors_keep_shape_dtype_and_device),
                                    CHECK_NAMED(results_come_from_its_allocator),
                                    CHECK_NAMED(the_context_takes_the_current_stream),
                                    CHECK_NAMED(what_cannot_be_shared_is_named)}) {
    try {
      check(at::Device(device));
      std::cout << "ok " << name << std::endl;
    } catch (const std::exception& error) {
      std::cout << "FAILED " << name << ": " << error.what() << std::endl;
    }
  }
}

/// nearfield's index for the memory of a tensor on the device.
extern "C" int index_of(const char* device) {
  return nf::from_torch(at::empty({1}, at::Device(device))).device().index;
}
