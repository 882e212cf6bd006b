# Every test is added through one of the two functions here, which give it the same environment.

# PoCL keeps its cache in the build folder. It and its LLVM never free some memory, which is not ours to report.
set(GPUFUSE_TEST_ENVIRONMENT
  "POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/pocl-cache"
  "LSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp':print_suppressions=0"
  "UBSAN_OPTIONS=print_stacktrace=1")

# gpufuse_add_test(NAME COMMAND [ARGUMENT...]): exit status 77 means that the machine lacks what the test needs.
function(gpufuse_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${GPUFUSE_TEST_ENVIRONMENT}" SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

# gpufuse_add_cmocka_test(NAME SOURCES file... [LIBRARIES target...] [ARGUMENTS argument...]): builds test_NAME.
function(gpufuse_add_cmocka_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;ARGUMENTS")
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE Deps::cmocka ${arg_LIBRARIES})
  gpufuse_add_test(${name} test_${name} ${arg_ARGUMENTS})
endfunction()

