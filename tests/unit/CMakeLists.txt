gpufuse_add_cmocka_test(unit_index SOURCES test_index.c LIBRARIES gpufusec_ir)
gpufuse_add_cmocka_test(unit_polynomial SOURCES test_polynomial.c LIBRARIES gpufusec_ir)
gpufuse_add_cmocka_test(unit_evaluator SOURCES test_evaluator.c LIBRARIES gpufusec_ir)

# All of the compiler's headers in one file, which compiles only while each name has one meaning.
file(GLOB headers RELATIVE "${PROJECT_SOURCE_DIR}/compiler" CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/compiler/*/*.h")
list(TRANSFORM headers REPLACE "(.+)" "#include \"\\1\"")
list(JOIN headers "\n" includes)
file(CONFIGURE OUTPUT all_headers.c CONTENT "${includes}\n")
add_library(all_headers OBJECT "${CMAKE_CURRENT_BINARY_DIR}/all_headers.c")
target_link_libraries(all_headers PRIVATE gpufusec_driver)

gpufuse_add_cmocka_test(unit_plan SOURCES test_plan.c LIBRARIES gpufusec_ops gpufusec_codegen)
gpufuse_add_cmocka_test(unit_tiers SOURCES test_tiers.c LIBRARIES gpufusec_ops gpufusec_plan)
gpufuse_add_cmocka_test(unit_alternates SOURCES test_alternates.c LIBRARIES gpufusec_ops gpufusec_plan)
gpufuse_add_cmocka_test(unit_ranges SOURCES test_ranges.c LIBRARIES gpufusec_ops gpufusec_plan)
gpufuse_add_cmocka_test(unit_masks SOURCES test_masks.c LIBRARIES gpufusec_ops gpufusec_plan)
gpufuse_add_cmocka_test(unit_cpu_layers SOURCES test_cpu_layers.c LIBRARIES gpufusec_ops gpufusec_plan)
gpufuse_add_cmocka_test(unit_precision SOURCES test_precision.c LIBRARIES gpufusec_ops gpufusec_plan)
gpufuse_add_cmocka_test(unit_makers SOURCES test_makers.c LIBRARIES gpufusec_ops gpufusec_plan)
gpufuse_add_cmocka_test(unit_gpu_layers SOURCES test_gpu_layers.c LIBRARIES gpufusec_ops gpufusec_codegen)
gpufuse_add_cmocka_test(unit_tensor_cores SOURCES test_tensor_cores.c LIBRARIES gpufusec_ops gpufusec_codegen)
gpufuse_add_cmocka_test(unit_decoding SOURCES test_decoding.c LIBRARIES gpufusec_ops gpufusec_codegen)
gpufuse_add_cmocka_test(unit_rewrite SOURCES test_rewrite.c LIBRARIES gpufusec_ops gpufusec_target)
gpufuse_add_cmocka_test(unit_placement SOURCES test_placement.c LIBRARIES gpufusec_fuse)
gpufuse_add_cmocka_test(unit_printer SOURCES test_printer.c LIBRARIES gpufusec_codegen)

# Each stage with its include path, in the order in which compiler/CMakeLists.txt adds them.
get_directory_property(stages DIRECTORY "${PROJECT_SOURCE_DIR}/compiler" SUBDIRECTORIES)
list(TRANSFORM stages REPLACE ".*/(.+)" "\\1=$<JOIN:$<TARGET_PROPERTY:gpufusec_\\1,INCLUDE_DIRECTORIES>,:>")
gpufuse_add_test(unit_layers bash "${CMAKE_CURRENT_SOURCE_DIR}/layers.sh" "${CMAKE_C_COMPILER}"
  "${PROJECT_SOURCE_DIR}/compiler" ${stages})
