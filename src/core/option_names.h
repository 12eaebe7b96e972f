#pragma once

// How the bindings spell each option. The first is the default, and null stands for None.

#include <array>
#include <utility>

#include "nearfield/conv.h"
#include "nearfield/search.h"

namespace nearfield {

template <class Value>
using Spelling = std::pair<const char*, Value>;

inline constexpr auto kMetricNames = std::to_array<Spelling<Metric>>(
    {{"l2", Metric::l2}, {"l1", Metric::l1}, {"linf", Metric::linf}});

inline constexpr auto kSortNames = std::to_array<Spelling<Sort>>(
    {{nullptr, Sort::none}, {"index", Sort::index}, {"distance", Sort::distance}});

inline constexpr auto kMappingNames = std::to_array<Spelling<CoordinateMapping>>(
    {{"ball_to_cube_volume_preserving", CoordinateMapping::ball_to_cube_volume_preserving},
     {"ball_to_cube_radial", CoordinateMapping::ball_to_cube_radial},
     {"identity", CoordinateMapping::identity}});

inline constexpr auto kInterpolationNames =
    std::to_array<Spelling<Interpolation>>({{"linear", Interpolation::linear},
                                            {"linear_border", Interpolation::linear_border},
                                            {"nearest_neighbor", Interpolation::nearest_neighbor}});

inline constexpr auto kWindowNames =
    std::to_array<Spelling<Window>>({{nullptr, Window::none}, {"poly6", Window::poly6}});

}  // namespace nearfield
