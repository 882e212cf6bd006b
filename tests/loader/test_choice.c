/* Which device, target and form of code the loader takes, what it falls back to, and the cache. */
#include "bundle/output.h"
#include "fixture.h"
#include "image.h"
#include "spy.h"

#include <CL/cl_ext.h>

#define SPIED(...) ((gfb_runtime_options){.lookup = spy_lookup, __VA_ARGS__})

static gfb_status create_as(Fixture *f, Disguise disguise, gfb_runtime_options options) {
  spy_reset();
  spy.disguise = disguise;
  return fixture_create(f, options);
}

static const char *report(const Fixture *f) { return gfb_runtime_describe(f->runtime)->report; }

static void expect(Fixture *f, Disguise disguise, gfb_runtime_options options, const char *target, gfb_code_kind kind) {
  assert_ok(f, create_as(f, disguise, options));
  assert_string_equal(fixture_target(f), target);
  assert_int_equal(gfb_runtime_describe(f->runtime)->code_kind, kind);
  fixture_check_run(f, 1);
}

static BundleTarget *add_source_target(Fixture *f, const char *name) {
  BundleTarget *target = sample_add_target(f->ctx, f->sample, name);
  sample_add_code(f->ctx, target, GFB_CODE_SOURCE, 0, sample_source);
  return target;
}

static void devices_are_found_by_index_or_name(void **state) {
  Fixture *f = *state;
  gfb_devices *devices;
  const gfb_device *device;
  spy_reset();
  spy.disguise.nvidia_capability = 86;
  gfb_devices_options options = {sizeof options, spy_lookup, NULL};
  assert_ok(f, gfb_devices_open(&options, &devices, &f->error));
  assert_ok(f, gfb_devices_find(devices, "0", &device, &f->error));
  assert_true(device == gfb_devices_get(devices, 0) && device->nvidia_capability == 86);
  assert_holds(device->identity, device->driver_version);
  assert_ok(f, gfb_devices_find(devices, "Dia cu", &device, &f->error));
  assert_refused(f, gfb_devices_find(devices, "99", &device, &f->error), GFB_ERROR_NO_DEVICE, "0: ");
  assert_refused(f, gfb_devices_find(devices, "abacus", &device, &f->error), GFB_ERROR_NO_DEVICE, "'abacus'");
  gfb_devices_close(devices);
}

static void a_missing_driver_is_a_status(void **state) {
  Fixture *f = *state;
  fixture_open(f);
  spy_reset();
  spy.missing = "clEnqueueFillBuffer";
  assert_refused(f, fixture_create(f, SPIED()), GFB_ERROR_NO_DEVICE, "clEnqueueFillBuffer");
  spy.missing = "clSetKernelExecInfo";
  spy.failing_call = 1;
  spy.failure = CL_PLATFORM_NOT_FOUND_KHR;
  assert_refused(f, fixture_create(f, SPIED()), GFB_ERROR_NO_DEVICE, "no OpenCL driver");
  assert_ok(f, fixture_create(f, SPIED()));
}

static void a_driver_binary_is_for_its_own_driver_alone(void **state) {
  Fixture *f = *state;
  fixture_add_native(f);
  fixture_open(f);
  expect(f, (Disguise){0}, SPIED(.flags = GFB_NO_SOURCE), "native", GFB_CODE_DRIVER_BINARY);
  expect(f, (Disguise){0}, SPIED(), "native", GFB_CODE_DRIVER_BINARY);
  assert_int_equal(spy.calls[CALL_CreateProgramWithSource], 0);
  assert_holds(report(f), "portable: it suits the device, but another is preferred");
  expect(f, (Disguise){0}, SPIED(.flags = GFB_FROM_SOURCE), "portable", GFB_CODE_SOURCE);
  expect(f, (Disguise){0}, SPIED(.target = "portable"), "portable", GFB_CODE_SOURCE);
  Disguise updated = {.driver_version = "updated"};
  expect(f, updated, SPIED(), "portable", GFB_CODE_SOURCE);
  assert_int_equal(spy.calls[CALL_CreateProgramWithBinary], 0);
  assert_holds(report(f), "native: driver-binary: it was made for another device or driver");
  assert_refused(f, create_as(f, updated, SPIED(.flags = GFB_NO_SOURCE)), GFB_ERROR_NO_TARGET, "forbidden");
  assert_refused(f, create_as(f, updated, SPIED(.target = "cpu")), GFB_ERROR_NO_TARGET, "'portable' 'native'");
}

