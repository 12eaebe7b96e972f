#include <cstddef>
#include <cstdint>
#include <utility>

#include "python/bindings.h"

namespace nearfield::python {
namespace {

using namespace nb::literals;

Slice to_slice(nb::handle slice) {
  // Missing and oversized bounds come back as the extreme numbers, which mean the same.
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(slice.ptr(), &start, &stop, &step) != 0) throw nb::python_error();
  return {.start = start, .stop = stop, .step = step};
}

/// The list keeps the tensors' memory alive.
Index to_index(const nb::list& items) {
  Index index;
  index.reserve(items.size());
  for (const nb::handle item : items) {
    if (nb::isinstance<Tensor>(item)) {
      index.emplace_back(std::in_place_type<TensorView>, nb::cast<const Tensor&>(item));
    } else if (nb::isinstance<nb::slice>(item)) {
      index.emplace_back(to_slice(item));
    } else if (item.is_none()) {
      index.emplace_back(NewAxis{});
    } else if (item.is(nb::ellipsis())) {
      index.emplace_back(Ellipsis{});
    } else {
      index.emplace_back(nb::cast<int64_t>(item));
    }
  }
  return index;
}

/// DLPack has no type for records, so they arrive as bytes along one more axis.
Tensor bytes_to_records(const Tensor& bytes) {
  const int64_t itemsize = bytes.shape(-1);
  if (itemsize == 0) throw TypeError("records must have at least one byte");
  const Shape shape(bytes.shape().begin(), bytes.shape().end() - 1);
  Strides strides(bytes.strides().begin(), bytes.strides().end() - 1);
  for (int64_t& stride : strides) stride /= itemsize;
  const auto view = [&](auto* data) {
    return TensorView(data, shape, strides, record(itemsize), bytes.device());
  };
  return {bytes.read_only() ? view(bytes.data<const void>()) : view(bytes.data()), bytes.owner()};
}

nb::object python_nonzero(const Context& ctx, const Tensor& x, std::optional<int64_t> capacity) {
  if (!capacity) return to_python(without_gil([&] { return nonzero(ctx, x); }));
  NonzeroResult found = without_gil([&] { return nonzero(ctx, x, *capacity); });
  return nb::make_tuple(to_python(std::move(found.indices)), to_python(std::move(found.count)));
}

}  // namespace

void bind_indexing(nb::module_& module) {
  module.def("bytes_to_records", bytes_to_records);
  module.def("nonzero", python_nonzero, "ctx"_a, "x"_a, "capacity"_a.none());
  module.def(
      "index_get", [](const Context& ctx, const Tensor& x, const nb::list& items, bool check) {
        const Index index = to_index(items);
        return to_python(without_gil([&] { return index_get(ctx, x, index, {.check = check}); }));
      });
  module.def("index_view",
             [](const Tensor& x, const nb::list& items) { return index_view(x, to_index(items)); });
  module.def("index_set", [](const Context& ctx, const Tensor& x, const nb::list& items,
                             const Tensor& values, bool accumulate, bool check) {
    const Index index = to_index(items);
    // Not `without_gil`: Ctrl-C would leave x half written.
    const ReleasedGil released;
    index_set(ctx, x, index, values, {.accumulate = accumulate, .check = check});
  });
}

}  // namespace nearfield::python
