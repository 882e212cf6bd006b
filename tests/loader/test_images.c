/* Weights that kernels read through images. */
#include "fixture.h"
#include "spy.h"

#define SPIED ((gfb_runtime_options){.lookup = spy_lookup})

/* A GPU prefers that target to `portable`. */
static void open_on_a_gpu(Fixture *f) {
  sample_add_image_target(f->ctx, f->sample)->device_class = GFB_CLASS_GPU;
  fixture_open(f);
  spy_reset();
  spy.disguise.type = CL_DEVICE_TYPE_GPU;
}

static void an_image_lies_over_the_weights_and_is_released(void **state) {
  Fixture *f = *state;
  open_on_a_gpu(f);
  const gfb_unit *unit = gfb_workload_unit(gfb_bundle_workload(f->bundle, 1, 0), UNIT_BIAS);
  assert_int_equal(gfb_unit_argument(unit, 1)->kind, GFB_ARGUMENT_IMAGE);
  assert_ok(f, fixture_create(f, SPIED));
  if (!(gfb_runtime_describe(f->runtime)->device->features & GFB_FEATURE_IMAGES)) skip();
  assert_string_equal(fixture_target(f), "images");
  assert_int_equal(spy.calls[CALL_CreateImage], 1);
  fixture_check_run(f, 1);
  gfb_runtime_release(f->runtime);
  f->runtime = NULL;
  assert_int_equal(spy.live_objects, 0);
}

static void expect_portable(Fixture *f, const char *reason) {
  assert_ok(f, fixture_create(f, SPIED));
  if (!(gfb_runtime_describe(f->runtime)->device->features & GFB_FEATURE_IMAGES)) skip();
  assert_string_equal(fixture_target(f), "portable");
  assert_holds(gfb_runtime_describe(f->runtime)->report, reason);
  fixture_check_run(f, 1);
}

static void without_its_image_a_target_is_passed_over(void **state) {
  Fixture *f = *state;
  open_on_a_gpu(f);
  spy.failing_function = "CreateImage";
  spy.failure = CL_INVALID_IMAGE_SIZE;
  expect_portable(f, "images: clCreateImage failed with error -40 (");
  spy.missing = "clCreateImage";
  expect_portable(f, "images: it needs clCreateImage");

  gfb_device plain = *gfb_runtime_describe(f->runtime)->device;
  plain.features = 0;
  assert_refused(f, gfb_bundle_match(f->bundle, 1, 0, &plain, 0, NULL, &f->error), GFB_ERROR_NO_TARGET, "needs images");
}

static void an_image_that_is_no_argument_is_refused(void **state) {
  Fixture *f = *state;
  sample_add_image_target(f->ctx, f->sample);
  bundle_write(f->ctx, f->sample, f->path);
  const FieldFault fault = {FIELD(IMAGES, image, argument), GFB_ERROR_DAMAGED, "an image is no argument"};
  fixture_check_faults(f, f->path, &fault, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {LOADER_TEST(an_image_lies_over_the_weights_and_is_released),
                                     LOADER_TEST(without_its_image_a_target_is_passed_over),
                                     LOADER_TEST(an_image_that_is_no_argument_is_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