static void a_gpu_takes_its_makers_target_and_any_device_a_named_one(void **state) {
  Fixture *f = *state;
  const char *const names[] = {"mali", "adreno", "intel", "amd"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    BundleTarget *target = add_source_target(f, names[i]);
    target->device_class = GFB_CLASS_GPU;
    target->features = (uint64_t)GFB_FEATURE_MALI << i;
  }
  fixture_open(f);
  const struct {
    const char *name, *vendor, *target;
  } gpus[] = {{"Mali-G610 r0p0", "ARM", "mali"},
              {"Mali-G610 MC4 (Panfrost)", "Arm", "mali"},
              {"QUALCOMM Adreno(TM)", "QUALCOMM", "adreno"},
              {"FD660", "Qualcomm", "adreno"},
              {"Intel(R) Iris(R) Xe Graphics", "Intel(R) Corporation", "intel"},
              {"gfx1103", "Advanced Micro Devices, Inc.", "amd"},
              {"AMD Radeon RX 6800 (radeonsi, navi21)", "AMD", "amd"},
              {"PowerVR B-Series BXE-4-32", "Imagination Technologies", "portable"}};
  for (int i = 0; i < COUNT_OF(gpus); i++) {
    Disguise gpu = {.type = CL_DEVICE_TYPE_GPU, .name = gpus[i].name, .vendor = gpus[i].vendor};
    expect(f, gpu, SPIED(), gpus[i].target, GFB_CODE_SOURCE);
  }
  assert_holds(report(f), "mali: it needs a Mali GPU");
  Disguise cpu = {.type = CL_DEVICE_TYPE_CPU, .name = "Intel(R) Xeon(R)", .vendor = "Intel(R) Corporation"};
  expect(f, cpu, SPIED(), "portable", GFB_CODE_SOURCE);
  assert_false(gfb_runtime_describe(f->runtime)->device->features & GFB_FEATURE_INTEL_GPU);
  expect(f, cpu, SPIED(.target = "mali"), "mali", GFB_CODE_SOURCE);
}

static const char *chosen_for(Fixture *f, uint32_t lanes, uint64_t features) {
  gfb_device device = *gfb_runtime_describe(f->runtime)->device;
  device.float_vector_width = lanes;
  device.features = features;
  uint32_t target;
  assert_ok(f, gfb_bundle_choose(f->bundle, 0, &device, 0, &target, &f->error));
  return gfb_bundle_target(f->bundle, target)->name;
}

static void a_cpu_takes_the_widest_target_whose_instructions_it_has(void **state) {
  Fixture *f = *state;
  const struct {
    const char *name;
    uint64_t features;
  } targets[] = {{"cpu:neon", 0},   {"cpu:neon-dot", GFB_FEATURE_NEON_DOT},
                 {"cpu", 0},        {"cpu:avx-vnni", GFB_FEATURE_AVX_VNNI},
                 {"cpu:avx512", 0}, {"cpu:avx512-vnni", GFB_FEATURE_AVX512_VNNI}};
  for (int i = 0; i < COUNT_OF(targets); i++) {
    BundleTarget *target = add_source_target(f, targets[i].name);
    target->device_class = GFB_CLASS_CPU;
    target->features = targets[i].features;
  }
  fixture_open(f);
  assert_ok(f, create_as(f, (Disguise){0}, SPIED()));
  assert_string_equal(chosen_for(f, 16, GFB_FEATURE_AVX512_VNNI | GFB_FEATURE_AVX_VNNI), "cpu:avx512-vnni");
  assert_string_equal(chosen_for(f, 16, 0), "cpu:avx512");
  assert_string_equal(chosen_for(f, 8, GFB_FEATURE_AVX_VNNI), "cpu:avx-vnni");
  assert_string_equal(chosen_for(f, 8, 0), "cpu");
  assert_string_equal(chosen_for(f, 4, GFB_FEATURE_NEON_DOT), "cpu:neon-dot");
  assert_string_equal(chosen_for(f, 4, 0), "cpu:neon");

  /* No CPU has both. */
  assert_true(strstr(report(f), "it needs Arm's dot product") || strstr(report(f), "it needs AVX-512 VNNI"));
}

