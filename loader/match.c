/* Which targets and which forms of their programs suit a device, and in what order to try them. All of it is decided
 * from the device's description, before the driver sees a byte. */
#include "bundle.h"
#include "drivers.h"

#include <string.h>

#define MISMATCH(error, ...) FAIL(error, GFB_ERROR_NO_TARGET, __VA_ARGS__)

static gfb_status match_limit(uint64_t needed, uint64_t limit, const char *what, gfb_error *error) {
  if (needed <= limit) return GFB_OK;
  return MISMATCH(error, "it needs %" PRIu64 " %s, and the device allows %" PRIu64, needed, what, limit);
}

gfb_status gfbi_match_code(const Target *target, const gfb_file_code *code, const gfb_device *device, uint64_t flags,
                           gfb_error *error) {
  if (code->kind > GFB_CODE_SOURCE) return MISMATCH(error, "it needs a later loader");
  if (code->kind == GFB_CODE_SOURCE) {
    if (flags & GFB_NO_SOURCE) return MISMATCH(error, "compiling from source is forbidden");
    TRY(match_limit(target->info.group_size, device->max_group_size, "work-items a group", error));
    return match_limit(target->info.local_memory, device->local_memory, "bytes of local memory", error);
  }
  if (flags & GFB_FROM_SOURCE) return MISMATCH(error, "source was asked for");
  if (code->kind == GFB_CODE_DRIVER_BINARY)
    return *device->identity && !strcmp(target->info.identity, device->identity)
               ? GFB_OK
               : MISMATCH(error, "it was made for another device or driver");
  uint32_t has = device->nvidia_capability;
  if (has && (code->kind == GFB_CODE_CUBIN ? has == code->capability : has >= code->capability)) return GFB_OK;
  return MISMATCH(error, "it needs an NVIDIA device of sm_%" PRIu32 "%s", code->capability,
                  code->kind == GFB_CODE_PTX ? " or later" : "");
}

/* Raises *kind to that of the program's first form that suits. */
static gfb_status match_program(const Target *target, const Program *program, const gfb_device *device, uint64_t flags,
                                uint32_t *kind, gfb_error *error) {
  gfb_error all = {GFB_ERROR_NO_TARGET, 0, ""}, one;
  for (uint32_t i = 0; i < program->code_count; i++) {
    const gfb_file_code *code = &program->codes[i];
    if (!gfbi_match_code(target, code, device, flags, &one)) {
      if (code->kind > *kind) *kind = code->kind;
      return GFB_OK;
    }
    gfbi_extend_error(&all, "%s%s: %s", i ? "; " : "", gfb_code_kind_name(code->kind), one.message);
  }
  if (error) *error = all;
  return GFB_ERROR_NO_TARGET;
}

/* By bit. */
static const char feature_names[][20] = {"float64",        "64-bit integers",   "cl_khr_fp16", "sub-groups",
                                         "64-bit atomics", "Arm scheduling",    "integer dot", "AVX-512 VNNI",
                                         "AVX-VNNI",       "Arm's dot product", "a Mali GPU",  "an Adreno GPU",
                                         "an Intel GPU",   "an AMD GPU",        "images",      "a maker's dot"};
enum { FEATURE_COUNT = sizeof feature_names / sizeof *feature_names };

bool gfbi_has_unknown_feature(uint64_t features) { return features >> FEATURE_COUNT; }

static gfb_status match_features(uint64_t missing, gfb_error *error) {
  for (size_t bit = 0; bit < FEATURE_COUNT; bit++)
    if (missing >> bit & 1) return MISMATCH(error, "it needs %s, which the device lacks", feature_names[bit]);
  return missing ? MISMATCH(error, "it needs a feature that only a later loader knows") : GFB_OK;
}

/* A target's class and maker say what it is shaped for and not where it is right, so naming it overrides those. */
static gfb_status match_device(const gfb_target *target, const gfb_device *device, bool named, gfb_error *error) {
  if (device->nvidia_capability < target->min_capability)
    return MISMATCH(error, "it needs an NVIDIA device of at least sm_%" PRIu32, target->min_capability);
  if (target->max_capability && device->nvidia_capability > target->max_capability)
    return MISMATCH(error, "it needs an NVIDIA device of at most sm_%" PRIu32, target->max_capability);
  if (!named && target->device_class != GFB_CLASS_ANY && target->device_class != device->device_class)
    return MISMATCH(error, "it is made for a %s", target->device_class == GFB_CLASS_CPU ? "CPU" : "GPU");
  if (target->device_class == GFB_CLASS_CPU && device->device_class == GFB_CLASS_CPU &&
      !driver_takes_cpu_kernels(device))
    return MISMATCH(error, "it needs PoCL or Intel's CPU runtime; '--target portable' runs on other drivers");
  return match_features(target->features & ~(device->features | (named ? GPU_MAKERS : 0U)), error);
}

