#include "nearfield/dtype.h"

#include <array>
#include <charconv>
#include <utility>

#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield {
namespace {

constexpr auto kNames = std::to_array<std::pair<DType, std::string_view>>({
    {float32, "float32"},
    {int64, "int64"},
    {int32, "int32"},
    {uint8, "uint8"},
    {float64, "float64"},
    {float16, "float16"},
    {bfloat16, "bfloat16"},
    {boolean, "bool"},
    {int8, "int8"},
    {int16, "int16"},
    {uint16, "uint16"},
    {uint32, "uint32"},
    {uint64, "uint64"},
    {complex64, "complex64"},
    {complex128, "complex128"},
});

}  // namespace

std::string to_string(DType dtype) {
  for (const auto& [known, name] : kNames) {
    if (known == dtype) return std::string(name);
  }
  return text("void", dtype.itemsize * 8);
}

DType parse_dtype(std::string_view name) {
  for (const auto& [dtype, known] : kNames) {
    if (known == name) return dtype;
  }
  if (constexpr std::string_view kVoid = "void"; name.starts_with(kVoid)) {
    int64_t bits = 0;
    std::from_chars(name.data() + kVoid.size(), name.data() + name.size(), bits);
    if (bits > 0 && to_string(record(bits / 8)) == name) return record(bits / 8);
  }
  throw TypeError(text("unknown dtype '", name, "'"));
}

}  // namespace nearfield
