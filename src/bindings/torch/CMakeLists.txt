# It looks PyTorch's stable C functions up as it loads, so it needs neither headers nor libraries.
add_library(nearfield_torch SHARED libtorch.cpp register.cpp schema.cpp tensors.cpp)
nearfield_set_up(nearfield_torch)
target_link_libraries(nearfield_torch PRIVATE nearfield nearfield_slots)
# A program calls nothing in it, and a linker would otherwise leave it out.
target_link_options(nearfield_torch INTERFACE LINKER:--no-as-needed)
set_target_properties(nearfield_torch PROPERTIES EXPORT_NAME torch)
install(TARGETS nearfield_torch EXPORT nearfield DESTINATION ${CMAKE_INSTALL_LIBDIR})
