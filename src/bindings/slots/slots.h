#pragma once

// A compiled program holds an op's arguments in flat slots, as python/nearfield/_runtime/kinds.py
// lays them out. This turns them back into the values of its parameters.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "registry/op.h"

namespace nearfield::slots {

/// The slots of one call. One that was None is absent. What is wrong with the call itself throws
/// ValueError.
class Slots {
 public:
  virtual ~Slots() = default;

  [[nodiscard]] virtual bool has(const std::string& name) const = 0;
  /// A number or a list of them, on the CPU.
  [[nodiscard]] virtual TensorView numbers(const std::string& name) const = 0;
  [[nodiscard]] virtual std::string_view word(const std::string& name) const = 0;
  /// Those of a list, or the one of any other slot.
  [[nodiscard]] virtual std::vector<Tensor> arrays(const std::string& name) const = 0;
};

/// Slots that are given one by one.
class GivenSlots final : public Slots {
 public:
  void add_word(const std::string& name, std::string word) { words_[name] = std::move(word); }
  /// Numbers, or an array. Several with one name make a list.
  void add_tensor(const std::string& name, Tensor tensor) {
    tensors_[name].push_back(std::move(tensor));
  }

  [[nodiscard]] bool has(const std::string& name) const override {
    return words_.contains(name) || tensors_.contains(name);
  }
  [[nodiscard]] TensorView numbers(const std::string& name) const override {
    return arrays(name).front();
  }
  [[nodiscard]] std::string_view word(const std::string& name) const override;
  [[nodiscard]] std::vector<Tensor> arrays(const std::string& name) const override;

 private:
  std::map<std::string, std::string> words_;
  std::map<std::string, std::vector<Tensor>> tensors_;
};

/// The elements of an array on the CPU or on the context's device, cast to int64.
std::vector<int64_t> read_integers(const Context& ctx, const TensorView& source);

/// One for each parameter. Waits if the op wants numbers and they are in an array on a GPU.
std::vector<registry::Value> values_of(const Context& ctx, const registry::Op& op,
                                       const Slots& slots);

}  // namespace nearfield::slots
