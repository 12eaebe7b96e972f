#include "ops/value_checks.h"

#include "core/backend.h"
#include "nearfield/copy.h"

namespace nearfield {

std::string element_text(const Context& ctx, const TensorView& values, int64_t position) {
  const DType dtype = values.dtype();
  const TensorView element(values.data<char>() + (position * dtype.itemsize), {}, {}, dtype,
                           values.device());
  const Tensor host = copy_to_cpu(ctx, element);
  if (dtype == float32) return text(*host.data<float>());
  if (dtype == float64) return text(*host.data<double>());
  return dtype == int32 ? text(*host.data<int32_t>()) : text(*host.data<int64_t>());
}

int64_t* ValueChecks::enqueue(Pending pending) {
  if (!device_findings_) {
    const TensorView host(findings_.data(), {std::ssize(findings_)}, {}, int64, Device::cpu());
    device_findings_ = copy(check_->context(), host);
  }
  pending_.push_back(std::move(pending));
  return device_findings_->data<int64_t>() + pending_.size() - 1;
}

void ValueChecks::require(const char* name, const Tensor& values, Rule rule, int64_t bound) {
  const Context& ctx = check_->context();
  int64_t* first_bad = enqueue({.name = name, .values = values, .rule = rule, .bound = bound});
  ops_for(ctx).find_violation(ctx, values, rule, bound, first_bad);
}

void ValueChecks::require_indices(const Tensor& indices, const Tensor& splits) {
  const Context& ctx = check_->context();
  int64_t* first_bad = enqueue({.name = "indices", .values = indices, .rule = {}, .bound = 0});
  int64_t* largest = first_bad + (findings_.size() - pending_.size());
  ops_for(ctx).inspect_indices(ctx, indices, splits, first_bad, largest);
}

void ValueChecks::finish() {
  if (!device_findings_) return;
  const Context& ctx = check_->context();
  backend_for(ctx.device())
      .download(ctx, findings_.data(), device_findings_->data(), sizeof findings_);
  for (size_t slot = 0; slot < pending_.size(); ++slot) {
    if (findings_.at(slot) == kNone) continue;
    if (pending_[slot].name != nullptr) report(pending_[slot], findings_.at(slot));
    saw_violation_ = true;
  }
}

void ValueChecks::report(const Pending& pending, int64_t position) const {
  const auto& [name, values, rule, bound] = pending;
  const std::string element = element_text(check_->context(), values, position);
  const std::string got = text(", got ", element, " at position ", position);
  if (!rule && element.starts_with('-')) {
    check_->fail<IndexError>(name, " must be -1 or greater", got);
  }
  if (!rule)
    check_->fail("splits must cover all ", values.size(),
                 " indices, but end at or before position ", position);
  if (rule == Rule::index) {
    check_->fail<IndexError>(name, " must be -1 or name one of ", bound, " rows", got);
  }
  if (rule == Rule::non_negative) check_->fail(name, " must not be negative or NaN", got);
  if (rule == Rule::finite) check_->fail(name, " must be finite", got);
  if (rule == Rule::small) check_->fail(name, " must be below 2^", bound, got);
  if (rule == Rule::positive) check_->fail(name, " must be positive and finite", got);
  check_->fail(name, " must rise from 0 to ", bound, got);
}

}  // namespace nearfield
