#pragma once

// How an op describes itself. Its call is a struct that adds the positional arguments to the
// options, and each parameter is a member of that:
//
//   struct SumCall : RaggedSumOptions { TensorView values, splits; };
//   describe<SumCall>("ragged_sum", {NF_ARG(values), NF_ARG(splits, .kind = Kind::splits)},
//   {"out"},
//                     [](const Context& ctx, const SumCall& call) { return results(...); });

#include <array>
#include <concepts>
#include <type_traits>
#include <utility>

#include "registry/op.h"

#define NF_ARG(member, ...)                                                                    \
  {                                                                                            \
    #member, [](auto& call) -> auto& { return call.member; }, registry::Traits { __VA_ARGS__ } \
  }

namespace nearfield::registry {

/// Whatever is left out follows from the member's type.
struct Traits {
  std::optional<Kind> kind{};
  std::optional<Presence> presence{};
  std::vector<Choice> choices{};
};

/// The points of a search, or an index of them.
struct Searched {
  TensorView points;
  const SpatialIndex* index = nullptr;
};

/// Who is being assigned to, for conversions and their messages.
struct Target {
  const Context* ctx;
  const char* op;
  const char* name;
  Kind kind;
};

void assign(const Target& target, double& member, Value& value);
void assign(const Target& target, std::array<double, 3>& member, Value& value);
void assign(const Target& target, Searched& member, Value& value);
void assign(const Target& target, Neighbors& member, Value& value);

template <class T>
void assign(const Target& /*target*/, T& member, Value& value) {
  if constexpr (std::is_enum_v<T>) {
    member = static_cast<T>(std::get<int64_t>(value));
  } else if constexpr (std::same_as<T, DType>) {
    member = {DType::Kind::signed_int, std::get<int64_t>(value)};
  } else if constexpr (std::same_as<T, TensorView>) {
    member = std::move(static_cast<TensorView&>(std::get<Tensor>(value)));  // leaves the owner
  } else if constexpr (std::same_as<T, Tensor>) {
    member = std::get<Tensor>(value);
  } else {
    member = std::move(std::get<T>(value));
  }
}

template <class T>
void assign(const Target& target, std::optional<T>& member, Value& value) {
  assign(target, member.emplace(), value);
}

/// The value is of the last alternative, or else of the one before.
template <class... Ts>
void assign(const Target& target, std::variant<Ts...>& member, Value& value) {
  constexpr size_t kLast = sizeof...(Ts) - 1;
  using Last = std::variant_alternative_t<kLast, std::variant<Ts...>>;
  if (std::holds_alternative<std::conditional_t<std::same_as<Last, TensorView>, Tensor, Last>>(
          value)) {
    assign(target, member.template emplace<kLast>(), value);
  } else {
    assign(target, member.template emplace<kLast - 1>(), value);
  }
}

template <class T>
struct Unwrapped : std::false_type {
  using Type = T;
};
template <class T>
struct Unwrapped<std::optional<T>> : std::true_type {
  using Type = T;
};

template <class T>
constexpr Kind usual_kind() {
  if (std::is_enum_v<T> || std::same_as<T, std::string>) return Kind::word;
  if (std::same_as<T, bool>) return Kind::flag;
  if (std::same_as<T, std::vector<bool>>) return Kind::flags;
  if (std::same_as<T, int64_t>) return Kind::integer;
  if (std::same_as<T, std::vector<int64_t>>) return Kind::integers;
  if (std::same_as<T, double>) return Kind::number;
  if (std::same_as<T, std::vector<double>>) return Kind::numbers;
  if (std::same_as<T, std::variant<std::monostate, double, TensorView>>)
    return Kind::number_or_array;
  if (std::same_as<T, DType>) return Kind::dtype;
  if (std::same_as<T, Neighbors>) return Kind::list;
  if (std::same_as<T, Index>) return Kind::index;
  return std::is_pointer_v<T> ? Kind::handle : Kind::array;
}

Parameter make_parameter(const char* name, Traits traits, Kind usual, bool may_be_absent);

template <class Call>
struct Member {
  template <class Access>
  Member(const char* name, Access /*access*/, Traits traits)
      : parameter(make_parameter(name, std::move(traits), usual_kind<typename Of<Access>::Type>(),
                                 Of<Access>::value)),
        set([](const Target& target, Call& call, Value& value) {
          assign(target, Access{}(call), value);
        }) {}

  template <class Access>
  using Of = Unwrapped<std::remove_cvref_t<std::invoke_result_t<Access, Call&>>>;

  Parameter parameter;
  void (*set)(const Target&, Call&, Value&);
};

template <class Call>
using Members = std::vector<Member<Call>>;

/// For the members that several ops share.
template <class Call>
Members<Call> join(std::initializer_list<Members<Call>> parts) {
  Members<Call> all;
  for (const auto& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

template <class... Parts>
Results results(Parts&&... parts) {
  Results all;
  all.reserve(sizeof...(parts));
  (all.emplace_back(std::forward<Parts>(parts)), ...);
  return all;
}

struct Name {
  // NOLINTNEXTLINE(misc-explicit-constructor): most ops give just a string
  Name(const char* name) : name(name), label(name) {}
  Name(const char* name, const char* label) : name(name), label(label) {}

  const char* name;
  const char* label;
};

void add(Op op);

/// `run(ctx, call)` gives the results.
template <class Call, class Run>
void describe(Name name, const Members<Call>& members, std::vector<std::string> result_names,
              const Run& run) {
  Op op{name.name, name.label, {}, std::move(result_names), {}};
  for (const Member<Call>& member : members) op.parameters.push_back(member.parameter);
  op.invoke = [name, members, run](const Context& ctx, std::span<Value> values) {
    Call call = Call();
    for (size_t at = 0; at < members.size(); ++at) {
      const auto& [parameter, set] = members[at];
      if (values[at].index() == 0) continue;
      set({&ctx, name.label, parameter.name, parameter.kind}, call, values[at]);
    }
    return run(ctx, call);
  };
  add(std::move(op));
}

/// A file's constant of this type has its ops described when the first op is looked up.
class Descriptions {
 public:
  explicit Descriptions(void (*describe_all)()) noexcept;
  static void run_all();

 private:
  void (*describe_all_)();
  const Descriptions* next_;
};

}  // namespace nearfield::registry

namespace nearfield {

using registry::describe;
using registry::Descriptions;
using registry::Kind;
using registry::Presence;
using registry::results;

}  // namespace nearfield
