#pragma once

#include <sstream>
#include <string>

#include "nearfield/device.h"
#include "nearfield/dtype.h"
#include "nearfield/tensor.h"

namespace nearfield {

template <class T>
void append(std::ostream& out, const T& part) {
  out << part;
}
inline void append(std::ostream& out, DType dtype) { out << to_string(dtype); }
inline void append(std::ostream& out, Device device) { out << to_string(device); }
inline void append(std::ostream& out, const Shape& shape) {
  out << '(';
  for (size_t axis = 0; axis < shape.size(); ++axis) out << (axis > 0 ? ", " : "") << shape[axis];
  out << (shape.size() == 1 ? ",)" : ")");
}

/// Joins the parts of a message.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (append(out, parts), ...);
  return out.str();
}

}  // namespace nearfield
