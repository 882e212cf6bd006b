gpufuse_add_cmocka_test(unit_index SOURCES test_index.c LIBRARIES gpufusec_ir)
gpufuse_add_cmocka_test(unit_evaluator SOURCES test_evaluator.c LIBRARIES gpufusec_ir)

# All of the compiler's headers in one file, which compiles only while each name has one meaning.
file(GLOB headers RELATIVE "${PROJECT_SOURCE_DIR}/compiler" CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/compiler/*/*.h")
list(TRANSFORM headers REPLACE "(.+)" "#include \"\\1\"")
list(JOIN headers "\n" includes)
file(CONFIGURE OUTPUT all_headers.c CONTENT "${includes}\n")
add_library(all_headers OBJECT "${CMAKE_CURRENT_BINARY_DIR}/all_headers.c")
target_link_libraries(all_headers PRIVATE gpufusec_driver)

gpufuse_add_cmocka_test(unit_plan SOURCES test_plan.c LIBRARIES gpufusec_ops gpufusec_codegen)
