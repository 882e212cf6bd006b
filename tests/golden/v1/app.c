/* An app written against release 0.1's header, which lies beside it. It calls every function and reads the structures,
 * so it fails if a later library drops a name, renumbers a value or moves a field.
 *
 * usage: app sample.gfb */
#include <gpufuse/gpufuse.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define SAME(a, b) (strcmp(a, b) == 0)

static void check_model(const gfb_bundle *bundle) {
  const gfb_model *model = gfb_bundle_model(bundle);
  EXPECT(SAME(model->name, "sample") && SAME(model->producer, "the loader's tests"));
  EXPECT(model->fingerprint == 0x0123456789abcdefU && model->format_version == 1);
  EXPECT(model->input_count == 2 && model->output_count == 3 && model->shape_count == 2);
  EXPECT(model->property_count == 1 && model->target_count == 2 && model->section_count == 18);
  EXPECT(SAME(gfb_bundle_property(bundle, 0)->key, "labels") && SAME(gfb_bundle_metadata(bundle, "labels"), "cat,dog"));
  EXPECT(SAME(gfb_bundle_shape_label(bundle, 1), "batch=1,n=64"));
  const gfb_tensor *x = gfb_bundle_input(bundle, 1, 0), *ticket = gfb_bundle_output(bundle, 1, 1);
  EXPECT(SAME(x->name, "x") && x->type == GFB_FLOAT32 && x->rank == 2 && x->dims[1] == 4 && x->size == 256);
  EXPECT(ticket->place == GFB_PLACE_OUTPUT && ticket->index == 1 && SAME(gfb_type_name(ticket->type), "uint32"));
  EXPECT(gfb_type_size(GFB_FLOAT16) == 2 && *gfb_version());
  const gfb_section *last = gfb_bundle_section(bundle, model->section_count - 1);
  EXPECT(SAME(last->kind, "weights") && last->offset + last->stored_size == model->file_size);
  EXPECT(last->size == 2304 && last->compressed);
}

static void check_workload(const gfb_bundle *bundle) {
  const gfb_target *target = gfb_bundle_target(bundle, 1);
  EXPECT(SAME(target->name, "nvidia:sm_90") && target->group_size == 8 && target->min_capability == 1000);
  EXPECT(target->code_kinds == (1 << GFB_CODE_CUBIN | 1 << GFB_CODE_PTX) && target->program_count == 2);
  const gfb_workload *workload = gfb_bundle_workload(bundle, 0, 1);
  EXPECT(workload->tensor_count == 11 && workload->unit_count == 5 && workload->dispatches == 4);
  EXPECT(workload->weight_bytes == 2304 && workload->scratch_bytes == 1280 && workload->io_bytes == 540);
  const gfb_unit *unit = gfb_workload_unit(workload, 2);
  EXPECT(SAME(unit->name, "add_bias") && SAME(unit->kernel, "add_within") && unit->stage == GFB_STAGE_RUN);
  EXPECT(unit->global_size[0] == 64 && unit->local_size[0] == 8 && unit->bytes == 768 && unit->argument_count == 5);
  const gfb_argument *result = gfb_unit_argument(unit, 4);
  EXPECT(result->kind == GFB_ARGUMENT_OFFSET);
  EXPECT(result->access == GFB_WRITE && gfb_workload_tensor(workload, result->tensor)->offset == 1024);
  EXPECT(gfb_workload_tensor_units(workload, result->tensor, NULL, 0) == 2);
}

static gfb_runtime *create_runtime(gfb_bundle *bundle) {
  gfb_devices_options listing = {sizeof listing, NULL, NULL};
  gfb_devices *devices;
  const gfb_device *device;
  uint32_t target, kind;
  EXPECT(!gfb_devices_open(&listing, &devices, NULL) && !gfb_devices_find(devices, "0", &device, NULL));
  EXPECT(device == gfb_devices_get(devices, 0) && strstr(device->identity, device->driver_version));
  EXPECT(device->max_allocation <= device->global_memory && (device->address_bits == 32 || device->address_bits == 64));
  EXPECT(!gfb_bundle_choose(bundle, 0, device, 0, &target, NULL) && target == 0);
  EXPECT(!gfb_bundle_match(bundle, 0, 0, device, 0, &kind, NULL) && SAME(gfb_code_kind_name(kind), "source"));
  gfb_runtime_options options = {.size = sizeof options,
                                 .flags = GFB_NO_SOURCE,
                                 .target = "portable",
                                 .shape = 1,
                                 .flush_every = 2,
                                 .cl_device = device->cl_device};
  gfb_runtime *runtime;
  EXPECT(gfb_runtime_create(bundle, &options, &runtime, NULL) == GFB_ERROR_NO_TARGET);
  options.flags = GFB_FROM_SOURCE;
  EXPECT(!gfb_runtime_create(bundle, &options, &runtime, NULL));
  const gfb_runtime_info *info = gfb_runtime_describe(runtime);
  EXPECT(info->device->cl_device == device->cl_device && info->shape == 1 && info->code_kind == GFB_CODE_SOURCE);
  EXPECT(strstr(info->report, "nvidia:sm_90"));
  gfb_devices_close(devices);
  return runtime;
}

static void check_run(gfb_runtime *runtime, int n) {
  float x[64], y[64];
  size_t size = (size_t)n * sizeof(float);
  uint64_t starts[5], ends[5];
  gfb_error error;
  for (int i = 0; i < n; i++) x[i] = (float)(i * i);
  EXPECT(gfb_run(runtime, &error) == GFB_ERROR_ARGUMENT && error.status == GFB_ERROR_ARGUMENT && *error.message);
  EXPECT(!gfb_bind_input(runtime, "x", NULL, &error) && !gfb_bind_output(runtime, "y", NULL, &error));
  EXPECT(!gfb_set_input(runtime, "x", x, size, &error) && !gfb_run(runtime, &error) && !gfb_wait(runtime, &error));
  EXPECT(!gfb_run_async(runtime, 0, NULL, NULL, &error) && !gfb_profile(runtime, starts, ends, 5, &error));
  EXPECT(!gfb_get_output(runtime, "y", y, size, &error) && !gfb_get_tensor(runtime, 1, x, size, &error));
  for (int i = 0; i < n; i++) EXPECT(y[i] == (float)(i * i * 2 * (i % 5 - 2) + 100 - 2 * i) && x[i] == y[i]);
}

int main(int argc, char **argv) {
  gfb_bundle_options options = {sizeof options, GFB_OPEN_COPY};
  gfb_bundle *bundle;
  EXPECT(gfb_bundle_open_fd(-1, 0, 1, &options, &bundle, NULL) == GFB_ERROR_FILE);
  EXPECT(gfb_bundle_open_memory("text", 4, &options, &bundle, NULL) == GFB_ERROR_DAMAGED);
  EXPECT(argc == 2 && !gfb_bundle_open(argv[1], &options, &bundle, NULL));
  check_model(bundle);
  check_workload(bundle);
  gfb_runtime *runtime = create_runtime(bundle);
  check_run(runtime, 64);
  uint32_t shape;
  EXPECT(!gfb_bundle_find_shape(bundle, "n=8", &shape, NULL) && !gfb_select_shape(runtime, shape, NULL));
  check_run(runtime, 8);
  gfb_runtime_release(runtime);
  gfb_bundle_close(bundle);
  return 0;
}
