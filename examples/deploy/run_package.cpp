// Runs an AOTInductor package. Linking nearfield::torch is all that its ops need.

#include <ATen/ops/from_blob.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <iostream>

#include "sweep.h"

int main(int argc, char** argv) try {
  if (argc != 5) throw std::runtime_error("usage: run_package MODEL.pt2 SWEEP SCORES cpu|cuda");
  torch::inductor::AOTIModelPackageLoader model(argv[1]);
  std::vector<float> values = read_sweep(argv[2]);
  const at::Tensor sweep = at::from_blob(values.data(), {std::ssize(values) / kColumns, kColumns});
  const at::Tensor scores = model.run({sweep.to(at::Device(argv[4]))}).at(0).cpu().contiguous();
  write_scores(argv[3], {scores.const_data_ptr<float>(), static_cast<size_t>(scores.numel())});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
