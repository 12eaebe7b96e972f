#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/checker.h"
#include "core/op_table.h"

namespace nearfield {

/// For a message: one of the row-major float32, float64, int32 or int64 values. Waits.
std::string element_text(const Context& ctx, const TensorView& values, int64_t position);

/// Checks the values in up to four row-major tensors on the device, for one wait in all.
class ValueChecks {
 public:
  explicit ValueChecks(const Checker& check) : check_(&check) {}

  /// Queues a check.
  void require(const char* name, const Tensor& values, Rule rule, int64_t bound = 0);

  /// Queues one whose failure is no error.
  void observe(const Tensor& values, Rule rule, int64_t bound = 0) {
    require(nullptr, values, rule, bound);
  }

  /// Queues the check of a neighbour list's indices.
  void require_indices(const Tensor& indices, const Tensor& splits);

  /// Waits, if anything is queued, and throws for the first check that failed.
  void finish();

  /// After `finish`: whether an observed rule is broken.
  [[nodiscard]] bool saw_violation() const { return saw_violation_; }

  /// After `require_indices` and `finish`: the largest index, or -1.
  [[nodiscard]] int64_t largest_index() const { return findings_.back(); }

 private:
  static constexpr int64_t kNone = INT64_MAX;

  struct Pending {
    const char* name;
    Tensor values;
    std::optional<Rule> rule;  // none for indices
    int64_t bound;
  };

  /// The device's slot for the first bad position that this check finds.
  int64_t* enqueue(Pending pending);
  [[noreturn]] void report(const Pending& pending, int64_t position) const;

  const Checker* check_;
  std::vector<Pending> pending_;
  std::array<int64_t, 5> findings_{kNone, kNone, kNone, kNone, -1};
  std::optional<Tensor> device_findings_;
  bool saw_violation_ = false;
};

}  // namespace nearfield
