cmake_minimum_required(VERSION 3.21)
project(gpufuse VERSION 0.1.0 DESCRIPTION "An ahead-of-time compiler from ONNX to OpenCL kernels" LANGUAGES C)

option(GPUFUSE_LOADER_ONLY "Build the loader and the gpufuse tool, without the compiler or its dependencies"
  ${CMAKE_CROSSCOMPILING})
option(GPUFUSE_WERROR "Treat warnings in gpufuse's own source as errors" OFF)
set(GPUFUSE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(GPUFUSE_FUZZ "Build the fuzzers; needs clang" OFF)
set(GPUFUSE_FUZZ_SECONDS 20 CACHE STRING "How long the test of each fuzzer runs")

# As part of another project's build, gpufuse brings no tests, whatever that project does about its own.
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
else()
  set(BUILD_TESTING OFF)
endif()

include(GNUInstallDirs)
include(cmake/BuildSettings.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(loader)
add_subdirectory(toolkit)
add_subdirectory(cli)

if(NOT GPUFUSE_LOADER_ONLY)
  add_subdirectory(compiler)
endif()

include(cmake/Package.cmake)
include(cmake/AddBundle.cmake)

if(PROJECT_IS_TOP_LEVEL AND TARGET gpufusec AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(bundles EXCLUDE_FROM_ALL) # the targets `demo` and `generate`
  set_target_properties(generate PROPERTIES EXCLUDE_FROM_ALL $<NOT:$<BOOL:${BUILD_TESTING}>>)
endif()

if(BUILD_TESTING AND NOT GPUFUSE_LOADER_ONLY)
  enable_testing()
  add_subdirectory(tests)
endif()
