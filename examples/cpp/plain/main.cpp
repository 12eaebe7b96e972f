// Averages the heights around each point of a grid: `plain [cpu | cuda:0 | sycl:0]`.

#include <nearfield/nearfield.h>

#include <iostream>
#include <vector>

namespace nf = nearfield;

int main(int argc, char** argv) try {
  const nf::Context ctx(nf::parse_device(argc > 1 ? argv[1] : "cpu"));

  constexpr int kSide = 10;
  constexpr int kCount = kSide * kSide;
  std::vector<float> grid;
  for (int y = 0; y < kSide; ++y) {
    for (int x = 0; x < kSide; ++x) grid.insert(grid.end(), {1.0F * x, 1.0F * y, 2.0F});
  }
  const nf::Device cpu = nf::Device::cpu();
  const nf::Tensor points = nf::copy(ctx, {grid.data(), {kCount, 3}, {}, nf::float32, cpu});

  const nf::Neighbors neighbors = nf::radius_search(ctx, points, {.radius = 1.0});

  // Any strides will do: the features are the last column of the points.
  const nf::TensorView heights(points.data<float>() + 2, {kCount, 1}, {3, 1}, nf::float32,
                               ctx.device());
  const float one = 1;
  const nf::Tensor filters = nf::copy(ctx, {&one, {1, 1, 1, 1, 1}, {}, nf::float32, cpu});
  const nf::Tensor means = nf::continuous_conv(ctx, heights, filters, points, points, neighbors,
                                               {.extent = 2.0, .normalize = true});

  std::vector<float> result(kCount);
  nf::copy_into(ctx, means, {result.data(), {kCount, 1}, {}, nf::float32, cpu});
  std::cout << nf::to_string(ctx.device()) << ": " << neighbors.indices.size()
            << " pairs, mean height " << result.front() << '\n';
} catch (const nf::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
