// Defines torch.ops.nearfield as this library loads, for programs without Python.

#include <array>
#include <bit>
#include <cstdio>
#include <exception>
#include <memory>
#include <string_view>
#include <utility>

#include "bindings/slots/slots.h"
#include "bindings/torch/libtorch.h"
#include "bindings/torch/schema.h"
#include "bindings/torch/tensors.h"

namespace nearfield::torch {
namespace {

void* handle_in(StableValue value) { return std::bit_cast<void*>(value); }

std::vector<StableValue> take_list(StableValue value) {
  size_t size = 0;
  libtorch().list_size(handle_in(value), &size);
  std::vector<StableValue> items(size);
  for (size_t at = 0; at < size; ++at) libtorch().list_item(handle_in(value), at, &items[at]);
  libtorch().delete_list(handle_in(value));
  return items;
}

/// Takes over what the value owns.
void take(const Slot& slot, StableValue value, slots::GivenSlots& given) {
  const std::string_view type = slot.type;
  if (type.ends_with('?')) {
    const std::unique_ptr<StableValue> held(static_cast<StableValue*>(handle_in(value)));
    if (!held) return;
    value = *held;
  }
  if (type.starts_with("str")) {
    const char* word = nullptr;
    libtorch().characters(handle_in(value), &word);
    given.add_word(slot.name, word);
    libtorch().delete_string(handle_in(value));
    return;
  }
  const bool is_list = type.find('[') != std::string_view::npos;
  const auto items = std::make_shared<std::vector<StableValue>>(
      is_list ? take_list(value) : std::vector<StableValue>{value});
  if (type.starts_with("Tensor")) {
    for (const StableValue item : *items) given.add_tensor(slot.name, from_handle(handle_in(item)));
    return;
  }
  for (StableValue& item : *items) item &= type.starts_with("bool") ? 1 : ~StableValue{0};
  const Shape shape = is_list ? Shape{std::ssize(*items)} : Shape{};
  const DType dtype = type.starts_with("float") ? float64 : int64;
  given.add_tensor(slot.name, {{items->data(), shape, {}, dtype, Device::cpu()}, items});
}

StableValue give(const Context& ctx, const registry::Result& result) {
  return std::bit_cast<StableValue>(to_handle(ctx, std::get<Tensor>(result.value)));
}

void run(const Schema& schema, StableValue* stack) {
  slots::GivenSlots given;
  for (size_t at = 0; at < schema.slots.size(); ++at) take(schema.slots[at], stack[at], given);
  const registry::Op& op = *schema.op;
  const Context ctx = context_on(given.arrays(schema.slots.front().name).front().device());
  std::vector<registry::Value> values = slots::values_of(ctx, op, given);
  const registry::Results results = op.invoke(ctx, values);
  for (size_t at = 0; at < op.results.size(); ++at) {
    if (op.results[at].ends_with("[]")) {
      void* list = nullptr;
      libtorch().new_list(results.size() - at, &list);
      for (size_t item = at; item < results.size(); ++item)
        libtorch().append(list, give(ctx, results[item]));
      stack[at] = std::bit_cast<StableValue>(list);
    } else if (!op.results[at].ends_with('?')) {
      stack[at] = give(ctx, results[at]);
    } else if (std::holds_alternative<Tensor>(results[at].value)) {
      auto held = std::make_unique<StableValue>(give(ctx, results[at]));
      stack[at] = std::bit_cast<StableValue>(held.release());
    } else {
      stack[at] = 0;
    }
  }
}

/// A kernel is not told which op it runs, so each has a function of its own.
template <size_t... kNumbers>
constexpr std::array<Kernel, sizeof...(kNumbers)> kernels(
    std::index_sequence<kNumbers...> /*all*/) {
  return {[](StableValue* stack, uint64_t, uint64_t) { run(all_schemas()[kNumbers], stack); }...};
}

void register_ops() {
  constexpr auto kKernels = kernels(std::make_index_sequence<128>{});
  const LibTorch& torch = libtorch();
  void* definitions = nullptr;
  void* implementations = nullptr;
  torch.open_namespace("nearfield", "libnearfield_torch.so", 0, &definitions);
  torch.open_dispatch_key("nearfield", "CompositeExplicitAutograd", "libnearfield_torch.so", 0,
                          &implementations);
  for (size_t number = 0; const Schema& schema : all_schemas()) {
    torch.define(definitions, schema.text().c_str());
    torch.implement(implementations, schema.name.c_str(), kKernels.at(number++), kInterfaceVersion);
  }
}

/// An exception would end the process. A program that needs an op gets an error that names it.
__attribute__((constructor)) void on_load() {
  try {
    register_ops();
  } catch (const std::exception& error) {
    (void)std::fputs("libnearfield_torch.so cannot register its ops: ", stderr);
    (void)std::fputs(error.what(), stderr);
    (void)std::fputs("\n", stderr);
  }
}

}  // namespace
}  // namespace nearfield::torch
