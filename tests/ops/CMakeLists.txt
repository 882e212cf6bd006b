gpufuse_add_cmocka_test(ops_lowering SOURCES test_lowering.c LIBRARIES gpufusec_ops)
target_compile_definitions(test_ops_lowering PRIVATE MANUAL="${PROJECT_SOURCE_DIR}/docs/operators.md")
gpufuse_add_cmocka_test(ops_random SOURCES test_random.c LIBRARIES gpufusec_ops)

add_executable(run_cases run_cases.c case.c device.c ranges.c)
target_link_libraries(run_cases PRIVATE gpufusec_driver)

foreach(file classical control old_forms operators pitfalls refusals sequences signals structure)
  gpufuse_add_test(ops_${file}_host run_cases host ${CMAKE_CURRENT_SOURCE_DIR}/${file}.cases)
endforeach()
# Source for processors, since a driver takes twice as long to hand out a binary.
foreach(file classical control fusion old_forms operators pitfalls sequences signals structure)
  gpufuse_add_test(ops_${file}_device run_cases cpu ${CMAKE_CURRENT_SOURCE_DIR}/${file}.cases)
endforeach()
gpufuse_add_test(ops_signals_ranged run_cases cpu ${CMAKE_CURRENT_SOURCE_DIR}/signals.cases --ranged)

find_path(GPUFUSE_NODE_SUITE test_abs/model.onnx PATHS /usr/share/libonnx-testdata/data/node NO_DEFAULT_PATH
  DOC "The folder of ONNX 1.12's node cases (on Debian: libonnx-testdata)")
if(GPUFUSE_NODE_SUITE)
  set(suite ${GPUFUSE_NODE_SUITE} ${CMAKE_CURRENT_SOURCE_DIR}/node_suite.refused)
  gpufuse_add_test(ops_node_suite_host run_cases host ${suite})
  gpufuse_add_test(ops_node_suite_device run_cases cpu ${suite} --sample)
  gpufuse_add_test(ops_node_suite_ranged run_cases host ${suite} --ranged)
  foreach(folder pytorch-converted pytorch-operator) # most of which are at opset 6
    gpufuse_add_test(ops_${folder}_host run_cases host ${GPUFUSE_NODE_SUITE}/../${folder})
  endforeach()
  set(seeds ${GPUFUSE_NODE_SUITE})
else()
  gpufuse_add_test(ops_node_suite sh -c "echo 'libonnx-testdata is not installed' && exit 77")
endif()

# A model may rightly ask for a constant of 4 GB.
gpufuse_add_fuzzer(ops_lower SOURCES fuzz_lower.c LIBRARIES gpufusec_ops SEEDS ${seeds}
  OPTIONS -max_len=2048 -malloc_limit_mb=4200 -rss_limit_mb=8192)
