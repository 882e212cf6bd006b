gpufuse_stage(codegen gpufusec_plan)

file(GLOB templates CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernels/*.cl")
add_custom_command(OUTPUT embedded_templates.c
  COMMAND ${CMAKE_COMMAND} "-DFOLDER=${PROJECT_SOURCE_DIR}/kernels" -DOUTPUT=embedded_templates.c
          -P "${CMAKE_CURRENT_SOURCE_DIR}/embed_templates.cmake"
  DEPENDS ${templates} embed_templates.cmake
  VERBATIM)
target_sources(gpufusec_codegen PRIVATE embedded_templates.c)
