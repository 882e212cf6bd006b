gpufuse_add_cmocka_test(onnx_text SOURCES test_text.c LIBRARIES gpufusec_onnx)
gpufuse_add_cmocka_test(onnx_binary SOURCES test_binary.c LIBRARIES gpufusec_onnx)
gpufuse_add_cmocka_test(onnx_files SOURCES test_files.c LIBRARIES gpufusec_onnx)

# A sparse tensor may rightly ask for 2 GB of zeros, which are never touched.
set(testdata /usr/share/libonnx-testdata/data/node)
file(GLOB binary_seeds LIST_DIRECTORIES true ${testdata}/test_if* ${testdata}/test_constant* ${testdata}/test_loop1*
  ${testdata}/test_lstm_defaults ${testdata}/test_layer_normalization_2d_axis0_expanded)
gpufuse_add_fuzzer(onnx_binary SOURCES fuzz_binary.c LIBRARIES gpufusec_onnx SEEDS ${binary_seeds}
  OPTIONS -max_len=8192 -malloc_limit_mb=2100 -rss_limit_mb=4096)
gpufuse_add_fuzzer(onnx_text SOURCES fuzz_text.c LIBRARIES gpufusec_onnx SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/models
  OPTIONS -max_len=4096)
target_compile_definitions(test_onnx_text PRIVATE MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models")