/* Only a sub-buffer has to be aligned. */
static gfb_status match_arguments(const gfb_bundle *bundle, const Workload *workload, const Unit *unit,
                                  const gfb_device *device, gfb_error *error) {
  uint64_t bytes = 0;
  for (uint32_t i = 0; i < unit->info.argument_count; i++) {
    const gfb_argument *argument = &unit->arguments[i];
    const gfb_tensor *tensor = &workload->tensors[argument->tensor];
    bytes += argument->kind == GFB_ARGUMENT_OFFSET ? sizeof(uint32_t) : device->address_bits / 8;
    if (argument->kind == GFB_ARGUMENT_TENSOR && tensor->size && device->buffer_alignment &&
        tensor_offset(bundle, tensor) % device->buffer_alignment)
      return MISMATCH(error, "the device wants tensors aligned to %" PRIu32 " bytes", device->buffer_alignment);
  }
  return match_limit(bytes, device->max_argument_bytes, "bytes of kernel arguments", error);
}

static gfb_status match_window(const gfb_unit *unit, const gfb_device *device, gfb_error *error) {
  uint64_t group = 1, most_items = device->address_bits < 64 ? UINT32_MAX : SIZE_MAX;
  for (uint32_t i = 0; i < unit->dimensions; i++) {
    TRY(match_limit(unit->global_size[i], most_items, "work-items a launch", error));
    TRY(match_limit(unit->local_size[i], device->max_group_dims[i], "work-items along a group", error));
    group *= unit->local_size[i];
  }
  return match_limit(group, device->max_group_size, "work-items a group", error);
}

static gfb_status match_loops(const Unit *unit, const gfb_device *device, gfb_error *error) {
  uint64_t limit = driver_loop_limit(device);
  if (unit->loop_turns <= limit) return GFB_OK;
  return MISMATCH(error,
                  "the loops of %.200s may take %" PRIu64 " turns, and this driver stops them after %" PRIu64
                  "; use another, such as PoCL",
                  unit->info.name, unit->loop_turns, limit);
}

static gfb_status match_buffer(uint64_t size, const char *name, const gfb_device *device, gfb_error *error) {
  uint64_t limit = device->max_allocation < SIZE_MAX ? device->max_allocation : SIZE_MAX;
  if (size <= limit) return GFB_OK;
  return FAIL(error, GFB_ERROR_DEVICE_MEMORY,
              "'%.200s' needs a buffer of %" PRIu64 " bytes, and the device's largest is %" PRIu64, name, size, limit);
}

static gfb_status match_tensor(const gfb_bundle *bundle, const Workload *workload, const gfb_tensor *tensor,
                               const gfb_device *device, gfb_error *error) {
  if (!tensor->size || is_port(tensor)) return GFB_OK;
  if (tensor->place == GFB_PLACE_STATE) return match_buffer(tensor->size, tensor->name, device, error);
  const gfb_file_weight *weight = tensor->place == GFB_PLACE_WEIGHT ? &bundle->weights[tensor->index] : NULL;
  uint64_t buffer = weight ? bundle->sections[weight->section].file.size : workload->arenas[tensor->index].size;
  return match_buffer(buffer, tensor->name, device, error);
}

static gfb_status match_memory(const gfb_bundle *bundle, const Workload *workload, uint32_t shape,
                               const gfb_device *device, gfb_error *error) {
  const gfb_tensor *ports = shape_ports(bundle, shape);
  uint64_t total = workload->info.weight_bytes; /* of this shape set alone, as a larger one may never be selected */
  for (uint32_t i = 0; i < bundle->port_count; i++) {
    TRY(match_buffer(ports[i].size, ports[i].name, device, error));
    total += ports[i].size;
  }
  for (uint32_t i = 0; i < workload->info.tensor_count; i++)
    TRY(match_tensor(bundle, workload, &workload->tensors[i], device, error));
  for (uint32_t i = 0; i < workload->info.arena_count; i++) total += workload->arenas[i].size;
  for (uint32_t i = 0; i < bundle->model.state_count; i++) total = add_bytes(total, bundle->states[i].stored_size);
  if (total <= device->global_memory) return GFB_OK;
  return FAIL(error, GFB_ERROR_DEVICE_MEMORY, "it needs %" PRIu64 " bytes of memory, and the device has %" PRIu64,
              total, device->global_memory);
}

