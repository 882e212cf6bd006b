# gpufusec --remote and gpufuse serve.
set(tools $<TARGET_FILE_DIR:gpufusec>)

add_library(mock_driver MODULE mock_driver.c)
target_link_libraries(mock_driver PRIVATE Deps::opencl_headers)
set_target_properties(mock_driver PROPERTIES OUTPUT_NAME OpenCL SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/mock")

add_executable(faulty_link faulty_link.c)

gpufuse_add_cmocka_test(remote_protocol SOURCES test_protocol.c LIBRARIES gpufusec_driver)
target_include_directories(test_remote_protocol PRIVATE ${PROJECT_SOURCE_DIR}/tests)

foreach(name pipe sentences tuning cuts report)
  gpufuse_add_test(remote_${name} bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh ${tools} $<TARGET_FILE_DIR:mock_driver>)
endforeach()
