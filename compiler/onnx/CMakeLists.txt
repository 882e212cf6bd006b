find_program(GPUFUSE_PROTOC_C protoc-c)
if(NOT GPUFUSE_PROTOC_C)
  message(FATAL_ERROR "gpufuse needs the program protoc-c (on Debian: protobuf-c-compiler)")
endif()

set(generated ${CMAKE_CURRENT_BINARY_DIR}/schema.pb-c)
add_custom_command(
  OUTPUT ${generated}.c ${generated}.h
  COMMAND ${GPUFUSE_PROTOC_C} --c_out=${CMAKE_CURRENT_BINARY_DIR} schema.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS schema.proto
  VERBATIM)

gpufuse_stage(onnx gpufusec_base gpufuse_toolkit Deps::protobuf-c_static)
target_sources(gpufusec_onnx PRIVATE ${generated}.c ${generated}.h)
target_include_directories(gpufusec_onnx SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(gpufusec_onnx PRIVATE _XOPEN_SOURCE=700) # realpath