static BundleTarget *add_nvidia_target(Fixture *f, const char *name, int capability, const char *cubin,
                                       const char *ptx) {
  BundleTarget *target = sample_add_target(f->ctx, f->sample, name);
  target->min_capability = capability;
  if (cubin) sample_add_code(f->ctx, target, GFB_CODE_CUBIN, capability, format(f->ctx, "%s%s", cubin, sample_source));
  sample_add_code(f->ctx, target, GFB_CODE_PTX, capability, format(f->ctx, "%s%s", ptx, sample_source));
  return target;
}

static Disguise nvidia(cl_uint capability) {
  return (Disguise){.type = CL_DEVICE_TYPE_GPU, .nvidia_capability = capability};
}

static void nvidia_cards_take_the_nearest_code(void **state) {
  Fixture *f = *state;
  add_nvidia_target(f, "nvidia", 75, NULL, SPY_BINARY);
  add_nvidia_target(f, "nvidia:sm_80", 80, SPY_BINARY, SPY_BINARY);
  BundleTarget *hopper = add_nvidia_target(f, "nvidia:sm_90", 90, SPY_BINARY, SPY_BINARY);
  hopper->max_capability = 90;
  hopper->local_memory = 1 << 30; /* more than any driver reports */
  fixture_open(f);
  Disguise modest = nvidia(90);
  modest.first_kernel_group_size = 1;
  expect(f, modest, SPIED(), "nvidia:sm_90", GFB_CODE_CUBIN);
  expect(f, nvidia(80), SPIED(), "nvidia:sm_80", GFB_CODE_CUBIN);
  expect(f, nvidia(120), SPIED(), "nvidia:sm_80", GFB_CODE_PTX);
  expect(f, nvidia(75), SPIED(), "nvidia", GFB_CODE_PTX);
  expect(f, nvidia(61), SPIED(), "portable", GFB_CODE_SOURCE);
  assert_holds(report(f), "nvidia: it needs an NVIDIA device of at least sm_75");
}

static void falls_from_cubin_to_ptx_to_source(void **state) {
  Fixture *f = *state;
  add_nvidia_target(f, "nvidia:sm_80", 80, SPY_BAD_BINARY, SPY_BAD_BINARY);
  add_nvidia_target(f, "nvidia:sm_90", 90, SPY_BAD_BINARY, SPY_BINARY);
  fixture_open(f);
  expect(f, nvidia(90), SPIED(), "nvidia:sm_90", GFB_CODE_PTX);
  assert_holds(report(f), "nvidia:sm_90, cubin: clCreateProgramWithBinary failed with error -42");
  expect(f, nvidia(80), SPIED(), "portable", GFB_CODE_SOURCE);
  assert_holds(report(f), "nvidia:sm_80: clCreateProgramWithBinary failed");
}

static void limits_and_features_rule_a_target_out(void **state) {
  Fixture *f = *state;
  BundleTarget *wide = add_source_target(f, "wide");
  wide->device_class = GFB_CLASS_GPU;
  wide->features = GFB_FEATURE_FP64 | GFB_FEATURE_INT64;
  wide->group_size = 256;
  wide->local_memory = 32768;
  fixture_open(f);
  const cl_device_type gpu = CL_DEVICE_TYPE_GPU;
  expect(f, (Disguise){.type = gpu, .extensions = "cl_khr_fp64"}, SPIED(), "wide", GFB_CODE_SOURCE);
  const struct {
    Disguise disguise;
    const char *reason;
  } cases[] = {
      {{.type = CL_DEVICE_TYPE_CPU}, "made for a GPU"},
      {{.type = gpu, .extensions = "cl_khr_fp64x xcl_khr_fp64"}, "float64"},
      {{.type = gpu, .profile = "EMBEDDED_PROFILE"}, "64-bit integers"},
      {{.type = gpu, .max_group_size = 64}, "256 work-items a group, and the device allows 64"},
      {{.type = gpu, .local_memory = 16384}, "32768 bytes of local memory"},
      {{.type = gpu, .first_kernel_group_size = 4}, "add needs 8 work-items a group, and the driver allows it 4"}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    expect(f, cases[i].disguise, SPIED(), "portable", GFB_CODE_SOURCE);
    assert_holds(report(f), cases[i].reason);
  }
  expect(f, cases[0].disguise, SPIED(.target = "wide"), "wide", GFB_CODE_SOURCE);
}

