// The straightforward SYCL designs of a ball query, nonzero and indexing. Each returns the seconds
// of its second run, on memory that is allocated and filled beforehand.

#include <sycl/sycl.hpp>

#include <chrono>
#include <cstdint>

#include "sycl_arena.h"

namespace {

constexpr int64_t kGroup = 256;

sycl::queue queue_on(int device) {
  return sycl::queue(sycl::device::get_devices().at(device), sycl::property::queue::in_order());
}

template <class Work>
double seconds_of(sycl::queue& queue, Work work) {
  work();
  queue.wait();
  const auto start = std::chrono::steady_clock::now();
  work();
  queue.wait();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

sycl::nd_range<1> groups(int64_t count) { return {count * kGroup, kGroup}; }

}  // namespace

/// Brute force with a work-group to each center. Those are the first points of each cloud.
extern "C" double ball_query(int device, const float* given, int64_t batch, int64_t size,
                             int64_t num_centers, float radius, int64_t nsample, int32_t* result) {
  sycl::queue queue = queue_on(device);
  Arena arena{.queue = queue, .blocks = {}};
  const float* points = arena.upload(given, 3 * batch * size);
  auto* out = arena.empty<int32_t>(batch * num_centers * nsample);
  const double seconds = seconds_of(queue, [&] {
    queue.parallel_for(groups(batch * num_centers), [=](sycl::nd_item<1> item) {
      const int64_t center = item.get_group(0);
      const auto own = static_cast<int>(item.get_local_id(0));
      const float* cloud = points + (center / num_centers * size * 3);
      const float* q = cloud + (center % num_centers * 3);
      int32_t* row = out + (center * nsample);
      int found = 0;
      for (int at = own; at - own < size && found < nsample; at += kGroup) {
        float squared = 0;
        for (int axis = 0; axis < 3 && at < size; ++axis) {
          squared += (cloud[(3 * at) + axis] - q[axis]) * (cloud[(3 * at) + axis] - q[axis]);
        }
        const int hit = at < size && squared < radius * radius ? 1 : 0;
        const int slot =
            found + sycl::exclusive_scan_over_group(item.get_group(), hit, sycl::plus<>());
        if (hit != 0 && slot < nsample) row[slot] = at;
        found = sycl::group_broadcast(item.get_group(), slot + hit, kGroup - 1);
      }
      sycl::group_barrier(item.get_group());
      for (int slot = found + own; slot < nsample; slot += kGroup) row[slot] = row[0];
    });
  });
  queue.copy(out, result, batch * num_centers * nsample).wait();
  return seconds;
}

/// `copy_if` over an array of all positions, which are then split into coordinates.
extern "C" double nonzero(int device, const bool* given, int64_t size, const int64_t* given_shape,
                          int64_t ndim, int64_t count, int64_t* result) {
  sycl::queue queue = queue_on(device);
  Arena arena{.queue = queue, .blocks = {}};
  const int64_t num_groups = (size + kGroup - 1) / kGroup;
  const bool* mask = arena.upload(given, size);
  const int64_t* shape = arena.upload(given_shape, ndim);
  auto* positions = arena.empty<int64_t>(size);
  auto* starts = arena.empty<int64_t>(num_groups);
  auto* out = arena.empty<int64_t>(ndim * count);
  const auto kept = [=](int64_t i) { return i < size && mask[positions[i]] ? 1 : 0; };
  const double seconds = seconds_of(queue, [&] {
    queue.parallel_for(size, [=](int64_t i) { positions[i] = i; });
    queue.parallel_for(groups(num_groups), [=](sycl::nd_item<1> item) {
      const int sum =
          sycl::reduce_over_group(item.get_group(), kept(item.get_global_id(0)), sycl::plus<>());
      if (item.get_local_id(0) == 0) starts[item.get_group(0)] = sum;
    });
    queue.parallel_for(groups(1), [=](sycl::nd_item<1> item) {
      sycl::joint_exclusive_scan(item.get_group(), starts, starts + num_groups, starts,
                                 sycl::plus<>());
    });
    queue.parallel_for(groups(num_groups), [=](sycl::nd_item<1> item) {
      const int64_t i = item.get_global_id(0);
      const int rank = sycl::exclusive_scan_over_group(item.get_group(), kept(i), sycl::plus<>());
      if (kept(i) != 0) out[starts[item.get_group(0)] + rank] = positions[i];
    });
    queue.parallel_for(count, [=](int64_t i) {
      int64_t position = out[i];
      for (int64_t axis = ndim - 1; axis >= 0; --axis) {
        out[(axis * count) + i] = position % shape[axis];
        position /= shape[axis];
      }
    });
  });
  queue.copy(out, result, ndim * count).wait();
  return seconds;
}

/// A work item to each element, with no checks. Reads `table[index]` into `values`, or with `set`
/// the reverse.
extern "C" double move_rows(int device, float* host_table, int64_t rows, int64_t width,
                            const int64_t* given, int64_t count, bool set, float* host_values) {
  sycl::queue queue = queue_on(device);
  Arena arena{.queue = queue, .blocks = {}};
  const int64_t* index = arena.upload(given, count);
  auto* table = arena.empty<float>(rows * width);
  auto* values = arena.empty<float>(count * width);
  queue.copy(host_table, table, rows * width);
  queue.copy(host_values, values, count * width);
  const double seconds = seconds_of(queue, [&] {
    queue.parallel_for(count * width, [=](int64_t i) {
      float& picked = table[(index[i / width] * width) + (i % width)];
      (set ? picked : values[i]) = set ? values[i] : picked;
    });
  });
  queue.copy(table, host_table, rows * width);
  queue.copy(values, host_values, count * width).wait();
  return seconds;
}
