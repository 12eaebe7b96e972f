#include "bindings/xla/results.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/backend.h"
#include "core/text.h"
#include "nearfield/copy.h"
#include "nearfield/error.h"
#include "ops/prepare.h"

namespace nearfield::xla {

ResultBuffers::ResultBuffers(const Call& call)
    : call_(&call), buffers_(call.results()), loans_(buffers_.size()) {}

Context ResultBuffers::context() const {
  return call_->context().with_allocator([this](const Shape& shape, DType dtype) {
    const int64_t size = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
    for (size_t at = 0; at < buffers_.size(); ++at) {
      const TensorView& buffer = buffers_[at];
      const bool aligned =
          reinterpret_cast<uintptr_t>(buffer.data()) % 16 == 0;  // as an Allocator promises
      if (buffer.size() == size && buffer.dtype() == dtype && aligned && loans_[at].expired()) {
        std::shared_ptr<void> loan(buffer.data(), [](void* /*data*/) {});
        loans_[at] = loan;
        return loan;
      }
    }
    return std::shared_ptr<void>(call_->context().empty(shape, dtype).owner());
  });
}

void ResultBuffers::deliver(const registry::Op& op, registry::Results found) const {
  const Context& ctx = call_->context();
  std::vector<std::pair<Tensor, TensorView>> copies;
  for (size_t at = 0; at < found.size(); ++at) {
    const auto* result = std::get_if<Tensor>(&found[at].value);
    if (result == nullptr || result->size() == 0) continue;
    const size_t named =
        std::min(at, op.results.size() - 1);  // The items of a list follow its first.
    const std::string& name = op.results[named];
    const TensorView& out = buffers_.at(
        call_->integer("result_" + name.substr(0, name.find_first_of("?["))) + at - named);
    if (result->size() != out.size()) {
      throw ValueError(text(op.label, ": XLA expects shape ", out.shape(), " of ", name, ", got ",
                            result->shape()));
    }
    if (result->data() == out.data()) continue;
    // One that lies in another's buffer has to be out of the way first.
    const bool on_loan = std::ranges::any_of(
        loans_, [&](const auto& loan) { return loan.lock() == result->owner(); });
    copies.emplace_back(reshaped(ctx, on_loan ? copy(ctx, *result) : *result, out.shape()), out);
  }
  // Without x64 a count has 32 bits. It saturates, since one that wrapped could pass for no
  // overflow.
  for (const auto& [source, out] : copies) ops_for(ctx).convert(ctx, source, out);
}

}  // namespace nearfield::xla
