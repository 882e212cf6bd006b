# One test for each page of the manual; check_page.sh says how a page marks what is to be tried.
file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/docs/*.md")
foreach(page "${PROJECT_SOURCE_DIR}/README.md" ${pages})
  cmake_path(GET page STEM name)
  string(TOLOWER ${name} name)
  gpufuse_add_test(docs_${name} "${CMAKE_COMMAND}" -E env "CC=${CMAKE_C_COMPILER}"
    "CFLAGS=$<$<BOOL:${GPUFUSE_SANITIZE}>:-fsanitize=${GPUFUSE_SANITIZE}>"
    bash "${CMAKE_CURRENT_SOURCE_DIR}/check_page.sh" "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}" "${page}")
endforeach()

gpufuse_add_test(docs_checker "${CMAKE_COMMAND}" -E env "CC=${CMAKE_C_COMPILER}"
  bash "${CMAKE_CURRENT_SOURCE_DIR}/check_checker.sh" "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
