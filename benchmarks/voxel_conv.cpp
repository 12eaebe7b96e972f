// Times kernel maps and sparse voxel convolution: `voxel_conv DEVICE FILE...`, where each file
// holds int32 rows of batch index, x, y and z. Prints CSV, in milliseconds until the device is
// idle.

#include <nearfield/nearfield.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace nf = nearfield;

namespace {

struct Layer {
  const char* precision;
  nf::DType dtype;
  bool tf32;
  int64_t width;
};

constexpr Layer kLayers[]{{"fp16", nf::float16, false, 32},  {"fp16", nf::float16, false, 64},
                          {"fp16", nf::float16, false, 96},  {"fp16", nf::float16, false, 128},
                          {"fp16", nf::float16, false, 256}, {"tf32", nf::float32, true, 64},
                          {"tf32", nf::float32, true, 256},  {"fp32", nf::float32, false, 64},
                          {"fp32", nf::float32, false, 256}};

/// Random signs and digits, with magnitudes from 1/4 to 1. A GPU multiplies zeros faster.
nf::Tensor random_tensor(const nf::Context& ctx, const nf::Shape& shape, nf::DType dtype) {
  static std::mt19937 engine(1);
  const nf::Tensor host = nf::Context::cpu().empty(shape, dtype);
  auto* words = static_cast<uint32_t*>(host.data());
  constexpr int64_t kPeriod = 100'003;
  for (int64_t i = 0; i < host.nbytes() / 4; ++i) {
    if (i >= kPeriod) {
      words[i] = words[i - kPeriod];
    } else if (dtype == nf::float16) {
      words[i] = (engine() & 0x87ff87ffU) + 0x34003400U;
    } else {
      words[i] = (engine() & 0x80ffffffU) + 0x3e800000U;
    }
  }
  return nf::copy(ctx, host);
}

nf::Tensor read_coordinates(const nf::Context& ctx, const std::filesystem::path& path) {
  const auto rows = static_cast<int64_t>(std::filesystem::file_size(path) / 16);
  const nf::Tensor host = nf::Context::cpu().empty({rows, 4}, nf::int32);
  if (!std::ifstream(path, std::ios::binary).read(static_cast<char*>(host.data()), host.nbytes())) {
    throw std::runtime_error("cannot read " + path.string());
  }
  return nf::copy(ctx, host);
}

void report(const nf::Context& ctx, const std::string& workload, const char* pass,
            const std::function<void()>& call) {
  constexpr int kWarmUps = 3;
  constexpr int kRuns = 21;
  std::vector<double> times;
  ctx.synchronize();
  for (int run = -kWarmUps; run < kRuns; ++run) {
    const auto start = std::chrono::steady_clock::now();
    call();
    ctx.synchronize();
    const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
    if (run >= 0) times.push_back(took.count());
  }
  std::ranges::sort(times);
  std::cout << workload << ',' << pass << ',' << times[kRuns / 2] << ',' << times[kRuns / 4] << ','
            << times[3 * kRuns / 4] << std::endl;
}

void time_layer(const nf::Context& ctx, const std::string& scene, const nf::Tensor& coordinates,
                const Layer& layer) {
  const std::string name = scene + "_" + std::to_string(layer.width) + "_" + layer.precision;
  const nf::KernelMap kept = nf::submanifold_map(ctx, coordinates);
  const nf::Tensor features = random_tensor(ctx, {kept.num_inputs(), layer.width}, layer.dtype);
  const nf::Tensor gradient = random_tensor(ctx, features.shape(), layer.dtype);
  const nf::Tensor filters = random_tensor(ctx, {27, layer.width, layer.width}, layer.dtype);
  const auto forward = [&](const nf::KernelMap& map) {
    return nf::voxel_conv(ctx, features, filters, map, {.allow_tf32 = layer.tf32});
  };
  const auto both = [&](const nf::KernelMap& map) {
    const nf::Tensor out = forward(map);
    nf::voxel_conv_backward(ctx, gradient, features, filters, map, {.allow_tf32 = layer.tf32});
  };
  report(ctx, name, "forward", [&] { forward(kept); });
  report(ctx, name, "forward+backward", [&] { both(kept); });
  if (layer.width != 64 || layer.dtype != nf::float16) return;
  report(ctx, name, "map+forward",
         [&] { forward(nf::submanifold_map(ctx, coordinates, {.forward_only = true})); });
  report(ctx, name, "map+forward+backward", [&] { both(nf::submanifold_map(ctx, coordinates)); });
}

void time_scene(const nf::Context& ctx, const std::filesystem::path& path) {
  const std::string scene = path.stem();
  const nf::Tensor coordinates = read_coordinates(ctx, path);
  const nf::KernelMapOptions halving{.kernel_size = {2}, .stride = {2}, .forward_only = true};
  report(ctx, scene, "map", [&] { nf::submanifold_map(ctx, coordinates, {.forward_only = true}); });
  report(ctx, scene, "stride2_map", [&] { nf::strided_map(ctx, coordinates, halving); });
  for (const Layer& layer : kLayers) time_layer(ctx, scene, coordinates, layer);

  const nf::KernelMap down = nf::strided_map(ctx, coordinates, halving).map;
  const nf::Tensor features = random_tensor(ctx, {down.num_inputs(), 64}, nf::float16);
  const nf::Tensor filters = random_tensor(ctx, {8, 64, 128}, nf::float16);
  report(ctx, scene + "_down_64x128_fp16", "forward",
         [&] { nf::voxel_conv(ctx, features, filters, down); });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: voxel_conv DEVICE FILE...");
  const nf::Context ctx(nf::parse_device(argv[1]));
  std::cout.precision(3);
  std::cout << "workload,pass,median,first_quartile,third_quartile\n";
  for (int at = 2; at < argc; ++at) time_scene(ctx, argv[at]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
