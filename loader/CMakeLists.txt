# The loader twice from the same sources: shared on the system's zstd and xxHash, and static on their archives.
set(sources answers.c buffers.c cache.c checks.c counts.c cpu.c devices.c error.c formulas.c halves.c images.c match.c
  open.c opencl.c overflow.c ports.c programs.c query.c queue.c random.c repeats.c run.c runtime.c sections.c select.c
  self_test.c size_tables.c sizes.c state.c state_copies.c state_tables.c tables.c weights.c workload.c)
if(WIN32)
  list(APPEND sources platform_windows.c)
else()
  list(APPEND sources platform_posix.c)
  find_package(Threads REQUIRED)
endif()

function(gpufuse_add_loader name kind)
  add_library(${name} ${kind} ${sources})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_definitions(${name} PRIVATE
    GFB_VERSION_STRING="${PROJECT_VERSION}" _POSIX_C_SOURCE=200809L _FILE_OFFSET_BITS=64)
  target_link_libraries(${name} PRIVATE
    $<BUILD_INTERFACE:Deps::opencl_headers> ${ARGN} ${CMAKE_DL_LIBS} ${CMAKE_THREAD_LIBS_INIT})
  # Its time goes into the driver, the checksums and zstd, so its own code may as well be small.
  target_compile_options(${name} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME gpufuse C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
endfunction()

gpufuse_add_loader(gpufuse_loader SHARED Deps::zstd Deps::xxhash)
target_compile_definitions(gpufuse_loader PRIVATE GFB_BUILDING_SHARED)
if(CMAKE_SYSTEM_NAME MATCHES "Linux|Android")
  # Saves two pages of padding and the stubs for indirect calls, and hides whatever an archive brings in.
  target_compile_options(gpufuse_loader PRIVATE -fno-plt)
  # Tables for unwinding would be an eighth of it. No exception crosses it, and a debugger has its own with -g.
  target_compile_options(gpufuse_loader PRIVATE -fno-asynchronous-unwind-tables -fno-unwind-tables)
  target_link_options(gpufuse_loader PRIVATE LINKER:-Bsymbolic-functions LINKER:--exclude-libs,ALL
    LINKER:-z,noseparate-code)
endif()
gpufuse_add_loader(gpufuse_loader_static STATIC Deps::zstd_static Deps::xxhash_static)
target_sources(gpufuse_loader_static PRIVATE probe.c)

# For the compiler and the tests, which also use headers from here, such as <loader/probe.h>.
add_library(gpufuse_loader_internal INTERFACE)
target_include_directories(gpufuse_loader_internal INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(gpufuse_loader_internal INTERFACE gpufuse_loader_static Deps::opencl_headers)
