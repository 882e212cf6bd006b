# The example app. `./dev demo` builds it inside gpufuse; a copy of this folder builds against an installed gpufuse.
cmake_minimum_required(VERSION 3.21)
project(outline LANGUAGES C)

if(NOT TARGET gpufuse::loader)
  find_package(gpufuse REQUIRED)
endif()

# Without TARGETS, the bundle would hold binaries for the build machine's device, and portable source.
gpufuse_add_bundle(outline MODEL outline.onnxtxt TARGETS cpu portable)

add_executable(demo outline.c)
target_link_libraries(demo PRIVATE gpufuse::loader outline)

# For a decoder of your own; see docs/chat.md.
add_executable(generate generate.c)
target_link_libraries(generate PRIVATE gpufuse::loader)
