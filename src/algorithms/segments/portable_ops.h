#pragma once

#include "algorithms/segments/arrange.h"
#include "algorithms/segments/expand.h"
#include "algorithms/segments/reduce.h"

namespace nearfield::segment {

/// `Sweeper` is the executor of the kernels that read or write the values.
template <class Exec, class Sweeper = Exec>
SegmentOps portable_ops() {
  return {.survey = survey<Exec>,
          .arrange = arrange<Exec>,
          .reduce = reduce<Sweeper>,
          .count = count<Exec>,
          .rank = rank<Exec>,
          .softmax = softmax<Sweeper>,
          .expand = expand<Sweeper>};
}

}  // namespace nearfield::segment
