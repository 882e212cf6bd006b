/* The keys from which runs draw random numbers. */
#include "fixture.h"

static BundleWorkload *first_workload(const Fixture *f) { return &f->sample->targets.at[0].workloads.at[0]; }

static void expect_key_of_a_run(Fixture *f, uint64_t expected) {
  uint64_t key;
  assert_ok(f, gfb_run(f->runtime, &f->error));
  assert_ok(f, gfb_get_tensor(f->runtime, TENSOR_COUNT, &key, sizeof key, &f->error));
  assert_int_equal(key, expected);
}

static void each_run_gets_the_next_key_of_its_seed(void **state) {
  Fixture *f = *state;
  sample_add_random_key(f->ctx, f->sample);
  fixture_start(f, (gfb_runtime_options){0});
  fixture_check_run(f, 1);
  expect_key_of_a_run(f, 1);
  assert_ok(f, gfb_set_seed(f->runtime, 3, &f->error));
  expect_key_of_a_run(f, 3 * GFB_FILE_SEED_STRIDE);
  expect_key_of_a_run(f, 3 * GFB_FILE_SEED_STRIDE + 1);
  assert_refused(f, gfb_set_seed(NULL, 3, &f->error), GFB_ERROR_ARGUMENT, "null");
}

static void a_key_without_a_place_is_refused(void **state) {
  static const int faulty[] = {TENSOR_COUNT + 1, T_COUNTER, T_GAIN, T_EMPTY};
  Fixture *f = *state;
  sample_add_random_key(f->ctx, f->sample);
  for (int i = 0; i < COUNT_OF(faulty); i++) {
    first_workload(f)->random_keys.at[0] = faulty[i];
    BundleBytes bytes = bundle_encode(f->ctx, f->sample);
    assert_refused(f, gfb_bundle_open_memory(bytes.data, (size_t)bytes.size, NULL, &f->bundle, &f->error),
                   GFB_ERROR_DAMAGED, "a random key has no place");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {LOADER_TEST(each_run_gets_the_next_key_of_its_seed),
                                     LOADER_TEST(a_key_without_a_place_is_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
