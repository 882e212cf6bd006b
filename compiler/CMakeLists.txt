# One library a stage. A stage links only the stages before it, which keeps includes pointing one way.
function(gpufuse_stage name)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*.c)
  add_library(gpufusec_${name} STATIC ${sources})
  target_include_directories(gpufusec_${name} PUBLIC ${PROJECT_SOURCE_DIR}/compiler)
  target_compile_definitions(gpufusec_${name} PUBLIC _POSIX_C_SOURCE=200809L)
  target_link_libraries(gpufusec_${name} PUBLIC ${ARGN})
endfunction()

add_subdirectory(base)
add_subdirectory(bundle)
add_subdirectory(onnx)
add_subdirectory(ir)
add_subdirectory(ops)
