#include <algorithm>

#include "core/text.h"
#include "nearfield/error.h"
#include "nearfield/knn.h"
#include "registry/describe.h"

namespace nearfield::registry {
namespace {

constinit const Descriptions* last_descriptions = nullptr;

std::vector<Op>& described() {
  static std::vector<Op> ops;
  return ops;
}

template <class... Parts>
[[noreturn]] void refuse(const Target& target, const Parts&... parts) {
  throw ValueError(text(target.op, ": ", target.name, " must ", parts...));
}

}  // namespace

const char* name_of(Kind kind) {
#define NF_SPELLING(name) #name,
  return std::array{NF_KINDS(NF_SPELLING)}.at(static_cast<size_t>(kind));
#undef NF_SPELLING
}

Descriptions::Descriptions(void (*describe_all)()) noexcept
    : describe_all_(describe_all), next_(std::exchange(last_descriptions, this)) {}

void Descriptions::run_all() {
  for (const auto* file = last_descriptions; file != nullptr; file = file->next_)
    file->describe_all_();
}

void add(Op op) { described().push_back(std::move(op)); }

const std::vector<Op>& all_ops() {
  static const std::vector<Op>& ops = (Descriptions::run_all(), described());
  return ops;
}

const Op& find_op(std::string_view name) {
  const auto found = std::ranges::find_if(all_ops(), [&](const Op& op) { return op.name == name; });
  if (found == all_ops().end()) throw ValueError(text("there is no op named ", name));
  return *found;
}

Parameter make_parameter(const char* name, Traits traits, Kind usual, bool may_be_absent) {
  const Kind kind = traits.kind.value_or(usual);
  if (kind == Kind::dtype) traits.choices = {{"int64", int64.itemsize}, {"int32", int32.itemsize}};
  may_be_absent |= !traits.choices.empty() && traits.choices[0].word == nullptr;
  // A fill is always given, as zero by default.
  const Presence presence =
      may_be_absent && kind != Kind::fill ? Presence::optional : Presence::required;
  return {name, kind, traits.presence.value_or(presence), std::move(traits.choices)};
}

Value Op::choose(const Parameter& parameter, std::optional<std::string_view> word,
                 const std::function<std::string()>& shown) const {
  if (word && parameter.choices.empty()) return std::string(*word);
  for (const Choice& choice : parameter.choices) {
    if (choice.word != nullptr && word == choice.word) return choice.value;
  }
  std::string words;
  for (const Choice& choice : parameter.choices) {
    words += text(words.empty() ? "one of " : ", ",
                  choice.word == nullptr ? "None" : text("'", choice.word, "'"));
  }
  throw ValueError(text(label, ": ", parameter.name, " must be ",
                        words.empty() ? "a string" : words, ", got ", shown()));
}

void assign(const Target& target, double& member, Value& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    refuse(target, "be one number, got shape ", tensor->shape());
  }
  const auto* numbers = std::get_if<std::vector<double>>(&value);
  if (numbers != nullptr && numbers->size() != 1)
    refuse(target, "be one number, got ", numbers->size());
  member = numbers != nullptr ? numbers->front() : std::get<double>(value);
}

void assign(const Target& target, std::array<double, 3>& member, Value& value) {
  const auto& numbers = std::get<std::vector<double>>(value);
  if (numbers.size() != 3) refuse(target, "be three numbers, got ", numbers.size());
  std::ranges::copy(numbers, member.begin());
}

void assign(const Target& target, Searched& member, Value& value) {
  if (const auto* index = std::get_if<const SpatialIndex*>(&value)) {
    member.index = *index;
  } else {
    assign(target, member.points, value);
  }
}

void assign(const Target& target, Neighbors& member, Value& value) {
  const auto& list = std::get<ListValue>(value);
  if (list.shifts && target.kind != Kind::periodic_list) {
    refuse(target, "come from a search without a box, got shifts");
  }
  if (!list.splits) {
    member = to_neighbors(*target.ctx, {list.indices, {}, list.shifts, list.index_bound});
    return;
  }
  member.indices = list.indices;
  member.splits = *list.splits;
  member.shifts = list.shifts;
  member.num_clouds = list.num_clouds;
  member.index_bound = list.index_bound >= 0
                           ? list.index_bound
                           : make_neighbors(*target.ctx, member.indices, member.splits).index_bound;
}

}  // namespace nearfield::registry
