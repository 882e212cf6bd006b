/* What growth.sh runs on each of three releases.
 *
 *     growth_app write BUNDLE plain|target|required    the sample, its checks, and what a later release might add
 *     growth_app run BUNDLE                            prints the target that gave the right answer, or the error
 *     growth_app version */
#include "sample.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The preferred target needs a feature that no loader knows, and would not build. */
static void add_later_target(Context *ctx, Bundle *bundle) {
  BundleTarget *target = sample_add_target(ctx, bundle, "later");
  target->features = (uint64_t)1 << 63;
  sample_add_code(ctx, target, (gfb_code_kind)9, 0, "a later kind of code");
  sample_add_code(ctx, target, GFB_CODE_SOURCE, 0, "later source");
  BundleTarget first = bundle->targets.at[0];
  bundle->targets.at[0] = *target;
  *target = first;
}

static void write_sample(const char *path, const char *addition) {
  Context *ctx = context_create();
  Bundle *bundle = sample_bundle(ctx, false);
  bundle->producer = addition; /* which the later writer looks at */
  sample_add_self_test(ctx, bundle);
  sample_add_overflow_flags(ctx, bundle);
  if (!strcmp(addition, "target")) add_later_target(ctx, bundle);
  sample_add_image_target(ctx, bundle);
  bundle_write(ctx, bundle, path);
  context_destroy(ctx);
}

static void run_sample(const char *path) {
  gfb_bundle *bundle = NULL;
  gfb_runtime *runtime = NULL;
  gfb_error error;
  bool right = false;
  if (gfb_bundle_open(path, NULL, &bundle, &error) || gfb_runtime_create(bundle, NULL, &runtime, &error) ||
      sample_run(runtime, 1, &right, &error))
    printf("status %d: %s\n", error.status, error.message);
  else
    puts(right ? gfb_bundle_target(bundle, gfb_runtime_describe(runtime)->target)->name : "a wrong answer");
  gfb_runtime_release(runtime);
  gfb_bundle_close(bundle);
}

int main(int argc, char **argv) {
  if (argc == 4 && !strcmp(argv[1], "write"))
    write_sample(argv[2], argv[3]);
  else if (argc == 3 && !strcmp(argv[1], "run"))
    run_sample(argv[2]);
  else if (argc == 2 && !strcmp(argv[1], "version"))
    printf("loader %s\n", gfb_version());
  else
    return EXIT_FAILURE;
  return EXIT_SUCCESS;
}
