# A build for this machine alone should be ready soon. The code outside the kernels takes a few
# microseconds a call, so it is optimised less, and the standard headers are compiled only once.

set_property(SOURCE ${library_sources} APPEND PROPERTY COMPILE_OPTIONS -O1)
target_precompile_headers(
  nearfield PRIVATE <algorithm> <array> <atomic> <cmath> <functional> <map> <memory> <numeric>
  <optional> <sstream> <string> <variant> <vector>)
foreach(target nearfield_slots nearfield_torch nearfield_onnx nearfield_xla nanobind-static)
  if(TARGET ${target})
    target_compile_options(${target} PRIVATE -O1)
  endif()
endforeach()
