# Defines nearfield::nearfield. It depends on no other package.
include("${CMAKE_CURRENT_LIST_DIR}/nearfieldTargets.cmake")
