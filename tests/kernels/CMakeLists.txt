add_executable(check_kernels check_kernels.c integer_products.c random_graph.c random_ranges.c)
target_link_libraries(check_kernels PRIVATE gpufusec_driver)

file(GLOB models "${CMAKE_CURRENT_SOURCE_DIR}/*.onnxtxt")
file(GLOB gpu_models "${CMAKE_CURRENT_SOURCE_DIR}/gpu/*.onnxtxt")
file(GLOB large_models "${CMAKE_CURRENT_SOURCE_DIR}/large/*.onnxtxt"
  "${CMAKE_CURRENT_SOURCE_DIR}/ranged/large/*.onnxtxt")
file(GLOB ranged_models "${CMAKE_CURRENT_SOURCE_DIR}/ranged/*.onnxtxt")
gpufuse_add_test(kernels_ranges check_kernels cpu fp32 1 ${ranged_models} ranges:1:5)
gpufuse_add_test(kernels_tiers env TIERS=1 $<TARGET_FILE:check_kernels> portable fp32 1
  "${CMAKE_CURRENT_SOURCE_DIR}/ranged/images.onnxtxt")
file(GLOB counted_models "${CMAKE_CURRENT_SOURCE_DIR}/counted/*.onnxtxt")
gpufuse_add_test(kernels_counts check_kernels native fp32 1 ${counted_models})
gpufuse_add_test(kernels_suppression_half check_kernels cpu fp16 1 "${CMAKE_CURRENT_SOURCE_DIR}/counted/boxes.onnxtxt")
gpufuse_add_test(kernels_native check_kernels native fp32 2 ${models})
gpufuse_add_test(kernels_planes check_kernels native fp32 3 "${CMAKE_CURRENT_SOURCE_DIR}/large/planes.onnxtxt"
  "${CMAKE_CURRENT_SOURCE_DIR}/large/few_outputs.onnxtxt")
gpufuse_add_test(kernels_one_row check_kernels native fp32 2 "${CMAKE_CURRENT_SOURCE_DIR}/cpu/one_row.onnxtxt")
gpufuse_add_test(kernels_gathers check_kernels native fp32 1 "${CMAKE_CURRENT_SOURCE_DIR}/cpu/repeats.onnxtxt"
  "${CMAKE_CURRENT_SOURCE_DIR}/cpu/ragged_repeats.onnxtxt" "${CMAKE_CURRENT_SOURCE_DIR}/cpu/shuffle.onnxtxt")
gpufuse_add_test(kernels_wide_windows check_kernels native fp32 2 "${CMAKE_CURRENT_SOURCE_DIR}/cpu/wide_windows.onnxtxt"
  "${CMAKE_CURRENT_SOURCE_DIR}/cpu/strided_windows.onnxtxt")
gpufuse_add_test(kernels_long_rows check_kernels native fp32 2 "${CMAKE_CURRENT_SOURCE_DIR}/cpu/long_rows.onnxtxt")
foreach(target native cpu) # in a chain, and as launches
  gpufuse_add_test(kernels_alternates_${target} check_kernels ${target} fp32 1
    "${CMAKE_CURRENT_SOURCE_DIR}/cpu/alternates.onnxtxt")
endforeach()
gpufuse_add_test(kernels_half check_kernels native fp16 1 ${models})
gpufuse_add_test(kernels_random_graphs check_kernels native fp32 1 random:1:12)

# Each instruction for bytes. Those that this CPU lacks skip.
set(seed 10)
foreach(target cpu:avx512-vnni cpu:avx512 cpu:avx-vnni cpu:avx2 cpu:neon-dot cpu:neon)
  string(REGEX REPLACE "[:-]" "_" name ${target})
  math(EXPR seed "${seed} + 1")
  gpufuse_add_test(kernels_bytes_${name} check_kernels ${target} fp32 1 integers:${seed}:8
    "${CMAKE_CURRENT_SOURCE_DIR}/cpu/byte_blocks.onnxtxt")
endforeach()

# Oclgrind starts its log anew in each process, so each graph is a test of its own.
foreach(graph ${models} ${gpu_models} ${ranged_models} ${counted_models} random:2:12 integers:2:8 ranges:2:5)
  get_filename_component(name ${graph} NAME_WE)
  string(REGEX REPLACE ":.*" "" name ${name})
  gpufuse_add_test(kernels_portable_${name} "${CMAKE_CURRENT_SOURCE_DIR}/under_oclgrind.sh"
    $<TARGET_FILE:check_kernels> portable fp32 1 ${graph})
endforeach()

# The targets for other makers' GPUs. Oclgrind has their images, and not their half arithmetic; see tests/drivers.
set(makers "${CMAKE_CURRENT_SOURCE_DIR}/makers")
gpufuse_add_test(kernels_mali "${CMAKE_CURRENT_SOURCE_DIR}/under_oclgrind.sh" $<TARGET_FILE:check_kernels>
  mali fp32 2 "${CMAKE_CURRENT_SOURCE_DIR}/products.onnxtxt")
gpufuse_add_test(kernels_mali_ranges "${CMAKE_CURRENT_SOURCE_DIR}/under_oclgrind.sh" $<TARGET_FILE:check_kernels>
  mali fp16 1 "${makers}/ranged.onnxtxt")
gpufuse_add_test(kernels_adreno env GROUP_SIZE=128 "${CMAKE_CURRENT_SOURCE_DIR}/under_oclgrind.sh"
  $<TARGET_FILE:check_kernels> adreno fp16 1 "${makers}/in_registers.onnxtxt")
gpufuse_add_test(kernels_dot_products "${makers}/dot_products.sh" $<TARGET_FILE:check_kernels>)

gpufuse_add_cmocka_test(kernels_exact_division SOURCES test_exact_division.c LIBRARIES gpufusec_codegen OpenCL)

gpufuse_add_test(kernels_integer_dot "${CMAKE_CURRENT_SOURCE_DIR}/integer_dot.sh" $<TARGET_FILE_DIR:check_kernels>)

# These need the card, and skip without it.
file(GLOB decoding_models "${CMAKE_CURRENT_SOURCE_DIR}/decoding/*.onnxtxt")
foreach(target nvidia nvidia:sm_80 nvidia:sm_90)
  string(REPLACE ":" "_" name ${target})
  gpufuse_add_test(kernels_${name}_fp32 check_kernels ${target} fp32 2 ${models} random:3:30 integers:3:32
    ${gpu_models} ${ranged_models} ${decoding_models} ${counted_models} ranges:3:20)
  gpufuse_add_test(kernels_${name}_fp16 check_kernels ${target} fp16 4 ${models} ${large_models}
    ${gpu_models} ${ranged_models} ${decoding_models})
endforeach()

gpufuse_add_test(kernels_subgroups "${CMAKE_CURRENT_SOURCE_DIR}/subgroups/any_size.sh" $<TARGET_FILE:check_kernels>)
