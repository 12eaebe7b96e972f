// Continuous convolution in SYCL by the plain design: fill a column matrix in global memory, a
// slice of the rows at a time, and multiply it. Filters are 4x4x4, with the fluid paper's options.

#include <sycl/sycl.hpp>

#include <array>
#include <chrono>
#include <cstdint>

#include "algorithms/conv/mapping.h"
#include "algorithms/index_array.h"
#include "sycl_arena.h"

namespace {

using namespace nearfield;

constexpr int kSize = 4;
constexpr int kCells = kSize * kSize * kSize;
constexpr int64_t kSliceValues = 16 << 20;

/// Outputs lie on the inputs. sycl_columns.py has the same layout.
struct Problem {
  int64_t num_points, in_channels, out_channels;
  float scale;  ///< 2 / extent, negated on a transposed list.
  const float* points;
  const int32_t* indices;
  const int64_t* splits;
  const float* weights;
  const float* features;
};

/// A work-group takes a row, and its items the channels.
void fill_columns(sycl::queue& queue, const Problem& problem, Range rows, float* columns) {
  const int64_t channels = problem.in_channels;
  const auto lanes = static_cast<size_t>(smaller<int64_t>(channels, 32));
  const auto axis = FilterAxis<float>::of(kSize, true, Interpolation::linear, 0);
  const Sampler<float> sampler{.axes = {axis, axis, axis},
                               .mapping = CoordinateMapping::ball_to_cube_volume_preserving,
                               .nearest = false,
                               .windowed = false};
  queue.fill(columns, 0.0F, rows.size() * kCells * channels);
  queue.parallel_for(sycl::nd_range<1>(rows.size() * lanes, lanes), [=](sycl::nd_item<1> item) {
    const int64_t row = rows.begin + static_cast<int64_t>(item.get_group(0));
    const float* centre = problem.points + (3 * row);
    float* own = columns + ((row - rows.begin) * kCells * channels);
    for (int64_t pair = problem.splits[row]; pair < problem.splits[row + 1]; ++pair) {
      const int64_t point = problem.indices[pair];
      const auto offset = [&](int at) {
        return (problem.points[(3 * point) + at] - centre[at]) * problem.scale;
      };
      const Sample<float> sample = sampler.sample({offset(0), offset(1), offset(2)});
      for (size_t in = item.get_local_id(0); in < static_cast<size_t>(channels); in += lanes) {
        const float value = problem.weights[pair] * problem.features[(point * channels) + in];
        for_each_corner(sample, {kSize, kSize, kSize}, [&](int cell, float share) {
          own[(cell * channels) + in] += share * value;
        });
      }
    }
  });
}

/// c += a * b, where `b` and `c` are row-major. An item sums eight rows of one column.
struct Product {
  static constexpr int kRows = 8;

  const float* a;
  int64_t a_row_stride, a_depth_stride;
  const float* b;
  float* c;
  int64_t rows, columns, depth;

  void run(sycl::queue& queue) const {
    queue.parallel_for(sycl::range<2>(ceil_div(rows, kRows), columns), *this);
  }

  void operator()(sycl::id<2> item) const {
    const auto first = static_cast<int64_t>(item[0]) * kRows;
    const auto column = static_cast<int64_t>(item[1]);
    for (int64_t block = 0; block < depth; block += 256) {
      std::array<float, kRows> sums{};
      for (int64_t step = block; step < smaller(block + 256, depth); ++step) {
        const float right = b[(step * columns) + column];
        for (int r = 0; r < kRows; ++r) {
          const int64_t row = smaller(first + r, rows - 1);
          sums[r] = sycl::fma(a[(row * a_row_stride) + (step * a_depth_stride)], right, sums[r]);
        }
      }
      for (int r = 0; r < kRows; ++r) {
        if (first + r < rows) c[((first + r) * columns) + column] += sums[r];
      }
    }
  }
};

}  // namespace

/// The result [N, Cout] if `other` is the filter, or with `filter_gradient` the filter's gradient
/// if `other` is the result's. Returns the seconds, without allocation and copies.
extern "C" double convolve(int device, const Problem* host, const float* other,
                           bool filter_gradient, float* result) {
  sycl::queue queue(sycl::device::get_devices().at(device), sycl::property::queue::in_order());
  Arena arena{.queue = queue, .blocks = {}};
  const int64_t count = host->num_points;
  const int64_t width = kCells * host->in_channels;
  const int64_t channels = host->out_channels;
  Problem problem = *host;
  problem.points = arena.upload(host->points, 3 * count);
  problem.indices = arena.upload(host->indices, host->splits[count]);
  problem.splits = arena.upload(host->splits, count + 1);
  problem.weights = arena.upload(host->weights, host->splits[count]);
  problem.features = arena.upload(host->features, count * host->in_channels);
  const float* right = arena.upload(other, (filter_gradient ? count : width) * channels);
  const int64_t size = (filter_gradient ? width : count) * channels;
  auto* out = arena.empty<float>(size);
  auto* columns = arena.empty<float>(kSliceValues);
  queue.fill(columns, 0.0F, kSliceValues).wait();

  const auto start = std::chrono::steady_clock::now();
  queue.fill(out, 0.0F, size);
  for (int64_t first = 0; first < count; first += kSliceValues / width) {
    const int64_t rows = smaller(kSliceValues / width, count - first);
    fill_columns(queue, problem, {first, first + rows}, columns);
    if (filter_gradient) {
      Product{columns, 1, width, right + (first * channels), out, width, channels, rows}.run(queue);
    } else {
      Product{columns, width, 1, right, out + (first * channels), rows, channels, width}.run(queue);
    }
  }
  queue.wait();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  queue.copy(out, result, size).wait();
  return elapsed.count();
}