static void what_cannot_fit_is_refused_before_anything_is_built(void **state) {
  Fixture *f = *state;
  fixture_open(f);
  assert_refused(f, create_as(f, (Disguise){.max_allocation = 2000}, SPIED()), GFB_ERROR_DEVICE_MEMORY,
                 "'gain' needs a buffer of 2304 bytes, and the device's largest is 2000");
  assert_int_equal(spy.calls[CALL_BuildProgram] + spy.calls[CALL_CreateBuffer], 0);
  assert_refused(f, create_as(f, (Disguise){.global_memory = 3000}, SPIED()), GFB_ERROR_DEVICE_MEMORY, "has 3000");
  assert_refused(f, create_as(f, (Disguise){.max_argument_bytes = 8}, SPIED()), GFB_ERROR_NO_TARGET, "arguments");
  assert_refused(f, create_as(f, (Disguise){.alignment_bits = 32768}, SPIED()), GFB_ERROR_NO_TARGET, "4096 bytes");
}

static void the_choice_is_known_beforehand(void **state) {
  Fixture *f = *state;
  add_source_target(f, "cpu")->device_class = GFB_CLASS_CPU;
  add_source_target(f, "later")->features = (uint64_t)1 << 40;
  add_source_target(f, "dot")->features = GFB_FEATURE_INTEGER_DOT;
  fixture_open(f);
  assert_ok(f, create_as(f, (Disguise){.type = CL_DEVICE_TYPE_CPU}, SPIED()));
  const gfb_runtime_info *info = gfb_runtime_describe(f->runtime);
  uint32_t target = 0;
  assert_ok(f, gfb_bundle_choose(f->bundle, 0, info->device, 0, &target, &f->error));
  assert_true(target == 1 && info->target == 1);
  assert_refused(f, gfb_bundle_match(f->bundle, 2, 0, info->device, 0, NULL, &f->error), GFB_ERROR_NO_TARGET,
                 "later loader");
  gfb_device plain = *info->device;
  plain.features = 0;
  assert_refused(f, gfb_bundle_match(f->bundle, 3, 0, &plain, 0, NULL, &f->error), GFB_ERROR_NO_TARGET, "integer dot");
  assert_refused(f, gfb_bundle_choose(f->bundle, 0, info->device, GFB_NO_SOURCE, &target, &f->error),
                 GFB_ERROR_NO_TARGET, "cpu: source");
}

static void kernels_go_only_to_drivers_that_run_them_rightly(void **state) {
  Fixture *f = *state;
  add_source_target(f, "cpu")->device_class = GFB_CLASS_CPU;
  add_source_target(f, "long")->workloads.at[0].units.at[UNIT_BIAS].loop_turns = 65536;
  f->sample->targets.at[0].workloads.at[0].units.at[UNIT_BIAS].loop_turns = 65535;
  fixture_open(f);
  assert_ok(f, create_as(f, (Disguise){.type = CL_DEVICE_TYPE_CPU}, SPIED()));
  gfb_device device = *gfb_runtime_describe(f->runtime)->device;
  assert_ok(f, gfb_bundle_match(f->bundle, 1, 0, &device, 0, NULL, &f->error));
  assert_ok(f, gfb_bundle_match(f->bundle, 2, 0, &device, 0, NULL, &f->error));

  device.platform_name = "rusticl";
  device.name = "llvmpipe (LLVM 19.1.7, 256 bits)";
  uint32_t target = 1;
  assert_ok(f, gfb_bundle_choose(f->bundle, 0, &device, 0, &target, &f->error));
  assert_int_equal(target, 0);
  assert_refused(f, gfb_bundle_match(f->bundle, 1, 0, &device, 0, NULL, &f->error), GFB_ERROR_NO_TARGET, "needs PoCL");
  assert_refused(f, gfb_bundle_match(f->bundle, 2, 0, &device, 0, NULL, &f->error), GFB_ERROR_NO_TARGET,
                 "may take 65536 turns");
}

