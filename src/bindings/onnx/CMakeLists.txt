# ONNX Runtime loads this library by itself. It takes one C header, and links nothing of it.
find_path(NEARFIELD_ONNXRUNTIME_INCLUDE onnxruntime_c_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session
          DOC "The folder with ONNX Runtime's C header")
if(NOT NEARFIELD_ONNXRUNTIME_INCLUDE)
  message(STATUS "onnxruntime_c_api.h is missing, so ONNX Runtime will not run nearfield's ops")
  return()
endif()

add_library(nearfield_onnx MODULE kernel.cpp register.cpp)
nearfield_set_up(nearfield_onnx)
target_include_directories(nearfield_onnx SYSTEM PRIVATE "${NEARFIELD_ONNXRUNTIME_INCLUDE}")
target_link_libraries(nearfield_onnx PRIVATE nearfield nearfield_slots)
set_target_properties(nearfield_onnx PROPERTIES EXPORT_NAME onnx)
install(TARGETS nearfield_onnx EXPORT nearfield DESTINATION ${CMAKE_INSTALL_LIBDIR})
