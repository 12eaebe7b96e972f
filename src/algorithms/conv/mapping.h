#pragma once

// From a point's offset to its place in the filter. Every device runs these same unfused steps,
// with no library function that may round differently, so that all pick the same cells. They have
// no branch that depends on the data, which lets compilers vectorise loops over them.

#include <array>
#include <cmath>

#include "algorithms/portable.h"
#include "nearfield/conv.h"

namespace nearfield {

template <class T>
struct Vec3 {
  T x, y, z;
};

/// Correctly rounded steps. Interpolated weights vary smoothly with the position, so a kernel may
/// put quicker ones in their place, but never for nearest_neighbor.
struct ExactSteps {
  template <class T>
  NF_INLINE static T root(T value) {
    return std::sqrt(value);
  }

  template <class T>
  NF_INLINE static T quotient(T a, T b) {
    return a / b;
  }

  template <class T>
  NF_INLINE static T multiply_add(T a, T b, T c) {
    return (a * b) + c;
  }
};

template <class Steps, class T, class... Rest>
NF_INLINE T horner(T at, T highest, Rest... rest) {
  T sum = highest;
  ((sum = Steps::multiply_add(sum, at, rest)), ...);
  return sum;
}

/// (4 / pi) atan(slope) for slopes in [-1, 1], exact at -1, 0 and 1. The polynomials are Chebyshev
/// fits, good to the precision of their type.
template <class Steps, class T>
NF_INLINE T eighths_of_turn(T slope) {
  const T square = slope * slope;
  T excess;
  if constexpr (sizeof(T) == 4) {
    excess =
        horner<Steps>(square, 0.00162327537F, -0.00920360535F, 0.0245224291F, -0.0429774276F,
                      0.0601269601F, -0.0778952134F, 0.103426045F, -0.151171877F, 0.273239534F);
  } else {
    excess = horner<Steps>(square, -1.1878751859282285e-5, 0.00013153620857682402,
                           -0.00069063249522810542, 0.0023011721247516433, -0.0055118956885842186,
                           0.010239723891243377, -0.015636958908204874, 0.020672359027035222,
                           -0.024837000516022337, 0.028304242653100919, -0.031593887167765953,
                           0.035226209269262583, -0.039630660943686952, 0.045245753804138468,
                           -0.052695023184452687, 0.063053965814441909, -0.078417091314131778,
                           0.10347427210164057, -0.15117363684320868, 0.27323954473516267);
  }
  return slope * (1 + ((1 - square) * excess));
}

// The mappings also run on the numbers of dual.h, which bring their own absolute and copysign.

/// Stretches each ray from the centre so that the unit ball fills [-1/2, 1/2]^3.
template <class Steps, class T>
NF_INLINE Vec3<T> map_radially(const Vec3<T>& u) {
  const T longest = larger(larger(absolute(u.x), absolute(u.y)), absolute(u.z));
  const T stretch =
      Steps::quotient(Steps::root((u.x * u.x) + (u.y * u.y) + (u.z * u.z)), 2 * longest);
  const T scale = longest < static_cast<T>(1e-8) ? 0 : stretch;
  return {u.x * scale, u.y * scale, u.z * scale};
}

/// Maps the unit ball to a cylinder along z and its discs to squares, with a constant Jacobian.
template <class Steps, class T>
NF_INLINE Vec3<T> map_preserving_volume(const Vec3<T>& u) {
  using std::copysign;
  constexpr T kNegligible = static_cast<T>(1e-12);
  const T axial_squared = (u.x * u.x) + (u.y * u.y);
  const T r_squared = axial_squared + (u.z * u.z);
  const T r = Steps::root(r_squared);
  const bool polar = T{1.25} * (u.z * u.z) > axial_squared;
  const T cap_squared = axial_squared * Steps::quotient(3 * r, r + absolute(u.z));
  const T cap = Steps::root(cap_squared);
  const T z = polar ? copysign(r, u.z) : T{1.5} * u.z;

  const bool wide = absolute(u.y) <= absolute(u.x);
  const T major = wide ? u.x : u.y;
  const T along = copysign((polar ? cap : r) / 2, major);
  const T across = along * eighths_of_turn<Steps>(Steps::quotient(wide ? u.y : u.x, major));
  const bool on_axis = (polar ? cap_squared : r_squared) < kNegligible;
  const T x = wide ? along : across;
  const T y = wide ? across : along;
  return {on_axis ? 0 : x, on_axis ? 0 : y, r_squared < kNegligible ? 0 : z / 2};
}

/// From u = 2 * offset / extent into the cube [-1/2, 1/2]^3. Nothing is clipped.
template <class Steps, class T>
NF_INLINE Vec3<T> map_to_cube(CoordinateMapping mapping, const Vec3<T>& u) {
  if (mapping == CoordinateMapping::ball_to_cube_volume_preserving) {
    return map_preserving_volume<Steps>(u);
  }
  if (mapping == CoordinateMapping::ball_to_cube_radial) return map_radially<Steps>(u);
  return {u.x / 2, u.y / 2, u.z / 2};
}

/// One axis of the filter, with cell centres at 0 ... size - 1.
template <class T>
struct FilterAxis {
  T scale, centre, shift, low, high;

