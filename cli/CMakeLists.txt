# Linked statically, so that this one file can be copied to any machine with a driver.
add_executable(gpufuse
  bench.c devices.c files.c info.c inputs.c json.c main.c options.c print.c profile.c run.c serve.c
  serve_system.c session.c sizes.c workload.c)
target_compile_definitions(gpufuse PRIVATE _POSIX_C_SOURCE=200809L _FILE_OFFSET_BITS=64)
find_package(Threads REQUIRED)
target_link_libraries(gpufuse PRIVATE gpufuse_toolkit gpufuse_service Threads::Threads)
if(MINGW)
  enable_language(RC)
  target_sources(gpufuse PRIVATE gpufuse.rc)
  target_link_options(gpufuse PRIVATE -pthread -static) # clock_gettime
endif()
