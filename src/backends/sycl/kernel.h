#pragma once

// Makes a SYCL kernel of a shared one.

#include <sycl/sycl.hpp>

#include <type_traits>

#include "backends/sycl/lanes.h"

namespace nearfield::gpu {

/// The blocks of a launch that have `count` values of x from `first` on.
struct BlockSlice {
  LaunchShape shape;
  unsigned first, count;
};

template <class... Parameters>
using Submit = void (*)(sycl::handler&, const BlockSlice&, const Parameters&...);

template <int kThreads, class Body>
struct InWarps {
  Body body;

  NF_DEVICE void operator()(sycl::nd_item<3> item) const { body(item); }

  [[nodiscard]] auto get(oneapi::properties_tag /*tag*/) const {
    return oneapi::properties{oneapi::sub_group_size<kWarpSize>,
                              oneapi::max_linear_work_group_size<kThreads>};
  }
};

template <auto kBody, int kThreads, class... Parameters>
void submit_blocks(sycl::handler& group, const BlockSlice& slice, const Parameters&... arguments) {
  const auto body = [first = slice.first, grid = slice.shape.blocks,
                     arguments...](const sycl::nd_item<3>& item) NF_DEVICE {
    const auto along = [&](int axis) { return static_cast<unsigned>(item.get_group(axis)); };
    kBody({{first + along(2), along(1), along(0), grid}}, arguments...);
  };
  const auto& [blocks, threads, shared_bytes, steps] = slice.shape;
  const sycl::range<3> local(1, 1, threads);
  const sycl::nd_range<3> range(sycl::range<3>(blocks.z, blocks.y, slice.count) * local, local);
  // OpenCL refuses a size of zero.
  const oneapi::properties scratch{oneapi::work_group_scratch_size(larger(shared_bytes, 16))};
  oneapi::nd_launch(group, oneapi::launch_config{range, scratch},
                    InWarps<kThreads, std::remove_const_t<decltype(body)>>{body});
}

template <auto kBody, int kThreads, int kResident, class... Parameters>
Submit<std::decay_t<Parameters>...> kernel_of(void (*)(Block<kThreads, kResident>, Parameters...)) {
  return submit_blocks<kBody, kThreads, std::decay_t<Parameters>...>;
}

/// See `Block`.
template <auto kBody>
auto kernel() {
  return kernel_of<kBody>(decltype(kBody){});
}

}  // namespace nearfield::gpu
