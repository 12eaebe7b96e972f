#pragma once

// Which of a build's code a GPU can run. Architectures are counted as 86 for sm_86.

#include <algorithm>
#include <string>
#include <vector>

#include "core/text.h"

namespace nearfield::gpu {

struct Gpu {
  int architecture;
  bool is_integrated;  ///< As in a Jetson, which runs only machine code that was made for it.
  bool compiles_ptx;   ///< Its driver is as new as the build's toolkit.
};

struct BuiltCode {
  std::vector<int> machine_code, ptx;

  /// That of the code which the driver picks, or 0 if there is none.
  [[nodiscard]] int architecture_for(const Gpu& gpu) const {
    const int own = gpu.architecture;
    int best = 0;
    for (const int built : machine_code) {
      const bool runs = gpu.is_integrated ? built == own : built / 10 == own / 10 && built <= own;
      best = runs ? std::max(built, best) : best;
    }
    if (best > 0 || !gpu.compiles_ptx) return best;
    for (const int built : ptx) best = built <= own ? std::max(built, best) : best;
    return best;
  }

  /// For a GPU without an architecture.
  [[nodiscard]] std::string why_unusable(const Gpu& gpu) const {
    constexpr int kOldest = 75;
    const int own = gpu.architecture;
    if (own < kOldest)
      return text("it is sm_", own, ", and nearfield needs sm_", kOldest, " or later");
    if (architecture_for({own, gpu.is_integrated, true}) > 0) {
      return text("this build has no machine code for sm_", own,
                  ", and the driver is too old to compile its PTX. Update the driver");
    }
    return text("this build has no code for sm_", own,
                ". Build nearfield from source on this machine");
  }
};

}  // namespace nearfield::gpu
