# What find_package(gpufuse) reads.
if(CMAKE_VERSION VERSION_LESS 3.21)
  set(gpufuse_FOUND FALSE)
  set(gpufuse_NOT_FOUND_MESSAGE "gpufuse needs CMake 3.21 or later")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/gpufuse-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/AddBundle.cmake")
