#include "bindings/slots/slots.h"

#include <array>
#include <sstream>

#include "core/text.h"
#include "nearfield/copy.h"
#include "nearfield/error.h"

namespace nearfield::slots {
namespace {

using registry::Kind;

template <class T>
std::vector<T> read(const Context& ctx, const TensorView& source) {
  std::vector<T> values(source.size());
  if (values.empty()) return values;
  const bool on_host = source.device() == Device::cpu();
  const Tensor host = on_host ? Tensor(source, nullptr) : copy_to_cpu(ctx, source);
  const TensorView out(values.data(), source.shape(), {}, nearfield::dtype_of<T>(), Device::cpu());
  index_set(Context::cpu(), out, {Ellipsis{}}, host);
  return values;
}

class Reader {
 public:
  Reader(const Context& ctx, const Slots& slots) : ctx_(&ctx), slots_(&slots) {}

  [[nodiscard]] registry::Value value(const registry::Op& op,
                                      const registry::Parameter& parameter) const {
    const std::string name = parameter.name;
    switch (parameter.kind) {
      case Kind::list:
      case Kind::periodic_list:
        return list(name);
      case Kind::index:
        return index(name);
      case Kind::integer_or_list:
      case Kind::integers_or_array:
      case Kind::number:
      case Kind::numbers:
      case Kind::number_or_array:
      case Kind::vector:
      case Kind::fill:
      case Kind::values:
        return numbers_or_array(parameter.kind, name);
      default:
        if (!slots_->has(name)) return {};
    }
    switch (parameter.kind) {
      case Kind::flag:
        return integer(name) != 0;
      case Kind::flags: {
        const std::vector<int64_t> flags = integers(name);
        return std::vector<bool>(flags.begin(), flags.end());
      }
      case Kind::integer:
        return integer(name);
      case Kind::integers:
        return integers(name);
      case Kind::word:
      case Kind::dtype:
        return op.choose(parameter, slots_->word(name),
                         [&] { return std::string(slots_->word(name)); });
      default:
        return slots_->arrays(name).at(0);
    }
  }

 private:
  [[nodiscard]] std::vector<int64_t> integers(const std::string& name) const {
    return slots_->has(name) ? read<int64_t>(*ctx_, slots_->numbers(name)) : std::vector<int64_t>();
  }

  [[nodiscard]] int64_t integer(const std::string& name) const {
    const TensorView number = slots_->numbers(name);
    if (number.ndim() == 0 && number.dtype() == int64) return *number.data<int64_t>();
    throw ValueError(text("the call has no integer for ", name));
  }

  [[nodiscard]] std::optional<Tensor> array(const std::string& name) const {
    if (!slots_->has(name)) return {};
    return slots_->arrays(name).at(0);
  }

  /// A pattern such as "@,#::#,None,...", where "#" is the next number and "@" the next array.
  [[nodiscard]] Index index(const std::string& name) const {
    const std::vector<int64_t> given = integers(name + "_numbers");
    const std::string listed = name + "_tensors";
    const auto arrays = slots_->has(listed) ? slots_->arrays(listed) : std::vector<Tensor>();
    size_t numbers_taken = 0;
    size_t arrays_taken = 0;
    Index items;
    std::istringstream tokens{std::string(slots_->word(name))};
    for (std::string token; std::getline(tokens, token, ',');) {
      if (token == "@") {
        items.emplace_back(std::in_place_type<TensorView>, arrays.at(arrays_taken++));
      } else if (token == "#") {
        items.emplace_back(given.at(numbers_taken++));
      } else if (token == "None" || token == "...") {
        items.push_back(token == "None" ? IndexItem(NewAxis{}) : IndexItem(Ellipsis{}));
      } else {
        std::array<std::optional<int64_t>, 3> bounds;
        size_t part = 0;
        for (const char sign : token) {
          if (sign == ':') ++part;
          if (sign == '#') bounds.at(part) = given.at(numbers_taken++);
        }
        items.emplace_back(Slice{bounds[0], bounds[1], bounds[2].value_or(1)});
      }
    }
    return items;
  }

  [[nodiscard]] registry::ListValue list(const std::string& name) const {
    registry::ListValue list{slots_->arrays(name + "_indices").at(0),
                             array(name + "_splits"),
                             array(name + "_shifts"),
                             integer(name + "_bound"),
                             {}};
    if (slots_->has(name + "_clouds")) list.num_clouds = integer(name + "_clouds");
    return list;
  }

  /// Of the kinds that are numbers in NAME or NAME_list, or an array in NAME_tensor.
  [[nodiscard]] registry::Value numbers_or_array(Kind kind, const std::string& name) const {
    std::optional<Tensor> source = array(name + "_tensor");
    const bool is_array = source.has_value();
    for (const std::string& slot : {name, name + "_list"}) {
      if (slots_->has(slot)) source = Tensor(slots_->numbers(slot), nullptr);
    }
    if (!source) return {};
    const bool single = source->ndim() == 0;
    if (kind == Kind::fill || kind == Kind::values) return *source;
    if (is_array && (kind == Kind::vector || (kind == Kind::number_or_array && !single)))
      return *source;
    if (kind == Kind::integer_or_list || kind == Kind::integers_or_array) {
      std::vector<int64_t> values = read<int64_t>(*ctx_, *source);
      return single ? registry::Value(values.at(0)) : registry::Value(std::move(values));
    }
    std::vector<double> values = read<double>(*ctx_, *source);
    return kind == Kind::number_or_array ? registry::Value(values.at(0))
                                         : registry::Value(std::move(values));
  }

  const Context* ctx_;
  const Slots* slots_;
};

template <class Map>
const auto& required(const Map& given, const std::string& name) {
  const auto found = given.find(name);
  if (found == given.end()) throw ValueError(text("the call lacks ", name));
  return found->second;
}

}  // namespace

std::string_view GivenSlots::word(const std::string& name) const { return required(words_, name); }

std::vector<Tensor> GivenSlots::arrays(const std::string& name) const {
  return required(tensors_, name);
}

std::vector<int64_t> read_integers(const Context& ctx, const TensorView& source) {
  return read<int64_t>(ctx, source);
}

std::vector<registry::Value> values_of(const Context& ctx, const registry::Op& op,
                                       const Slots& slots) {
  const Reader reader(ctx, slots);
  std::vector<registry::Value> values;
  values.reserve(op.parameters.size());
  for (const auto& parameter : op.parameters) values.push_back(reader.value(op, parameter));
  return values;
}

}  // namespace nearfield::slots
