/* A row for each kind of device. A row starts from the fields of its family, and may then replace some of them. */
#include "machine/table.h"

#include <gpufuse/gpufuse.h>

#pragma GCC diagnostic ignored "-Woverride-init"

enum { KB = 1 << 10, MB = 1 << 20 };

/* OpenCL 1.2 promises a buffer of 128 MB, and the embedded profile 256 bytes of arguments. */
enum { PROMISED_BUFFER = 128 * MB, PROMISED_ARGUMENTS = 32, DESKTOP_ARGUMENTS = 120 };

/* The private memory leaves room in the smallest usual stack of a thread, 512 KB. */
#define ANY_CPU(floats, vector_registers)                                                                              \
  .cpu = true, .step_cost = 256 << 10, .cores = 8, .group_size = 1, .lanes = floats, .small_lanes = floats,            \
  .registers = vector_registers, .first_cache = 32 * KB, .second_cache = 512 * KB, .private_memory = 448 * KB,         \
  .buffer_bytes = PROMISED_BUFFER, .arguments = DESKTOP_ARGUMENTS, .unaligned_vectors = true, .fp64 = true,            \
  .chain_steps = 32, .prelude = "standard"

#define ANY_GPU                                                                                                        \
  .step_cost = 4 << 20, .cores = 16, .group_size = 256, .lanes = 4, .small_lanes = 4, .registers = 65536,              \
  .resident_items = 2048, .buffer_bytes = PROMISED_BUFFER, .arguments = PROMISED_ARGUMENTS, .unaligned_vectors = true, \
  .fp64 = true, .hides_constants = true, .dot = DOT_EXTENSION, .prelude = "standard"

/* What the GPUs of boards, phones and laptops have in common. None has been timed, or trusted with a chain. */
#define MAKERS_GPU(target, feature)                                                                                    \
  ANY_GPU, .name = target, .maker = feature, .local_memory = 32 * KB, .arguments = DESKTOP_ARGUMENTS, .images = true,  \
           .half_math = true, .subgroup_sums = true

/* The driver's own compiler allows 48 KB of local memory, and so does ptxas for all but sm_90a. */
#define NVIDIA(number)                                                                                                 \
  .step_cost = 4 << 20, .map_step_cost = 32 << 20, .cores = 80, .group_size = 1024, .subgroup_size = 32, .lanes = 4,   \
  .small_lanes = 8, .registers = 65536, .resident_items = 2048, .local_memory = 48 * KB,                               \
  .core_local_memory = 100 * KB, .buffer_bytes = 1024 * MB, .arguments = 500, .byte_words = true, .images = true,      \
  .device_atomics = true, .fp64 = true, .half_math = true, .fast_functions = true, .nan_extremes = true,               \
  .dot = DOT_BUILT_IN, .prelude = "nvidia", .async_copies = number >= 80, .capability = number, .cubin = true,         \
  .name = "sm" #number

/* For PTX that the driver assembles. */
#define NVIDIA_PTX(number)                                                                                             \
  NVIDIA(number), .group_size = 256, .arguments = DESKTOP_ARGUMENTS, .cubin = false, .name = "ptx" #number

/* x86's older instruction for bytes saturates, so without VNNI they are widened to shorts. It cannot saturate where
 * one factor has only 4 bits. */
static const WordProduct avx512_vnni = {"avx512_vnni", 4, SIGNS_UNLIKE, 1, GFB_FEATURE_AVX512_VNNI};
static const WordProduct avx_vnni = {"avx_vnni", 4, SIGNS_UNLIKE, 1, GFB_FEATURE_AVX_VNNI};
static const WordProduct neon_dot = {"neon_dot", 4, SIGNS_ALIKE, 1, GFB_FEATURE_NEON_DOT};
static const WordProduct shorts = {"shorts", 2, SIGNS_ANY, 2, 0};
static const WordProduct byte_pairs = {"byte_pairs", 4, SIGNS_UNLIKE, 2, 0};

#define PRODUCTS(of_bytes, of_nibbles) .word_product = &(of_bytes), .nibble_product = &(of_nibbles)

static bool has_avx512(const DeviceFacts *device) { return device->cpu && device->float_lanes >= 16; }
static bool has_avx(const DeviceFacts *device) { return device->cpu && device->float_lanes >= 8; }
static bool has_neon(const DeviceFacts *device) { return device->cpu && device->architecture == ARCHITECTURE_ARM64; }
static bool has_avx512_vnni(const DeviceFacts *device) {
  return has_avx512(device) && device->features & avx512_vnni.feature;
}
static bool has_avx_vnni(const DeviceFacts *device) { return has_avx(device) && device->features & avx_vnni.feature; }
static bool has_neon_dot(const DeviceFacts *device) { return has_neon(device) && device->features & neon_dot.feature; }
static bool is_cpu(const DeviceFacts *device) { return device->cpu; }
static bool is_anything(const DeviceFacts *device) { return device != NULL; }

