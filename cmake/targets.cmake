# A plugin only loads into a library that was built from the same shared headers.
file(GLOB shared_headers CONFIGURE_DEPENDS include/nearfield/*.h src/core/*.h src/core/kernels/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_headers})
set(NEARFIELD_HEADER_DIGEST "")
foreach(header IN LISTS shared_headers)
  file(SHA1 "${header}" digest)
  string(SHA1 NEARFIELD_HEADER_DIGEST "${NEARFIELD_HEADER_DIGEST}${digest}")
endforeach()
string(SUBSTRING "${NEARFIELD_HEADER_DIGEST}" 0 12 NEARFIELD_HEADER_DIGEST)
configure_file(src/core/build_id.h.in generated/core/build_id.h)

# The settings that all of the project's targets share.
function(nearfield_set_up target)
  target_include_directories(
    ${target} PRIVATE "${PROJECT_SOURCE_DIR}/src" "${PROJECT_BINARY_DIR}/generated")
  # Without contraction, distances have the same bits everywhere. The other two change no result,
  # and let loops with roots and comparisons vectorise.
  set(flags -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra -Wno-psabi)
  if(NEARFIELD_WERROR)
    list(APPEND flags -Werror)
  endif()
  if(NEARFIELD_SANITIZE)
    list(APPEND flags -g1 -fsanitize=${NEARFIELD_SANITIZE} -fno-sanitize-recover=all)
    target_link_options(${target} PRIVATE -fsanitize=${NEARFIELD_SANITIZE})
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
  set_target_properties(
    ${target}
    PROPERTIES CXX_VISIBILITY_PRESET hidden
               VISIBILITY_INLINES_HIDDEN ON
               INSTALL_RPATH "$ORIGIN"
               LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
endfunction()
