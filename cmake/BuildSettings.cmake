# Language, warnings and sanitizers. All have directory scope, so none reaches a project that includes this one.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

# Unoptimised, the compiler takes minutes over a large model's weights.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
  elseif(NOT MSVC)
    add_compile_options(-O2)
  endif()
endif()

if(NOT MSVC)
  # Without contraction, folded constants have the same bits whether or not the build machine has FMA.
  add_compile_options(-Wall -Wextra -Wconversion -ffp-contract=off)
  if(GPUFUSE_WERROR)
    add_compile_options(-Werror)
  endif()
endif()

if(GPUFUSE_SANITIZE)
  add_compile_options(-fsanitize=${GPUFUSE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GPUFUSE_SANITIZE})
endif()

if(GPUFUSE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_link_options(-fsanitize=fuzzer-no-link)
endif()
