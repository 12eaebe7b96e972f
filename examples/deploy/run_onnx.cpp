// Runs an ONNX model in ONNX Runtime's CPU provider.

#include <onnxruntime_cxx_api.h>

#include <array>
#include <iostream>

#include "sweep.h"

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: run_onnx MODEL.onnx SWEEP SCORES");
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(NEARFIELD_ONNX_LIBRARY);
  Ort::Session session(environment, argv[1], options);

  std::vector<float> values = read_sweep(argv[2]);
  const std::array<int64_t, 2> shape{std::ssize(values) / kColumns, kColumns};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const auto sweep =
      Ort::Value::CreateTensor(memory, values.data(), values.size(), shape.data(), shape.size());
  const char* input = "sweep";
  const char* output = "scores";
  const auto scores = std::move(session.Run(Ort::RunOptions(), &input, &sweep, 1, &output, 1)[0]);
  write_scores(argv[3], {scores.GetTensorData<float>(),
                         scores.GetTensorTypeAndShapeInfo().GetElementCount()});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
