# Installs the library with what `find_package(nearfield)` reads. All paths in it are relative, and
# plugins lie beside the library, so the result can be moved, or packed into a wheel.
include(CMakePackageConfigHelpers)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/nearfield")
install(TARGETS nearfield EXPORT nearfield DESTINATION ${CMAKE_INSTALL_LIBDIR}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT nearfield NAMESPACE nearfield:: FILE nearfieldTargets.cmake
        DESTINATION "${package_folder}")
write_basic_package_version_file(nearfieldConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/nearfieldConfig.cmake "${PROJECT_BINARY_DIR}/nearfieldConfigVersion.cmake"
        DESTINATION "${package_folder}")
