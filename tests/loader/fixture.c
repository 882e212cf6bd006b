#define _XOPEN_SOURCE 700 /* nftw */
#include "fixture.h"
#include "image.h"

#include <dirent.h>
#include <ftw.h>
#include <loader/opencl.h>
#include <stdio.h>
#include <stdlib.h>

int fixture_set_up(void **state) {
  Context *ctx = context_create();
  Fixture *f = *state = NEW(ctx, Fixture);
  *f = (Fixture){.ctx = ctx, .folder = mkdtemp(format(ctx, "scratch-XXXXXX")), .sample = sample_bundle(ctx, false)};
  if (!f->folder) return -1;
  f->path = format(ctx, "%s/s\xc3\xa4mple 1.gfb", f->folder);
  return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

int fixture_tear_down(void **state) {
  Fixture *f = *state;
  gfb_runtime_release(f->runtime);
  gfb_bundle_close(f->bundle);
  int failed = nftw(f->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  context_destroy(f->ctx);
  return failed;
}

void fixture_open(Fixture *f) {
  gfb_bundle_close(f->bundle);
  bundle_write(f->ctx, f->sample, f->path);
  assert_ok(f, gfb_bundle_open(f->path, NULL, &f->bundle, &f->error));
}

gfb_status fixture_create(Fixture *f, gfb_runtime_options options) {
  gfb_runtime_release(f->runtime);
  options.size = sizeof options;
  return gfb_runtime_create(f->bundle, &options, &f->runtime, &f->error);
}

void fixture_start(Fixture *f, gfb_runtime_options options) {
  fixture_open(f);
  assert_ok(f, fixture_create(f, options));
}

void fixture_check_run(Fixture *f, int seed) {
  bool right = false;
  assert_ok(f, sample_run(f->runtime, seed, &right, &f->error));
  assert_true(right);
}

const char *fixture_target(const Fixture *f) {
  return gfb_bundle_target(f->bundle, gfb_runtime_describe(f->runtime)->target)->name;
}

static BundleBytes build_binary(Fixture *f, const OpenCL *cl, const gfb_device *device, const char *options) {
  const char *source = sample_source;
  size_t size = 0;
  cl_context context = cl->CreateContext(NULL, 1, &device->cl_device, NULL, NULL, NULL);
  cl_program program = cl->CreateProgramWithSource(context, 1, &source, NULL, NULL);
  assert_int_equal(cl->BuildProgram(program, 0, NULL, options, NULL, NULL), CL_SUCCESS);
  assert_int_equal(cl->GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL), CL_SUCCESS);
  void *binary = allocate_block(f->ctx, (int64_t)size);
  assert_int_equal(cl->GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL), CL_SUCCESS);
  cl->ReleaseProgram(program);
  cl->ReleaseContext(context);
  return (BundleBytes){binary, (int64_t)size};
}

BundleTarget *fixture_add_native(Fixture *f) {
  OpenCL cl;
  gfb_devices *devices;
  const gfb_device *device;
  assert_ok(f, gfbi_load_opencl(&cl, NULL, NULL, &f->error));
  assert_ok(f, gfb_devices_open(NULL, &devices, &f->error));
  assert_ok(f, gfb_devices_find(devices, NULL, &device, &f->error));
  BundleTarget *target = sample_add_target(f->ctx, f->sample, "native");
  target->identity = format(f->ctx, "%s", device->identity);
  for (BundleProgram *program = target->programs.at; program < target->programs.at + target->programs.count; program++)
    PUSH(f->ctx, program->codes,
         (BundleCode){GFB_CODE_DRIVER_BINARY, 0, build_binary(f, &cl, device, program->options)});
  gfb_devices_close(devices);
  return target;
}

static int is_file(const struct dirent *entry) { return strspn(entry->d_name, ".") != strlen(entry->d_name); }

const char *fixture_file(Fixture *f, const char *folder, int index) {
  struct dirent **entries = NULL;
  int count = scandir(folder, &entries, is_file, alphasort);
  const char *path = index < count ? format(f->ctx, "%s/%s", folder, entries[index]->d_name) : NULL;
  for (int i = 0; i < count; i++) free(entries[i]);
  free(entries);
  return path;
}

void fixture_check_faults(Fixture *f, const char *path, const FieldFault *faults, int count) {
  const uint32_t far = 1 << 24;
  for (int i = 0; i < count; i++) {
    Image image = image_expand(f->ctx, image_read(f->ctx, path), 0);
    memcpy(image_first_record(image, faults[i].kind) + faults[i].offset, &far, sizeof far);
    image_seal(image);
    assert_refused(f, gfb_bundle_open_memory(image.bytes, image.size, NULL, &f->bundle, &f->error), faults[i].status,
                   faults[i].message);
  }
}
