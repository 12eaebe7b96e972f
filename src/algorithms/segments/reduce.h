#pragma once

// The jobs of sweep.h: reductions, and the softmax with its gradient.

#include <cstdint>
#include <type_traits>

#include "algorithms/segments/reducers.h"
#include "algorithms/segments/sweep.h"

namespace nearfield::segment {

template <class T, class Strip, class Reducer>
struct ReduceJob {
  Reducer reducer;
  const T* values;
  T* out;
  int64_t* positions;

  [[nodiscard]] NF_INLINE auto read(int64_t at) const { return Strip::read(values + at); }
  NF_INLINE void announce(int64_t at, int lanes) const {
    Strip::announce(values + at, lanes * sizeof(T));
  }

  template <class Inputs>
  [[nodiscard]] NF_INLINE auto state_of(int32_t row, const Inputs& inputs, int lane) const {
    return reducer.of(row, widened(inputs[lane]));
  }

  template <class Held>
  NF_INLINE void finish(int64_t at, int lanes, const Held& held, int64_t count) const {
    Strip::write(out + at, lanes,
                 [&](int lane) { return narrowed<T>(reducer.result(held[lane], count)); });
    if constexpr (std::is_same_v<Reducer, Extreme<Wide<T>, 2>>) {
      Strip::write(positions + at, lanes,
                   [&](int lane) -> int64_t { return Reducer::position(held[lane]); });
    }
  }
};

/// With two inputs, the second is the gradient of the softmax, and the result that of the first.
template <class T, class Strip, int kInputs>
struct SoftmaxJob {
  using Real = Wide<T>;
  using Reducer = Exponentials<Real, 1 + kInputs>;
  using State = Reducer::State;
  using Inputs = std::array<typename Strip::template Row<T>, kInputs>;

  Reducer reducer;
  std::array<const T*, kInputs> arrays;
  T* out;
  bool log;

  [[nodiscard]] NF_INLINE Inputs read(int64_t at) const {
    if constexpr (kInputs == 1) {
      return {Strip::read(arrays[0] + at)};
    } else {
      return {Strip::read(arrays[0] + at), Strip::read(arrays[1] + at)};
    }
  }

  NF_INLINE void announce(int64_t at, int lanes) const {
    for (const T* array : arrays) Strip::announce(array + at, lanes * sizeof(T));
  }

  [[nodiscard]] NF_INLINE State state_of(int32_t row, const Inputs& inputs, int lane) const {
    if constexpr (kInputs == 1) {
      return Reducer::of(row, widened(inputs[0][lane]));
    } else {
      return Reducer::of(row, widened(inputs[0][lane]), widened(inputs[1][lane]));
    }
  }

  /// The sum becomes its reciprocal, or its logarithm where that is all that the rows need.
  [[nodiscard]] NF_INLINE State settle(State state) const {
    state[1] = log && kInputs == 1 ? std::log(state[1]) : 1 / state[1];
    if constexpr (kInputs == 2) state[2] *= log ? 1 : state[1];
    return state;
  }

  template <class Held>
  NF_INLINE void write(int64_t at, int lanes, const Inputs& inputs, const Held& held) const {
    const auto put = [&](auto value) {
      Strip::write(out + at, lanes, [&](int lane) {
        const State state = held[lane];
        return narrowed<T>(value(widened(inputs[0][lane]) - state[0],
                                 widened(inputs[kInputs - 1][lane]), state[1], state[kInputs]));
      });
    };
    if constexpr (kInputs == 1) {
      log ? put([](Real x, Real, Real log_sum, Real) { return x - log_sum; })
          : put([](Real x, Real, Real scale, Real) { return decay(x) * scale; });
    } else {
      log ? put([](Real x, Real g, Real scale, Real sum) { return g - (decay(x) * scale * sum); })
          : put([](Real x, Real g, Real scale, Real mean) {
              return decay(x) * scale * (g - mean);
            });
    }
  }

  NF_INLINE void clear(int64_t at, int lanes) const {
    Strip::write(out + at, lanes, [](int) { return narrowed<T>(0); });
  }
};

template <class T, class Exec>
void reduce_as(Exec& exec, const SegmentSlots& slots, const TensorView& values,
               const SegmentReduceOptions& options, const Reduced& out) {
  using enum SegmentReduction;
  using Number = Wide<T>;
  const int64_t channels = values.shape(1);
  auto* positions = data_or_null<int64_t>(out.positions);
  with_strip<T, Exec>(
      channels, {values.data(), out.values.data(), positions}, [&]<class Strip>(Strip) {
        const auto run = [&]<class Reducer>(Reducer reducer) {
          sweep<Strip>(exec, slots, channels,
                       ReduceJob<T, Strip, Reducer>{reducer, static_cast<const T*>(values.data()),
                                                    static_cast<T*>(out.values.data()), positions});
        };
        if (options.reduce == sum || options.reduce == mean) {
          run(Total<Number>{options.reduce == mean});
        } else if (options.reduce == min || options.reduce == max) {
          const bool is_minimum = options.reduce == min;
          positions == nullptr ? run(Extreme<Number, 1>::of_kind(is_minimum, options.skip_nan))
                               : run(Extreme<Number, 2>::of_kind(is_minimum, options.skip_nan));
        } else if (options.reduce == prod) {
          run(Product<Number>{});
        } else if constexpr (!std::is_integral_v<T>) {
          run(Exponentials<Number>{});
        }
      });
}

template <class Exec>
void reduce(const Context& ctx, const SegmentSlots& slots, const TensorView& values,
            const SegmentReduceOptions& options, const Reduced& out) {
  Exec exec(ctx);
  if (values.dtype() == int32) return reduce_as<int32_t>(exec, slots, values, options, out);
  if (values.dtype() == int64) return reduce_as<int64_t>(exec, slots, values, options, out);
  with_real_type(values.dtype(),
                 [&]<class T>(T*) { reduce_as<T>(exec, slots, values, options, out); });
}

template <class T, class Exec>
void softmax_as(Exec& exec, const SegmentSlots& slots, const TensorView& values,
                const TensorView* out_gradient, bool log, const TensorView& out) {
  const int64_t channels = values.shape(1);
  const auto* from = static_cast<const T*>(values.data());
  const auto* gradient =
      static_cast<const T*>(out_gradient != nullptr ? out_gradient->data() : nullptr);
  auto* to = static_cast<T*>(out.data());
  with_strip<T, Exec>(channels, {from, gradient, to}, [&]<class Strip>(Strip) {
    if (gradient == nullptr) {
      sweep<Strip>(exec, slots, channels, SoftmaxJob<T, Strip, 1>{{}, {from}, to, log});
    } else {
      sweep<Strip>(exec, slots, channels,
                   SoftmaxJob<T, Strip, 2>{{log}, {from, gradient}, to, log});
    }
  });
}

template <class Exec>
void softmax(const Context& ctx, const SegmentSlots& slots, const TensorView& values,
             const TensorView* out_gradient, bool log, const TensorView& out) {
  Exec exec(ctx);
  with_real_type(values.dtype(),
                 [&]<class T>(T*) { softmax_as<T>(exec, slots, values, out_gradient, log, out); });
}

}  // namespace nearfield::segment
