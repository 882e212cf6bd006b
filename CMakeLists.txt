cmake_minimum_required(VERSION 3.20)
project(gpufuse VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_compile_options(-Wall -Wextra -Wconversion)
include(CTest)

add_subdirectory(compiler)
