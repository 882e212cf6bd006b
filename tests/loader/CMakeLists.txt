# The loader, the bundle writer and the gpufuse tool, on a bundle with hand-written kernels.
add_library(loader_sample STATIC image.c sample.c)
target_link_libraries(loader_sample PUBLIC gpufusec_bundle gpufuse_loader_internal)

add_library(loader_fixture STATIC fixture.c)
target_link_libraries(loader_fixture PUBLIC loader_sample Deps::cmocka)

add_library(loader_spy OBJECT spy.c)
target_link_libraries(loader_spy PUBLIC loader_fixture)
target_link_options(loader_spy INTERFACE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free)

gpufuse_add_cmocka_test(loader_format SOURCES test_format.c LIBRARIES loader_fixture)
gpufuse_add_cmocka_test(loader_runtime SOURCES test_runtime.c LIBRARIES loader_spy)
gpufuse_add_cmocka_test(loader_choice SOURCES test_choice.c LIBRARIES loader_spy)
gpufuse_add_cmocka_test(loader_recovery SOURCES test_recovery.c LIBRARIES loader_spy ${CMAKE_DL_LIBS})
gpufuse_add_cmocka_test(loader_overflow SOURCES test_overflow.c LIBRARIES loader_spy)
gpufuse_add_cmocka_test(loader_counts SOURCES test_counts.c LIBRARIES loader_spy)
gpufuse_add_cmocka_test(loader_random SOURCES test_random.c LIBRARIES loader_fixture)
gpufuse_add_cmocka_test(loader_images SOURCES test_images.c LIBRARIES loader_spy)
gpufuse_add_cmocka_test(loader_repeats SOURCES test_repeats.c LIBRARIES loader_spy)
gpufuse_add_cmocka_test(loader_self_test SOURCES test_self_test.c LIBRARIES loader_spy)
gpufuse_add_cmocka_test(loader_faults SOURCES test_faults.c LIBRARIES loader_spy)
set(ranged_bundle "${PROJECT_SOURCE_DIR}/tests/golden/sizes/pairs.gfb")
gpufuse_add_cmocka_test(loader_sizes SOURCES test_sizes.c LIBRARIES loader_spy)
target_compile_definitions(test_loader_sizes PRIVATE BUNDLE="${ranged_bundle}")
set(stateful_bundle "${PROJECT_SOURCE_DIR}/tests/golden/state/log.gfb")
gpufuse_add_cmocka_test(loader_state SOURCES test_state.c LIBRARIES loader_spy)
target_compile_definitions(test_loader_state PRIVATE BUNDLE="${stateful_bundle}")

find_package(Threads REQUIRED)
gpufuse_add_cmocka_test(loader_threads SOURCES test_threads.c LIBRARIES loader_fixture Threads::Threads)
set_tests_properties(loader_threads PROPERTIES LABELS threads)

gpufuse_add_cmocka_test(loader_toolkit SOURCES test_toolkit.c LIBRARIES loader_fixture gpufuse_toolkit)

if(NOT GPUFUSE_SANITIZE AND NOT GPUFUSE_FUZZ)
  gpufuse_add_test(loader_library "${CMAKE_CURRENT_SOURCE_DIR}/library.sh" $<TARGET_FILE:gpufuse_loader>
    "${PROJECT_SOURCE_DIR}/include" $<$<NOT:$<CONFIG:Debug>>:96000>)
  add_library(phone_driver MODULE phone_driver.c)
  target_link_libraries(phone_driver PRIVATE ${CMAKE_DL_LIBS})
  gpufuse_add_test(loader_phone_names "${CMAKE_CURRENT_SOURCE_DIR}/phone_names.sh" $<TARGET_FILE:gpufuse>
    $<TARGET_FILE:phone_driver>)
  add_executable(growth_app growth_app.c)
  target_link_libraries(growth_app PRIVATE gpufuse_loader loader_sample) # the shared loader first, to be replaceable
  gpufuse_add_test(loader_growth "${CMAKE_CURRENT_SOURCE_DIR}/growth.sh" "${PROJECT_SOURCE_DIR}" $<TARGET_FILE:growth_app>)
endif()

set(samples "${CMAKE_CURRENT_BINARY_DIR}/samples")
add_executable(write_samples write_samples.c)
target_link_libraries(write_samples PRIVATE loader_sample gpufuse_toolkit)
add_custom_command(OUTPUT "${samples}/bundles/sample.gfb" DEPENDS write_samples VERBATIM
  COMMAND ${CMAKE_COMMAND} -E make_directory "${samples}/bundles" "${samples}/tensors"
  COMMAND write_samples "${samples}" "${ranged_bundle}" "${stateful_bundle}")
add_custom_target(loader_samples ALL DEPENDS "${samples}/bundles/sample.gfb")
gpufuse_add_test(loader_tool "${CMAKE_CURRENT_SOURCE_DIR}/tool.sh" $<TARGET_FILE:gpufuse> ${CMAKE_COMMAND} "${samples}")

gpufuse_add_fuzzer(bundle SOURCES fuzz_bundle.c LIBRARIES loader_sample SEEDS "${samples}/bundles" DEPENDS loader_samples
  OPTIONS -use_value_profile=1)
gpufuse_add_fuzzer(tensor_file SOURCES fuzz_tensor_file.c LIBRARIES gpufuse_toolkit gpufusec_base
  SEEDS "${samples}/tensors" DEPENDS loader_samples OPTIONS -use_value_profile=1 -max_len=1024)