static void a_failed_build_gives_the_drivers_words(void **state) {
  Fixture *f = *state;
  const char *source = "kernel void add(void) { undeclared_name; }";
  f->sample->targets.at[0].programs.at[0].codes.at[0].bytes = (BundleBytes){source, (int64_t)strlen(source)};
  fixture_open(f);
  assert_refused(f, create_as(f, (Disguise){0}, SPIED()), GFB_ERROR_DRIVER, "undeclared_name");
  assert_true(f->error.driver_code == CL_BUILD_PROGRAM_FAILURE && spy.live_objects == 0);
}

static void the_batch_modifier_goes_only_to_a_driver_that_has_it(void **state) {
  Fixture *f = *state;
  f->sample->targets.at[0].workloads.at[0].units.at[UNIT_BIAS].batch_modifier = -2;
  fixture_open(f);
  expect(f, (Disguise){.extensions = "cl_khr_icd"}, SPIED(), "portable", GFB_CODE_SOURCE);
  assert_int_equal(spy.batch_modifier, 0);
  expect(f, (Disguise){.extensions = "cl_arm_scheduling_controls"}, SPIED(), "portable", GFB_CODE_SOURCE);
  assert_int_equal(spy.batch_modifier, -2);
}

static void opencl_c_3_is_asked_for_only_where_dot_products_need_it(void **state) {
  Fixture *f = *state;
  const Disguise able = {.extensions = "cl_khr_integer_dot_product", .version = "OpenCL 3.0 "};
  fixture_open(f);
  expect(f, able, SPIED(), "portable", GFB_CODE_SOURCE);
  assert_string_equal(spy.build_options, "-DN=8");
  gfb_runtime_release(f->runtime);
  f->runtime = NULL;
  f->sample->targets.at[0].programs.at[0].options = "-DN=8 -DINTEGER_DOT";
  fixture_open(f);
  expect(f, able, SPIED(), "portable", GFB_CODE_SOURCE);
  assert_string_equal(spy.build_options, "-cl-std=CL3.0 -DN=8 -DINTEGER_DOT");
  const Disguise unable[] = {{.extensions = "cl_khr_icd", .version = able.version},
                             {.extensions = able.extensions, .version = "OpenCL 2.1 "}};
  for (int i = 0; i < COUNT_OF(unable); i++) {
    expect(f, unable[i], SPIED(), "portable", GFB_CODE_SOURCE);
    assert_string_equal(spy.build_options, "-DN=8 -DINTEGER_DOT");
  }
}

static void the_device_says_which_extensions_a_program_may_use(void **state) {
  Fixture *f = *state;
  f->sample->targets.at[0].programs.at[0].options = "-DN=8 -DINTEGER_DOT -DHALF_MATH";
  fixture_open(f);
  const char *const rows[][2] = {{"cl_khr_fp16", ""},
                                 {"cl_khr_icd", "-DNO_HALF_MATH "},
                                 {"cl_khr_fp16 cl_qcom_dot_product8", "-DMAKERS_DOT "},
                                 {"cl_arm_integer_dot_product_accumulate_int8", "-DMAKERS_DOT -DNO_HALF_MATH "}};
  for (int i = 0; i < COUNT_OF(rows); i++) {
    expect(f, (Disguise){.extensions = rows[i][0]}, SPIED(), "portable", GFB_CODE_SOURCE);
    assert_string_equal(spy.build_options, format(f->ctx, "%s-DN=8 -DINTEGER_DOT -DHALF_MATH", rows[i][1]));
  }
}

static void subgroups_come_with_a_language_that_has_them(void **state) {
  Fixture *f = *state;
  f->sample->targets.at[0].programs.at[0].options = "-DN=8 -DSUBGROUP_SUMS";
  fixture_open(f);
  const char *const rows[][2] = {{"OpenCL 1.2 ", ""},
                                 {"OpenCL 2.1 ", "-cl-std=CL2.0 -DSUBGROUPS "},
                                 {"OpenCL 3.0 ", "-cl-std=CL3.0 -DSUBGROUPS "}};
  for (int i = 0; i < COUNT_OF(rows); i++) {
    expect(f, (Disguise){.extensions = "cl_khr_subgroups", .version = rows[i][0]}, SPIED(), "portable",
           GFB_CODE_SOURCE);
    assert_string_equal(spy.build_options, format(f->ctx, "%s-DN=8 -DSUBGROUP_SUMS", rows[i][1]));
  }
}

