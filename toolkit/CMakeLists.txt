# What the compiler and the gpufuse tool share: tensor files, and suggestions for mistyped names.
add_library(gpufuse_toolkit STATIC npy.c suggest.c tensor_file.c tensor_proto.c)
target_include_directories(gpufuse_toolkit PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(gpufuse_toolkit PUBLIC gpufuse_loader_static)
