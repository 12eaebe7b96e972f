find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy
             ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(
  _core STABLE_ABI NB_DOMAIN nearfield NB_SUPPRESS_WARNINGS
  capsule.cpp context.cpp module.cpp numpy.cpp ops.cpp tensor.cpp)
nearfield_set_up(_core)
target_link_libraries(_core PRIVATE nearfield dlpack::dlpack Python::NumPy)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
install(TARGETS _core DESTINATION .)
