# Files from earlier releases, which every later one must take. Never change or remake them: add a folder instead.
# The tuning file of version 1 is with the tuner's tests, in tests/driver/golden.

# The app sees only its own copy of the header, and runs on today's shared library.
add_executable(golden_app_v1 v1/app.c)
target_include_directories(golden_app_v1 BEFORE PRIVATE v1)
target_link_libraries(golden_app_v1 PRIVATE gpufuse_loader)
gpufuse_add_test(golden_app_v1 golden_app_v1 "${CMAKE_CURRENT_SOURCE_DIR}/v1/sample.gfb")

gpufuse_add_test(golden_bundles_v1 "${CMAKE_CURRENT_SOURCE_DIR}/bundles.sh" $<TARGET_FILE:gpufuse>
  "${CMAKE_CURRENT_SOURCE_DIR}/v1")

gpufuse_add_test(golden_checks "${CMAKE_CURRENT_SOURCE_DIR}/checks.sh" $<TARGET_FILE:gpufuse> cpu portable)
gpufuse_add_test(golden_control "${CMAKE_CURRENT_SOURCE_DIR}/control.sh" $<TARGET_FILE:gpufuse>)