/* Fitted to timings on an H100. */
static const CostOverride sm90_costs[] = {
    {"gemm_tensor", "epilogue_rate", 130},
    {"gemm_tensor", "lone_epilogue", 1.1},
    {"gemm_tensor", "split_rate", 10},
    {"gemm_tensor", "crowded_split", 0.8},
    {"attention_tensor", "element", 0.2},
    {"attention_tensor", "wave", 2500},
    {"attention_tensor", "score", 64},
    {"rows", "far_again", 0.8},
    {"rows", "evicted", 1.5},
    {0},
};

/* From the peak rate of an Adreno 730. */
static const CostOverride adreno_costs[] = {{"gemm_private", "core_lanes", 256}, {0}};

const MachineRow machine_rows[] = {
    {"portable", {ANY_GPU, .name = "portable", .group_size = 64, .local_memory = 16 * KB}, NULL},

    /* Plain `cpu` has AVX2's tiles, which fit the registers of nearly every CPU in use. */
    {"cpu", {ANY_CPU(8, 16), .name = "cpu256", .word_product = &shorts}, NULL},
    {"cpu:avx512-vnni", {ANY_CPU(16, 32), .name = "cpu512", PRODUCTS(avx512_vnni, avx512_vnni)}, has_avx512_vnni},
    {"cpu:avx512", {ANY_CPU(16, 32), .name = "cpu512", PRODUCTS(shorts, byte_pairs)}, has_avx512},
    {"cpu:avx-vnni", {ANY_CPU(8, 16), .name = "cpu256", PRODUCTS(avx_vnni, avx_vnni)}, has_avx_vnni},
    {"cpu:avx2", {ANY_CPU(8, 16), .name = "cpu256", PRODUCTS(shorts, byte_pairs)}, has_avx},
    {"cpu:neon-dot", {ANY_CPU(4, 32), .name = "cpu128", PRODUCTS(neon_dot, neon_dot)}, has_neon_dot},
    {"cpu:neon", {ANY_CPU(4, 32), .name = "cpu128"}, has_neon},
    {NULL, {ANY_CPU(4, 16), .name = "cpu128"}, is_cpu},

    /* NVIDIA's cards are found by their capability. */
    {"nvidia", {NVIDIA_PTX(75)}, NULL},
    {"nvidia:sm_75", {NVIDIA(75)}, NULL},
    {"nvidia:sm_80", {NVIDIA(80), .cores = 108, .matrix = MATRIX_MMA}, NULL},
    {"nvidia:sm_86", {NVIDIA(86), .cores = 82, .matrix = MATRIX_MMA}, NULL},
    {"nvidia:sm_89", {NVIDIA(89), .cores = 128, .matrix = MATRIX_MMA}, NULL},
    {"nvidia:sm_90",
     {NVIDIA(90), .cores = 132, .local_memory = 227 * KB, .core_local_memory = 227 * KB, .matrix = MATRIX_WGMMA,
      .tensor_copies = true, .chains = CHAINS_ONE_QUEUE, .chain_steps = 14, .chain_threads = 128,
      .chain_local_memory = 110 * KB, .chain_flops = 500000000, .stack_flops = 5000000000, .launch_cycles = 5000,
      .read_ahead_bytes = 20 * MB, .tiered_work = 1000000000, .costs = sm90_costs, .exact = true},
     NULL},

    /* After a Mali-G610 in an RK3588. Past 32 registers a core holds half as many work-items. */
    {"mali",
     {MAKERS_GPU("mali", GFB_FEATURE_MALI), .cores = 4, .group_size = 64, .wave = 16, .registers = 32768,
      .item_registers = 64, .resident_items = 1024, .slow_local_memory = true, .dot_signs = SIGNS_ALIKE, .fp64 = false},
     NULL},
    /* After an Adreno 730. */
    {"adreno",
     {MAKERS_GPU("adreno", GFB_FEATURE_ADRENO), .cores = 4, .group_size = 128, .wave = 64, .registers = 65536,
      .item_registers = 96, .resident_items = 2048, .slow_local_memory = true, .weight_images = true,
      .dot_signs = SIGNS_UNLIKE, .costs = adreno_costs, .fp64 = false},
     NULL},
    /* After an Iris Xe. A core is 16 execution units, each with 7 threads of 4 KB of registers for 16 work-items. */
    {"intel",
     {MAKERS_GPU("intel", GFB_FEATURE_INTEL_GPU), .cores = 6, .units_a_core = 16, .wave = 16, .registers = 114688,
      .item_registers = 64, .resident_items = 1792},
     NULL},
    /* After a Radeon 780M. A work-item may have 256 registers, but would leave too few others to hide its waits. */
    {"amd",
     {MAKERS_GPU("amd", GFB_FEATURE_AMD_GPU), .cores = 12, .wave = 32, .registers = 65536, .item_registers = 128,
      .resident_items = 1024},
     NULL},

    {NULL, {ANY_GPU, .name = "gpu"}, is_anything},
    {0},
};
