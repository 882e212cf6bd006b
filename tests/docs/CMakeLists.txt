# One test for each page of the manual; check_page.sh says how a page marks what is to be tried.
file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/docs/*.md")
foreach(page "${PROJECT_SOURCE_DIR}/README.md" ${pages})
  cmake_path(GET page STEM name)
  string(TOLOWER ${name} name)
  gpufuse_add_user_test(docs_${name} check_page.sh "${page}")
endforeach()

gpufuse_add_user_test(docs_checker check_checker.sh)
