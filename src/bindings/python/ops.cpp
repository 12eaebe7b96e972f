// Calls any described op, and binds the two objects that ops take beside arrays.

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <memory_resource>

#include "bindings/python/bindings.h"
#include "bindings/python/exchange.h"
#include "bindings/python/numpy.h"
#include "registry/op.h"

namespace nearfield::python {
namespace {

using namespace nb::literals;
using registry::Kind;
using registry::Parameter;
using registry::Presence;
using registry::Value;

Slice to_slice(nb::handle slice) {
  // Missing and oversized bounds come back as the extreme numbers, which mean the same.
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(slice.ptr(), &start, &stop, &step) != 0) throw nb::python_error();
  return {.start = start, .stop = stop, .step = step};
}

/// The list keeps the tensors' memory alive.
Index to_index(nb::handle items) {
  Index index;
  index.reserve(nb::len(items));
  for (const nb::handle item : nb::borrow<nb::list>(items)) {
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

registry::ListValue to_list(nb::handle parts) {
  using Maybe = std::optional<Tensor>;
  auto [indices, splits, shifts, bound, clouds] =
      nb::cast<std::tuple<Tensor, Maybe, Maybe, int64_t, std::optional<int64_t>>>(parts);
  return {std::move(indices), std::move(splits), std::move(shifts), bound, clouds};
}

bool takes_any_array(Kind kind) {
  return kind == Kind::array || kind == Kind::weights || kind == Kind::written ||
         kind == Kind::splits || kind == Kind::values;
}

/// An array that can be shared without a call of Python.
std::optional<Tensor> take(nb::handle given, const Exchange* exchange) {
  if (auto view = view_of_numpy(given)) return Tensor(std::move(*view), nullptr);
  return exchange != nullptr ? exchange->take(given) : std::nullopt;
}

/// Whether an argument is in the form that its kind's `share` would give. Most are, and a call of
/// Python for each would cost as much as a small op.
bool is_ready(Kind kind, nb::handle given) {
  switch (kind) {
    case Kind::flag:
    case Kind::word:
    case Kind::handle:
      return true;
    case Kind::flags:
      return PyBool_Check(given.ptr());
    case Kind::dtype:
      return PyUnicode_CheckExact(given.ptr());
    case Kind::number:
    case Kind::number_or_array:
      return PyFloat_CheckExact(given.ptr());
    case Kind::integer:
    case Kind::integer_or_list:
    case Kind::integers_or_array: {
      int64_t number = 0;
      return PyLong_CheckExact(given.ptr()) && nb::try_cast(given, number);
    }
    default:
      return Py_TYPE(given.ptr()) ==
             reinterpret_cast<PyTypeObject*>(nb::type<SpatialIndex>().ptr());
  }
}

Value to_value(const registry::Op& op, const Parameter& parameter, nb::handle given) {
  switch (parameter.kind) {
    case Kind::flag:
      return static_cast<bool>(nb::bool_(given));
    case Kind::flags:
      if (PyBool_Check(given.ptr())) return std::vector<bool>{given.ptr() == Py_True};
      return nb::cast<std::vector<bool>>(given);
    case Kind::word:
    case Kind::dtype: {
      std::optional<std::string_view> word;
      if (nb::isinstance<nb::str>(given)) word = nb::cast<std::string_view>(given);
      return op.choose(parameter, word, [&] { return std::string(nb::repr(given).c_str()); });
    }
    case Kind::index:
      return to_index(given);
    case Kind::list:
    case Kind::periodic_list:
      return to_list(given);
    case Kind::handle:
      return nb::cast<GeometryCache*>(given);
    default:
      break;
  }
  if (given.is_none()) return {};
  if (PyFloat_Check(given.ptr())) return nb::cast<double>(given);
  if (PyLong_Check(given.ptr())) return nb::cast<int64_t>(given);
  if (nb::isinstance<Tensor>(given)) return nb::cast<const Tensor&>(given);
  if (nb::isinstance<SpatialIndex>(given)) return nb::cast<const SpatialIndex*>(given);
  if (parameter.kind == Kind::numbers || parameter.kind == Kind::number ||
      parameter.kind == Kind::vector) {
    return nb::cast<std::vector<double>>(given);
  }
  return nb::cast<std::vector<int64_t>>(given);
}

class BoundOp {
 public:
  explicit BoundOp(std::string_view name) : op_(&registry::find_op(name)) {
    for (const Parameter& parameter : op_->parameters) {
      keys_.push_back(nb::steal(PyUnicode_InternFromString(parameter.name)));
    }
  }

  [[nodiscard]] const registry::Op& op() const { return *op_; }

  /// `share[i](call, name, argument)` brings the i-th into a form that `to_value` takes.
  /// Without a call it gives None instead. With `to_numpy` the results are NumPy's arrays.
  [[nodiscard]] nb::object invoke(const Context& ctx, const nb::dict& arguments,
                                  const nb::tuple& share, nb::handle call, bool to_numpy,
                                  const Exchange* exchange) const {
    std::vector<nb::object> shared;
    // Even a few values are too large for the quick path of malloc.
    std::array<std::byte, 16 * sizeof(Value)> room;  // NOLINT(*-member-init)
    std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
    std::pmr::vector<Value> values(keys_.size(), &memory);
    for (size_t at = 0; at < keys_.size(); ++at) {
      const Parameter& parameter = op_->parameters[at];
      nb::handle given = PyDict_GetItem(arguments.ptr(), keys_[at].ptr());
      if (!given.is_valid() && parameter.presence != Presence::direct)
        throw nb::key_error(parameter.name);
      if (!given.is_valid() || (given.is_none() && parameter.presence != Presence::required))
        continue;
      if (auto tensor = takes_any_array(parameter.kind) ? take(given, exchange) : std::nullopt) {
        values[at] = std::move(*tensor);
        continue;
      }
      if (!is_ready(parameter.kind, given)) {
        if (call.is_none()) return nb::none();
        given = shared.emplace_back(share[at](call, keys_[at], given));
      }
      values[at] = to_value(*op_, parameter, given);
    }
    nb::list results;
    for (registry::Result& result : run(ctx, values)) {
      if (auto* tensor = std::get_if<Tensor>(&result.value)) {
        results.append(to_numpy ? share_with_numpy(*tensor) : to_python(std::move(*tensor)));
      } else if (const auto* number = std::get_if<int64_t>(&result.value)) {
        results.append(*number);
      } else {
        results.append(nb::none());
      }
    }
    return results;
  }

 private:
  [[nodiscard]] registry::Results run(const Context& ctx, std::span<Value> values) const {
    if (op_->parameters[0].kind != Kind::written)
      return without_gil([&] { return op_->invoke(ctx, values); });
    const ReleasedGil released;  // Ctrl-C would leave the array half written.
    return op_->invoke(ctx, values);
  }

  const registry::Op* op_;
  std::vector<nb::object> keys_;
};

nb::list parameters_of(const BoundOp& self) {
  constexpr std::array kPresences{"required", "optional", "added", "direct"};
  nb::list all;
  for (const Parameter& parameter : self.op().parameters) {
    all.append(nb::make_tuple(parameter.name, name_of(parameter.kind),
                              kPresences.at(static_cast<size_t>(parameter.presence))));
  }
  return all;
}

}  // namespace

void bind_ops(nb::module_& module) {
  module.def("op_names", [] {
    nb::list names;
    for (const registry::Op& op : registry::all_ops()) names.append(op.name);
    return names;
  });
  nb::class_<BoundOp>(module, "Op")
      .def(nb::init<std::string_view>())
      .def_prop_ro("label", [](const BoundOp& self) { return self.op().label; })
      .def_prop_ro("parameters", parameters_of)
      .def_prop_ro("results", [](const BoundOp& self) { return self.op().results; })
      .def("invoke", &BoundOp::invoke, "ctx"_a, "arguments"_a, "share"_a, "call"_a.none(),
           "to_numpy"_a, "exchange"_a.none());
  nb::class_<Exchange>(module, "Exchange").def(nb::init<nb::handle, nb::tuple, nb::tuple>());

  nb::class_<GeometryCache>(module, "GeometryCache").def(nb::init<>());
  nb::class_<SpatialIndex>(module, "SpatialIndex")
      .def(
          "__init__",
          [](SpatialIndex* self, const Context& ctx, const Tensor& points,
             const std::optional<Tensor>& splits) {
            without_gil([&] { new (self) SpatialIndex(ctx, points, {.point_splits = splits}); });
          },
          "ctx"_a, "points"_a, "point_splits"_a.none())
      .def("points", [](const SpatialIndex& self) { return to_python(self.points()); })
      .def("point_splits", [](const SpatialIndex& self) { return to_python(self.point_splits()); })
      .def("nbytes", &SpatialIndex::nbytes);
  module.def("index_view",
             [](const Tensor& x, const nb::list& items) { return index_view(x, to_index(items)); });
}

}  // namespace nearfield::python
