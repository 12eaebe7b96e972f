#pragma once

// The ops as bindings see them: named parameters, named results, and one way to call. Each op
// describes itself beside its checks, through describe.h.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "nearfield/context.h"
#include "nearfield/conv.h"
#include "nearfield/export.h"
#include "nearfield/indexing.h"
#include "nearfield/spatial_index.h"

namespace nearfield::registry {

// The forms that an argument may take. python/nearfield/_runtime/kinds.py has a class for each.
// clang-format off
#define NF_KINDS(X)                                                                          \
  X(array) X(weights) X(written) X(splits) X(box) X(flag) X(flags) X(integer) X(integers)    \
  X(integer_or_list) X(integers_or_array) X(number) X(numbers) X(number_or_array) X(vector)  \
  X(fill) X(values) X(word) X(dtype) X(list) X(periodic_list) X(index) X(handle)   \
  X(flag_rows)
// clang-format on

#define NF_ENUMERATOR(name) name,
enum class Kind : uint8_t { NF_KINDS(NF_ENUMERATOR) };
#undef NF_ENUMERATOR

NF_API const char* name_of(Kind kind);

enum class Presence : uint8_t {
  required,
  optional,
  added,   ///< Optional, and newer than the op: stored programs may leave it out.
  direct,  ///< Optional, and never part of a compiled program.
};

/// The result of either search. That of `knn` has no splits.
struct ListValue {
  Tensor indices;
  std::optional<Tensor> splits, shifts;
  int64_t index_bound = 0;  ///< Negative for a list that is still to be checked.
  std::optional<int64_t> num_clouds;
};

/// An argument or a result. An absent argument leaves its option at the default.
using Value = std::variant<std::monostate, bool, int64_t, double, std::string, std::vector<bool>,
                           std::vector<int64_t>, std::vector<double>, Tensor, ListValue, Index,
                           const SpatialIndex*, GeometryCache*>;

struct Result {
  Result() = default;
  explicit Result(Tensor tensor) : value(std::move(tensor)) {}
  explicit Result(std::optional<Tensor> tensor) {
    if (tensor) value = std::move(*tensor);
  }
  explicit Result(int64_t number) : value(number) {}

  std::variant<std::monostate, Tensor, int64_t> value;
};

using Results = std::vector<Result>;

struct Choice {
  template <class Enum>
  Choice(const char* word, Enum meaning) : word(word), value(static_cast<int64_t>(meaning)) {}

  const char* word;  ///< Null stands for Python's None.
  int64_t value;
};

struct Parameter {
  const char* name;
  Kind kind;
  Presence presence;
  std::vector<Choice> choices;  ///< Of a word. Its Value is then that of the choice.
};

struct NF_API Op {
  /// The Value for a word, which is absent if the argument is none. `shown()` spells it for errors.
  [[nodiscard]] Value choose(const Parameter& parameter, std::optional<std::string_view> word,
                             const std::function<std::string()>& shown) const;

  const char* name;
  const char* label;  ///< What messages call it.
  /// Exported programs store their names and order. The first decides the device.
  std::vector<Parameter> parameters;
  /// "name?" may be absent, and a last "name[]" stands for any number. Integers may follow unnamed;
  /// compiled programs do not get those.
  std::vector<std::string> results;
  /// Takes a value for each parameter. They own the tensors until it returns.
  std::function<Results(const Context&, std::span<Value>)> invoke;
};

NF_API const std::vector<Op>& all_ops();

/// Throws ValueError if there is none.
NF_API const Op& find_op(std::string_view name);

}  // namespace nearfield::registry
