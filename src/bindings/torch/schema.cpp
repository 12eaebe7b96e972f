#include "bindings/torch/schema.h"

#include <algorithm>
#include <utility>

namespace nearfield::torch {
namespace {

using registry::Kind;
using registry::Presence;

/// The suffix and the type of each of a parameter's slots.
std::vector<std::pair<std::string, std::string>> forms_of(Kind kind, const std::string& scalar) {
  const std::pair<std::string, std::string> array{"_tensor", "Tensor?"};
  switch (kind) {
    case Kind::written:
      return {{"", "Tensor(a!)"}};
    case Kind::flag:
      return {{"", "bool"}};
    case Kind::flags:
      return {{"", "bool[]"}};
    case Kind::integer:
      return {{"", "SymInt"}};
    case Kind::integers:
      return {{"", "SymInt[]"}};
    case Kind::integer_or_list:
      return {{"", "SymInt?"}, {"_list", "SymInt[]?"}};
    case Kind::integers_or_array:
      return {{"", "SymInt?"}, {"_list", "SymInt[]?"}, array};
    case Kind::number:
    case Kind::number_or_array:
      return {{"", "float?"}, array};
    case Kind::numbers:
    case Kind::vector:
      return {{"", "float[]?"}, array};
    case Kind::fill:
      return {{"", scalar}};
    case Kind::values:
      return {{"", scalar + "?"}, array};
    case Kind::word:
    case Kind::dtype:
      return {{"", "str"}};
    case Kind::list:
    case Kind::periodic_list:
      return {{"_indices", "Tensor"},
              {"_splits", "Tensor?"},
              {"_shifts", "Tensor?"},
              {"_bound", "SymInt"},
              {"_clouds", "SymInt?"}};
    case Kind::index:
      return {{"", "str"}, {"_numbers", "SymInt[]"}, {"_tensors", "Tensor[]"}};
    default:
      return {{"", "Tensor"}};
  }
}

Schema schema_of(const registry::Op& op, std::string name, const std::string& scalar) {
  Schema schema{&op, std::move(name), {}};
  for (const registry::Parameter& parameter : op.parameters) {
    if (parameter.presence == Presence::direct) continue;
    for (auto [suffix, type] : forms_of(parameter.kind, scalar)) {
      if (parameter.presence != Presence::required && !type.ends_with('?')) type += '?';
      schema.slots.push_back(
          {parameter.name + suffix, type, parameter.presence == Presence::added});
    }
  }
  return schema;
}

}  // namespace

std::string Schema::text() const {
  std::string parameters;
  for (const Slot& slot : slots) {
    parameters += parameters.empty() ? "" : ", ";
    parameters += slot.type + " " + slot.name + (slot.is_added ? "=None" : "");
  }
  std::string results;
  for (const std::string& result : op->results) {
    results += results.empty() ? "Tensor" : ", Tensor";
    results += result.substr(std::min(result.find_first_of("?["), result.size()));
  }
  return name + "(" + parameters + ") -> (" + results + ")";
}

const std::vector<Schema>& all_schemas() {
  static const std::vector<Schema> schemas = [] {
    std::vector<Schema> all;
    for (const registry::Op& op : registry::all_ops()) {
      all.push_back(schema_of(op, op.name, "SymInt"));
      const bool has_scalar = std::ranges::any_of(op.parameters, [](const auto& parameter) {
        return parameter.kind == Kind::fill || parameter.kind == Kind::values;
      });
      if (has_scalar) all.push_back(schema_of(op, std::string(op.name) + "_real", "float"));
    }
    return all;
  }();
  return schemas;
}

}  // namespace nearfield::torch
