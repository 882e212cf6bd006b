cmake_minimum_required(VERSION 3.21)
project(embedding CXX)
find_package(gpufuse 0.1 REQUIRED)

gpufuse_add_bundle(net MODEL "my net.onnxtxt" TARGETS cpu portable PRECISION fp32 SELF_TEST DIMS batch=1,4
  TUNING_FILE "my net.tuning" EMBED)

add_executable(app app.cpp)
target_link_libraries(app PRIVATE gpufuse::loader_static net)