  NF_INLINE static FilterAxis of(int size, bool align_corners, Interpolation interpolation,
                                 T offset) {
    const auto last = static_cast<T>(size - 1);
    const T border = interpolation == Interpolation::linear_border ? 1 : 0;
    return {.scale = align_corners ? last : last + 1,
            .centre = last / 2,
            .shift = align_corners ? 0 : offset,
            .low = -border,
            .high = last + border};
  }

  /// The axis on which u is the number of a cell, under the identity mapping.
  NF_INLINE static FilterAxis of_cell_numbers(int size) {
    return {.scale = 2, .centre = 0, .shift = 0, .low = 0, .high = static_cast<T>(size - 1)};
  }

  /// The t in [-1, size] at which cell k has the weight `hat(t, k)`, whatever the interpolation.
  [[nodiscard]] NF_INLINE T position(T in_cube, bool nearest) const {
    const T t = clamped(((in_cube * scale) + centre) + shift, low, high);
    const auto whole = static_cast<T>(static_cast<int>(t));
    return nearest ? whole + (t - whole >= T{0.5} ? T{1} : T{0}) : t;
  }
};

template <class T>
NF_INLINE T hat(T position, T cell) {
  return larger(1 - absolute(position - cell), T{0});
}

template <class T>
NF_INLINE T poly6(T r_squared) {
  const T rest = larger(1 - r_squared, T{0});
  return rest * rest * rest;
}

/// Where a pair samples the filter, and with what weight.
template <class T>
struct alignas(4 * sizeof(T)) Sample {
  T x, y, z, weight;
};

/// The options that turn an offset into a Sample.
template <class T>
struct Sampler {
  Vec3<FilterAxis<T>> axes;
  CoordinateMapping mapping;
  bool nearest;
  bool windowed;

  /// For u = 2 * offset / extent. The weight is the window's, and negative if u is not finite; the
  /// position is in range even then.
  template <class Steps = ExactSteps>
  [[nodiscard]] NF_INLINE Sample<T> sample(const Vec3<T>& u) const {
    const T r_squared = (u.x * u.x) + (u.y * u.y) + (u.z * u.z);
    const Vec3<T> c = map_to_cube<Steps>(mapping, u);
    const T weight = windowed ? poly6(r_squared) : 1;
    return {axes.x.position(c.x, nearest), axes.y.position(c.y, nearest),
            axes.z.position(c.z, nearest), is_finite(r_squared) ? weight : -1};
  }
};

/// The cells on one axis that a position touches: `first`, and the next one if the axis has more
/// than one. Both exist; a weight is zero where the position does not reach.
template <class T>
struct Stencil {
  int first;
  T lower, upper;

  NF_INLINE static Stencil of(T position, int size) {
    const int first = clamped(static_cast<int>(position), 0, larger(size - 2, 0));
    const auto cell = static_cast<T>(first);
    return {first, hat(position, cell), size > 1 ? hat(position, cell + 1) : 0};
  }
};

/// Calls `visit(cell, share)` for the eight cells around a sample. In a flat filter some come
/// again, with a share of zero.
template <class T, class Visit>
NF_INLINE void for_each_corner(const Sample<T>& sample, const Vec3<int>& size, Visit visit) {
  const auto x = Stencil<T>::of(sample.x, size.x);
  const auto y = Stencil<T>::of(sample.y, size.y);
  const auto z = Stencil<T>::of(sample.z, size.z);
  const int first = (((z.first * size.y) + y.first) * size.x) + x.first;
  const Vec3<int> step{size.x > 1 ? 1 : 0, size.y > 1 ? size.x : 0,
                       size.z > 1 ? size.x * size.y : 0};
  for (int dz = 0; dz < 2; ++dz) {
    for (int dy = 0; dy < 2; ++dy) {
      const int cell = first + (dz * step.z) + (dy * step.y);
      const T share = (dz == 0 ? z.lower : z.upper) * (dy == 0 ? y.lower : y.upper);
      visit(cell, share * x.lower);
      visit(cell + step.x, share * x.upper);
    }
  }
}

}  // namespace nearfield
