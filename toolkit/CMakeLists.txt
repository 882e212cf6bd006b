# What the compiler and the gpufuse tool share: tensor files, and suggestions for mistyped names.
add_library(gpufuse_toolkit STATIC npy.c suggest.c tensor_file.c tensor_proto.c)
target_include_directories(gpufuse_toolkit PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(gpufuse_toolkit PUBLIC gpufuse_loader_static)

# They also share the requests that the compiler makes of a device, and the service that answers them.
add_library(gpufuse_service STATIC protocol.c service.c)
target_compile_definitions(gpufuse_service PRIVATE GPUFUSE_VERSION="${PROJECT_VERSION}")
target_include_directories(gpufuse_service PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(gpufuse_service PUBLIC gpufuse_loader_static PRIVATE gpufuse_loader_internal Deps::xxhash_static)
