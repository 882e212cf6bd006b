# gpufuse_add_bundle(), for apps: installed with the package, and defined too when gpufuse is part of their build.
# docs/cmake.md is its manual.
cmake_policy(VERSION 3.21)

# A gpufusec that runs on the build machine, as a path or the name of a target.
function(_gpufuse_find_compiler result)
  if(NOT GPUFUSE_COMPILER AND TARGET gpufuse::gpufusec AND NOT CMAKE_CROSSCOMPILING)
    set(${result} gpufuse::gpufusec PARENT_SCOPE)
    return()
  endif()
  if(NOT GPUFUSE_COMPILER)
    find_program(GPUFUSE_COMPILER gpufusec NO_CMAKE_FIND_ROOT_PATH NO_CMAKE_PATH NO_CMAKE_SYSTEM_PATH
      DOC "A gpufusec that runs on the build machine")
  endif()
  if(NOT IS_ABSOLUTE "${GPUFUSE_COMPILER}" OR NOT EXISTS "${GPUFUSE_COMPILER}")
    message(FATAL_ERROR "gpufuse_add_bundle needs a gpufusec that runs on this machine. Put one on PATH, or give "
      "its full path as -DGPUFUSE_COMPILER=FILE (now: ${GPUFUSE_COMPILER})")
  endif()
  set(${result} "${GPUFUSE_COMPILER}" PARENT_SCOPE)
endfunction()

# Makes `name` link a library that holds the bundle. The assembler reads the file itself, which takes no time even for
# hundreds of megabytes, where a C array would take minutes.
function(_gpufuse_embed name bundle folder)
  if(MSVC)
    message(FATAL_ERROR "gpufuse_add_bundle(${name}): EMBED needs GCC or Clang")
  endif()
  string(MAKE_C_IDENTIFIER "${name}_gfb" symbol)
  string(TOUPPER "${symbol}_EMBEDDED_H" guard)
  set(source "${folder}/${name}_embedded.c")
  if(NOT CMAKE_C_COMPILER_LOADED)
    string(APPEND source "pp")
  endif()
  set(templates "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  configure_file("${templates}/embedded.c.in" "${source}" @ONLY)
  configure_file("${templates}/embedded.h.in" "${folder}/${name}_embedded.h" @ONLY)

  add_library(${name}_embedded STATIC "${source}")
  add_dependencies(${name}_embedded ${name}_bundle)
  # Link-time optimisation would hide symbols that only assembly defines.
  set_source_files_properties("${source}" PROPERTIES OBJECT_DEPENDS "${bundle}" COMPILE_OPTIONS -fno-lto)
  set_target_properties(${name}_embedded PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
  target_link_libraries(${name} INTERFACE ${name}_embedded)
  add_dependencies(${name} ${name}_embedded)
endfunction()

function(gpufuse_add_bundle name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "EMBED;SELF_TEST" "MODEL;PRECISION;TUNE;TUNING_FILE"
    "GRAPHS;STATES;TARGETS;REMOTES;DIMS;SHAPES;BOUNDS;OPTIONS")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "gpufuse_add_bundle(${name}) does not understand: ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT DEFINED arg_MODEL AND NOT arg_GRAPHS)
    message(FATAL_ERROR "gpufuse_add_bundle(${name}) needs MODEL and a file, or GRAPHS and some NAME=FILE")
  endif()
  _gpufuse_find_compiler(compiler)

  set(flags "")
  set(models "")
  if(DEFINED arg_MODEL)
    cmake_path(ABSOLUTE_PATH arg_MODEL NORMALIZE)
    list(APPEND flags "${arg_MODEL}")
    list(APPEND models "${arg_MODEL}")
  endif()
  foreach(graph IN LISTS arg_GRAPHS)
    if(NOT graph MATCHES "^([^=]+)=(.+)$")
      message(FATAL_ERROR "gpufuse_add_bundle(${name}): GRAPHS takes NAME=FILE, not ${graph}")
    endif()
    cmake_path(ABSOLUTE_PATH CMAKE_MATCH_2 NORMALIZE OUTPUT_VARIABLE model)
    list(APPEND flags --graph "${CMAKE_MATCH_1}=${model}")
    list(APPEND models "${model}")
  endforeach()
  if(DEFINED arg_TUNING_FILE)
    cmake_path(ABSOLUTE_PATH arg_TUNING_FILE NORMALIZE)
  endif()
  set(keywords STATES TARGETS REMOTES PRECISION DIMS SHAPES BOUNDS TUNE TUNING_FILE)
  set(spellings --state --target --remote --precision --dim --shape --bound --tune --tuning-file)
  foreach(keyword flag IN ZIP_LISTS keywords spellings)
    foreach(value IN LISTS arg_${keyword})
      list(APPEND flags ${flag} "${value}")
    endforeach()
  endforeach()
  if(arg_SELF_TEST)
    list(APPEND flags --self-test)
  endif()

  # The headers have a folder to themselves, so that linking a bundle puts nothing else on the include path.
  set(bundle "${CMAKE_CURRENT_BINARY_DIR}/${name}.gfb")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.gfb.dir")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${bundle}" "${folder}/${name}.h"
    COMMAND "${compiler}" -o "${bundle}" --header "${folder}/${name}.h" --depfile "${folder}/${name}.d"
            ${flags} ${arg_OPTIONS}
    DEPENDS "${compiler}" ${models}
    DEPFILE "${folder}/${name}.d"
    COMMENT "Compiling the bundle ${name}.gfb"
    VERBATIM)
  add_custom_target(${name}_bundle ALL DEPENDS "${bundle}")

  # Listing a source makes an interface library a target that can be built by name.
  add_library(${name} INTERFACE "${CMAKE_CURRENT_FUNCTION_LIST_FILE}")
  add_dependencies(${name} ${name}_bundle)
  target_include_directories(${name} INTERFACE "${folder}")
  set_target_properties(${name} PROPERTIES GPUFUSE_BUNDLE "${bundle}")
  if(arg_EMBED)
    _gpufuse_embed(${name} "${bundle}" "${folder}")
  endif()
endfunction()
