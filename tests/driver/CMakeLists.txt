foreach(name process ptx reports tuning_file tuner)
  gpufuse_add_cmocka_test(driver_${name} SOURCES test_${name}.c LIBRARIES gpufusec_driver)
  target_include_directories(test_driver_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
endforeach()

foreach(name usage bad_input messages flags native chains winograd cross_ptx cross_cubin integer_dot tuning
    counts halves loops random self_test sizes state kernel_text weights_once byte_blocks)
  gpufuse_add_test(driver_${name} bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh $<TARGET_FILE_DIR:gpufusec>)
endforeach()

gpufuse_add_fuzzer(tuning_file SOURCES fuzz_tuning_file.c LIBRARIES gpufusec_driver
  SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/golden OPTIONS -max_len=2048 -close_fd_mask=2)

add_executable(weight_bytes weight_bytes.c)
target_link_libraries(weight_bytes PRIVATE gpufuse_loader_internal)
