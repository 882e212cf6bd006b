# Other people's libraries, as imported targets. Deps::NAME is the usual, shared form. Deps::NAME_static is the archive
# where there is one: the tools link those, so that they run on machines that lack the packages.

function(gpufuse_import_library name header package)
  find_path(GPUFUSE_${name}_INCLUDE_DIR ${header})
  find_library(GPUFUSE_${name}_LIBRARY ${name})
  find_library(GPUFUSE_${name}_static_LIBRARY NAMES lib${name}.a ${name})
  if(NOT GPUFUSE_${name}_INCLUDE_DIR OR NOT GPUFUSE_${name}_LIBRARY)
    message(FATAL_ERROR "gpufuse needs the library ${name} and its header ${header} (on Debian: ${package})")
  endif()
  if(SKBUILD) # a wheel may need nothing but the C library
    set(GPUFUSE_${name}_LIBRARY "${GPUFUSE_${name}_static_LIBRARY}")
    install(FILES /usr/share/doc/${package}/copyright DESTINATION "${SKBUILD_METADATA_DIR}/licenses" RENAME ${name}.txt
      OPTIONAL)
  endif()
  foreach(form ${name} ${name}_static)
    add_library(Deps::${form} UNKNOWN IMPORTED)
    set_target_properties(Deps::${form} PROPERTIES
      IMPORTED_LOCATION "${GPUFUSE_${form}_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${GPUFUSE_${name}_INCLUDE_DIR}")
  endforeach()
endfunction()

# Headers only: the driver is opened at run time.
function(gpufuse_import_opencl_headers)
  find_path(GPUFUSE_OpenCL_INCLUDE_DIR CL/cl.h)
  if(NOT GPUFUSE_OpenCL_INCLUDE_DIR)
    message(FATAL_ERROR "gpufuse needs the OpenCL headers (on Debian: opencl-c-headers)")
  endif()
  add_library(Deps::opencl_headers INTERFACE IMPORTED)
  target_include_directories(Deps::opencl_headers INTERFACE "${GPUFUSE_OpenCL_INCLUDE_DIR}")
endfunction()

gpufuse_import_opencl_headers()
gpufuse_import_library(zstd zstd.h libzstd-dev)
gpufuse_import_library(xxhash xxhash.h libxxhash-dev)

if(NOT GPUFUSE_LOADER_ONLY)
  gpufuse_import_library(protobuf-c protobuf-c/protobuf-c.h libprotobuf-c-dev)
  if(BUILD_TESTING)
    gpufuse_import_library(cmocka cmocka.h libcmocka-dev)
  endif()
endif()
