#pragma once

// Files of float32 values, such as the sweeps of KITTI: x, y, z and intensity for each point.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <stdexcept>
#include <vector>

inline constexpr int64_t kColumns = 4;

inline std::vector<float> read_sweep(const std::filesystem::path& path) {
  const auto bytes = static_cast<int64_t>(std::filesystem::file_size(path));
  std::vector<float> values(bytes / sizeof(float));
  if (bytes % (kColumns * sizeof(float)) != 0 ||
      !std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(values.data()), bytes)) {
    throw std::runtime_error("cannot read rows of four floats from " + path.string());
  }
  return values;
}

inline void write_scores(const std::filesystem::path& path, std::span<const float> scores) {
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(scores.data()),
             static_cast<std::streamsize>(scores.size_bytes()));
  if (!file.flush()) throw std::runtime_error("cannot write " + path.string());
}
