/* Eight threads on one bundle, each with its own runtime. Under TSan this also shows that the loader has no race. */
#include "fixture.h"

#include <pthread.h>

enum { THREADS = 8, RUNS = 50 };

/* The driver's LLVM replaces a thread's signal stack, which ASan would try to unmap as its own when the thread ends. */
const char *__asan_default_options(void) { return "use_sigaltstack=0"; }

typedef struct {
  pthread_t thread;
  gfb_bundle *bundle;
  gfb_runtime_options options;
  int number, right_answers;
  gfb_error error;
} Worker;

static void *work(void *argument) {
  Worker *w = argument;
  gfb_runtime *runtime;
  gfb_status status = gfb_runtime_create(w->bundle, &w->options, &runtime, &w->error);
  for (int run = 0; !status && run < RUNS; run++) {
    bool right = false;
    status = gfb_select_shape(runtime, (uint32_t)(w->number + run / 10) % 2, &w->error);
    if (!status) status = sample_run(runtime, w->number * RUNS + run, &right, &w->error);
    w->right_answers += right;
  }
  gfb_runtime_release(runtime);
  return NULL;
}

static void run_workers(Fixture *f, gfb_runtime_options options) {
  Worker *workers = NEW_ARRAY(f->ctx, Worker, THREADS);
  options.size = sizeof options;
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (Worker){.bundle = f->bundle, .options = options, .number = i};
    assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);
  for (int i = 0; i < THREADS; i++) {
    assert_string_equal(workers[i].error.message, "");
    assert_int_equal(workers[i].right_answers, RUNS);
  }
}

/* First, so that the threads also race to start the driver. */
static void threads_with_their_own_contexts_and_one_cache(void **state) {
  Fixture *f = *state;
  f->sample = sample_bundle(f->ctx, true);
  fixture_open(f);
  const char *cache = format(f->ctx, "%s/cache", f->folder);
  run_workers(f, (gfb_runtime_options){.cache_dir = cache});
  assert_true(fixture_file(f, cache, 1) && !fixture_file(f, cache, 2));
}

/* The context comes from another bundle's runtime, so that the threads race to upload and to release the weights. */
static void threads_in_one_context(void **state) {
  Fixture *f = *state;
  f->sample = sample_bundle(f->ctx, true);
  fixture_start(f, (gfb_runtime_options){0});
  fixture_open(f);
  run_workers(f, (gfb_runtime_options){.cl_context = gfb_runtime_describe(f->runtime)->cl_context});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LOADER_TEST(threads_with_their_own_contexts_and_one_cache),
      LOADER_TEST(threads_in_one_context),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
