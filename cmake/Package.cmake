# What apps see: the gpufuse:: targets, the installed package, its pkg-config file and the archive. No installed file
# holds an absolute path, so the tree may be moved.
include(CMakePackageConfigHelpers)

set(exported "")
macro(gpufuse_export target public_name)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${public_name})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(gpufuse::${public_name} ALIAS ${target})
  else()
    add_library(gpufuse::${public_name} ALIAS ${target})
  endif()
  list(APPEND exported ${target})
endmacro()

gpufuse_export(gpufuse_loader loader)
gpufuse_export(gpufuse_loader_static loader_static)
gpufuse_export(gpufuse gpufuse)
if(TARGET gpufusec)
  gpufuse_export(gpufusec gpufusec)
endif()

# The soname stays as it is from release to release, since each runs the programs written for the earlier ones.
set_target_properties(gpufuse_loader PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# Once installed, the static loader names its dependencies, and the app's linker finds them.
set(private_libraries zstd xxhash ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  list(APPEND private_libraries pthread)
endif()
get_target_property(found_libraries gpufuse_loader_static INTERFACE_LINK_LIBRARIES)
set_target_properties(gpufuse_loader_static PROPERTIES
  INTERFACE_LINK_LIBRARIES "$<BUILD_INTERFACE:${found_libraries}>;$<INSTALL_INTERFACE:${private_libraries}>")

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/gpufuse")
install(TARGETS ${exported} EXPORT gpufuse INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT gpufuse NAMESPACE gpufuse:: FILE gpufuse-targets.cmake DESTINATION "${package_dir}")
install(DIRECTORY include/gpufuse TYPE INCLUDE)
write_basic_package_version_file(gpufuse-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/gpufuse-config.cmake cmake/AddBundle.cmake cmake/embedded.c.in cmake/embedded.h.in
  "${PROJECT_BINARY_DIR}/gpufuse-config-version.cmake" DESTINATION "${package_dir}")

file(RELATIVE_PATH pc_includedir "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN private_libraries " -l" pc_private_libraries)
configure_file(cmake/gpufuse.pc.in gpufuse.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/gpufuse.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if(PROJECT_IS_TOP_LEVEL)
  install(FILES LICENSE README.md TYPE DOC)
  install(DIRECTORY docs bundles TYPE DOC)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME "gpufuse-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SOURCE_IGNORE_FILES "/[.]git/" "^${PROJECT_SOURCE_DIR}/build")
  include(CPack)
endif()