static bool starts_from_cache(Fixture *f, Disguise disguise, gfb_runtime_options options) {
  expect(f, disguise, options, "portable", GFB_CODE_SOURCE);
  uint32_t cached = gfb_runtime_describe(f->runtime)->cached_programs;
  assert_int_equal(spy.calls[CALL_CreateProgramWithSource], !cached);
  return cached;
}

static void the_cache_serves_the_same_source_options_and_driver(void **state) {
  Fixture *f = *state;
  fixture_open(f);
  const char *cache = format(f->ctx, "%s/new/cache", f->folder);
  Disguise same = {0}, updated = {.driver_version = "updated"};
  assert_refused(f, create_as(f, same, SPIED(.cache_dir = cache, .flags = GFB_NO_SOURCE)), GFB_ERROR_NO_TARGET,
                 "forbidden");
  assert_false(starts_from_cache(f, same, SPIED(.cache_dir = cache)));
  assert_non_null(fixture_file(f, cache, 0)); /* before the runtime is released */
  assert_true(starts_from_cache(f, same, SPIED(.cache_dir = cache, .flags = GFB_NO_SOURCE)));
  assert_false(starts_from_cache(f, same, SPIED(.cache_dir = cache, .shape = 1)));
  assert_false(starts_from_cache(f, updated, SPIED(.cache_dir = cache)));
  assert_true(starts_from_cache(f, updated, SPIED(.cache_dir = cache)));
  assert_true(fixture_file(f, cache, 2) && !fixture_file(f, cache, 3));
}

static void a_bad_cache_costs_only_time(void **state) {
  Fixture *f = *state;
  fixture_open(f);
  Disguise same = {0};
  assert_false(starts_from_cache(f, same, SPIED(.cache_dir = f->path))); /* a file, so no folder can be made */
  const char *cache = format(f->ctx, "%s/cache", f->folder);
  assert_false(starts_from_cache(f, same, SPIED(.cache_dir = cache)));
  const char *entry = fixture_file(f, cache, 0);
  Image image = image_read(f->ctx, entry);
  image.bytes[image.size / 2] ^= 1;
  const size_t sizes[] = {image.size, image.size / 3, 5, 0};
  for (int i = 0; i < COUNT_OF(sizes); i++) {
    output_file(f->ctx, entry, image.bytes, (int64_t)sizes[i]);
    assert_false(starts_from_cache(f, same, SPIED(.cache_dir = cache)));
    assert_int_equal(spy.calls[CALL_CreateProgramWithBinary], 0);
  }
  assert_true(starts_from_cache(f, same, SPIED(.cache_dir = cache)));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LOADER_TEST(devices_are_found_by_index_or_name),
      LOADER_TEST(a_missing_driver_is_a_status),
      LOADER_TEST(a_driver_binary_is_for_its_own_driver_alone),
      LOADER_TEST(nvidia_cards_take_the_nearest_code),
      LOADER_TEST(a_cpu_takes_the_widest_target_whose_instructions_it_has),
      LOADER_TEST(a_gpu_takes_its_makers_target_and_any_device_a_named_one),
      LOADER_TEST(falls_from_cubin_to_ptx_to_source),
      LOADER_TEST(limits_and_features_rule_a_target_out),
      LOADER_TEST(what_cannot_fit_is_refused_before_anything_is_built),
      LOADER_TEST(the_choice_is_known_beforehand),
      LOADER_TEST(kernels_go_only_to_drivers_that_run_them_rightly),
      LOADER_TEST(a_failed_build_gives_the_drivers_words),
      LOADER_TEST(the_batch_modifier_goes_only_to_a_driver_that_has_it),
      LOADER_TEST(the_device_says_which_extensions_a_program_may_use),
      LOADER_TEST(subgroups_come_with_a_language_that_has_them),
      LOADER_TEST(opencl_c_3_is_asked_for_only_where_dot_products_need_it),
      LOADER_TEST(the_cache_serves_the_same_source_options_and_driver),
      LOADER_TEST(a_bad_cache_costs_only_time),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
