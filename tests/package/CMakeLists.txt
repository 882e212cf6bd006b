# gpufuse as an app's build meets it. An app that links a sanitized loader needs the same sanitizers.
set(flags "")
if(GPUFUSE_SANITIZE)
  set(flags -fsanitize=${GPUFUSE_SANITIZE})
endif()

function(add_package_test name script)
  gpufuse_add_test(package_${name} "${CMAKE_COMMAND}" -E env "CC=${CMAKE_C_COMPILER}" "CFLAGS=${flags}"
    "CXXFLAGS=${flags}" bash "${CMAKE_CURRENT_SOURCE_DIR}/${script}" "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}"
    ${ARGN})
endfunction()

add_package_test(installed installed.sh)
add_package_test(rebuilds_ninja rebuilds.sh Ninja)

# These try the build's rules, not its code, so sanitizers would add nothing.
if(NOT GPUFUSE_SANITIZE)
  add_package_test(rebuilds_make rebuilds.sh "Unix Makefiles")
  add_package_test(archive archive.sh)
  add_package_test(fetched fetched.sh)
endif()