gfb_status gfbi_match_target(const gfb_bundle *bundle, const Target *target, uint32_t shape, const gfb_device *device,
                             uint64_t flags, bool named, uint32_t *kind, gfb_error *error) {
  const Workload *workload = &target->workloads[shape];
  *kind = workload->info.unit_count ? GFB_CODE_DRIVER_BINARY : GFB_CODE_SOURCE;
  if (target->unreadable) return MISMATCH(error, "%s", target->unreadable);
  TRY(match_device(&target->info, device, named, error));
  for (uint32_t i = 0; i < workload->info.unit_count; i++) {
    const gfb_unit *unit = &workload->units[i].info;
    if (i == 0 || unit->program != workload->units[i - 1].info.program)
      TRY(match_program(target, &target->programs[unit->program], device, flags, kind, error));
    TRY(match_window(unit, device, error));
    TRY(match_loops(&workload->units[i], device, error));
    TRY(match_arguments(bundle, workload, &workload->units[i], device, error));
  }
  return match_memory(bundle, workload, shape, device, error);
}

/* The floats in a vector of a target for CPUs in general, which only its name tells; else 0. */
static uint32_t named_lanes(const char *name) {
  static const struct {
    char start[12];
    uint32_t lanes;
  } widths[] = {{"cpu:avx512", 16}, {"cpu:neon", 4}, {"cpu", 8}};
  for (size_t i = 0; i < sizeof widths / sizeof *widths; i++)
    if (!strncmp(name, widths[i].start, strlen(widths[i].start))) return widths[i].lanes;
  return 0;
}

/* Below 256, and lower is better. Vectors of any width run anywhere, but the widest that fit the registers are the
 * fastest, and after those the least too wide. Of two with one width, the one with instructions for bytes wins. */
static uint64_t misfit_of(const gfb_target *target, const gfb_device *device) {
  enum { WIDEST = 16, BYTE_FEATURES = GFB_FEATURE_AVX512_VNNI | GFB_FEATURE_AVX_VNNI | GFB_FEATURE_NEON_DOT };
  uint32_t lanes = named_lanes(target->name), own = device->float_vector_width;
  if (!lanes || !own) return 0;
  uint32_t distance = lanes <= own ? (own < WIDEST ? own : WIDEST) - lanes : WIDEST + lanes;
  return 2 * distance + !(target->features & BYTE_FEATURES);
}

/* Lower is better, and no two targets have the same rank. */
static uint64_t rank_of(const gfb_target *target, const gfb_device *device, uint32_t kind, uint32_t index) {
  uint64_t speed = kind < GFB_CODE_CUBIN ? GFB_CODE_CUBIN : kind, age = UINT32_MAX - target->min_capability;
  uint64_t generic = target->device_class == GFB_CLASS_ANY;
  return speed << 61 | age << 29 | generic << 28 | misfit_of(target, device) << 20 | index;
}

const Target *gfbi_next_target(const gfb_bundle *bundle, uint32_t shape, const gfb_device *device, uint64_t flags,
                               const char *name, uint64_t *rank) {
  const Target *best = NULL;
  uint64_t after = *rank;
  for (uint32_t i = 0, kind; i < bundle->model.target_count; i++) {
    const Target *target = &bundle->targets[i];
    if (name && strcmp(name, target->info.name) != 0) continue;
    if (gfbi_match_target(bundle, target, shape, device, flags, name != NULL, &kind, NULL)) continue;
    uint64_t own = rank_of(&target->info, device, kind, i);
    if (own <= after || (best && own > *rank)) continue;
    best = target;
    *rank = own;
  }
  return best;
}

gfb_status gfb_bundle_match(const gfb_bundle *bundle, uint32_t target, uint32_t shape, const gfb_device *device,
                            uint64_t flags, uint32_t *kind, gfb_error *error) {
  if (!bundle || !device) return FAIL_NULL(error);
  TRY(gfbi_check_shape(bundle, shape, error));
  if (target >= bundle->model.target_count)
    return FAIL(error, GFB_ERROR_ARGUMENT, "there is no target %" PRIu32, target);
  uint32_t unwanted;
  return gfbi_match_target(bundle, &bundle->targets[target], shape, device, flags, false, kind ? kind : &unwanted,
                           error);
}

gfb_status gfb_bundle_choose(const gfb_bundle *bundle, uint32_t shape, const gfb_device *device, uint64_t flags,
                             uint32_t *target, gfb_error *error) {
  if (!bundle || !device || !target) return FAIL_NULL(error);
  TRY(gfbi_check_shape(bundle, shape, error));
  uint64_t rank = 0;
  const Target *best = gfbi_next_target(bundle, shape, device, flags, NULL, &rank);
  if (best) {
    *target = (uint32_t)(best - bundle->targets);
    return GFB_OK;
  }
  gfb_error all, one;
  gfbi_set_error(&all, GFB_ERROR_NO_TARGET, "no target in the bundle runs on %s", device->name);
  for (uint32_t i = 0; i < bundle->model.target_count; i++) {
    if (gfb_bundle_match(bundle, i, shape, device, flags, NULL, &one) == GFB_ERROR_DEVICE_MEMORY)
      all.status = one.status;
    gfbi_extend_error(&all, "; %.200s: %s", bundle->targets[i].info.name, one.message);
  }
  if (error) *error = all;
  return all.status;
}
