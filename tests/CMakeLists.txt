# Every test is added through one of the functions here, which give it the same environment.

# Most of the tests' time is PoCL's, compiling kernels. Builds that share its cache do that once.
set(GPUFUSE_POCL_CACHE "${PROJECT_BINARY_DIR}/pocl-cache" CACHE PATH "Where PoCL keeps what it compiles for the tests")

# PoCL and its LLVM never free some memory, which is not ours to report.
set(GPUFUSE_TEST_ENVIRONMENT
  "POCL_CACHE_DIR=${GPUFUSE_POCL_CACHE}"
  "LSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp':print_suppressions=0"
  "UBSAN_OPTIONS=print_stacktrace=1")

# gpufuse_add_test(NAME COMMAND [ARGUMENT...]): exit status 77 means that the machine lacks what the test needs.
function(gpufuse_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${GPUFUSE_TEST_ENVIRONMENT}" SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

# gpufuse_add_user_test(NAME SCRIPT [ARGUMENT...]): a script that builds apps against this build, which need its
# sanitizers too. Its first arguments are the source folder and the build folder.
function(gpufuse_add_user_test name script)
  if(GPUFUSE_SANITIZE)
    set(flags -fsanitize=${GPUFUSE_SANITIZE})
  endif()
  gpufuse_add_test(${name} "${CMAKE_COMMAND}" -E env "CC=${CMAKE_C_COMPILER}" "CFLAGS=${flags}" "CXXFLAGS=${flags}"
    bash "${CMAKE_CURRENT_SOURCE_DIR}/${script}" "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}" ${ARGN})
endfunction()

# gpufuse_add_cmocka_test(NAME SOURCES file... [LIBRARIES target...] [ARGUMENTS argument...]): builds test_NAME.
function(gpufuse_add_cmocka_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;ARGUMENTS")
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE Deps::cmocka ${arg_LIBRARIES})
  gpufuse_add_test(${name} test_${name} ${arg_ARGUMENTS})
endfunction()

# gpufuse_add_fuzzer(NAME SOURCES file... [LIBRARIES target...] [SEEDS folder...] [DEPENDS target...] [OPTIONS flag...])
# With GPUFUSE_FUZZ it builds fuzz_NAME on libFuzzer and adds a seeded run; DEPENDS names the targets that make seeds.
# Other builds only compile the sources, so that they cannot rot.
function(gpufuse_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;SEEDS;DEPENDS;OPTIONS")
  if(NOT GPUFUSE_FUZZ)
    add_library(fuzz_${name} OBJECT ${arg_SOURCES})
    target_link_libraries(fuzz_${name} PRIVATE ${arg_LIBRARIES})
    return()
  endif()
  add_executable(fuzz_${name} ${arg_SOURCES})
  target_link_libraries(fuzz_${name} PRIVATE ${arg_LIBRARIES})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name} ${arg_DEPENDS})
  set(corpus "${PROJECT_BINARY_DIR}/corpus/${name}") # first, so that new inputs go there and not among the seeds
  file(MAKE_DIRECTORY "${corpus}")
  gpufuse_add_test(fuzz_${name} fuzz_${name} -seed=1 -max_total_time=${GPUFUSE_FUZZ_SECONDS} -timeout=30
    -rss_limit_mb=2048 ${arg_OPTIONS} "${corpus}" ${arg_SEEDS})
  math(EXPR limit "${GPUFUSE_FUZZ_SECONDS} + 300")
  set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz TIMEOUT ${limit})
endfunction()

if(GPUFUSE_FUZZ)
  add_custom_target(fuzzers)
endif()

add_subdirectory(onnx)
add_subdirectory(loader)
add_subdirectory(golden)
add_subdirectory(package)
add_subdirectory(docs)
add_subdirectory(driver)
add_subdirectory(remote)
add_subdirectory(ops)
add_subdirectory(kernels)
add_subdirectory(unit)
add_subdirectory(costs)
