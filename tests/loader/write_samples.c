/* write_samples FOLDER BUNDLE...: the files that the tool's test reads, which are also the fuzzers' seeds. */
#include "base/text.h"
#include "bundle/output.h"
#include "image.h"
#include "sample.h"
#include "toolkit/tensor_file.h"

#include <string.h>

static void write_npy(Context *ctx, const char *folder, const char *name, TensorFile tensor) {
  FILE *file = fopen(format(ctx, "%s/tensors/%s.npy", folder, name), "wb");
  CHECK(ctx, file && tensor_file_write_npy(file, &tensor) && !fclose(file));
}

static void write_tensors(Context *ctx, const char *folder) {
  float x[LARGE], y[LARGE];
  sample_input(x, LARGE, 1);
  sample_output(y, LARGE, 1);
  write_npy(ctx, folder, "x8", (TensorFile){GFB_FLOAT32, 2, {SMALL / 4, 4}, 4 * SMALL, x});
  write_npy(ctx, folder, "y8", (TensorFile){GFB_FLOAT32, 1, {SMALL}, 4 * SMALL, y});
  write_npy(ctx, folder, "x64", (TensorFile){GFB_FLOAT32, 2, {LARGE / 4, 4}, 4 * LARGE, x});
  write_npy(ctx, folder, "y64", (TensorFile){GFB_FLOAT32, 1, {LARGE}, 4 * LARGE, y});
  write_npy(ctx, folder, "doubles", (TensorFile){GFB_FLOAT64, 2, {SMALL / 4, 4}, 8 * SMALL, x});
  char proto[8 + 4 * SMALL] = "\010\2\010\4\020\1\042\040"; /* dims 2 and 4, float32, then the packed values */
  memcpy(proto + 8, x, 4 * SMALL);
  output_file(ctx, format(ctx, "%s/tensors/x8.pb", folder), proto, sizeof proto);
}

/* Also uncompressed, where a fuzzer's changes reach single fields. */
static void write_bundle(Context *ctx, const char *folder, const char *name, const Bundle *bundle) {
  const char *path = format(ctx, "%s/bundles/%s.gfb", folder, name);
  bundle_write(ctx, bundle, path);
  Image expanded = image_expand(ctx, image_read(ctx, path), 0);
  output_file(ctx, format(ctx, "%s/bundles/%s-expanded.gfb", folder, name), expanded.bytes, (int64_t)expanded.size);
}

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  Context *ctx = context_create();
  write_tensors(ctx, argv[1]);
  Bundle *bundle = sample_bundle(ctx, false);
  BundleTarget *nvidia = sample_add_target(ctx, bundle, "nvidia:sm_90");
  sample_add_code(ctx, nvidia, GFB_CODE_CUBIN, 90, "no real cubin");
  sample_add_code(ctx, nvidia, GFB_CODE_PTX, 90, "no real PTX");
  nvidia->min_capability = 1000;
  write_bundle(ctx, argv[1], "sample", bundle);

  bundle = sample_bundle(ctx, false);
  sample_add_self_test(ctx, bundle);
  sample_add_overflow_flags(ctx, bundle);
  write_bundle(ctx, argv[1], "checked", bundle);

  bundle = sample_bundle(ctx, false);
  sample_add_report(ctx, bundle);
  sample_add_image_target(ctx, bundle);
  write_bundle(ctx, argv[1], "reporting", bundle);

  bundle = sample_bundle(ctx, false);
  sample_count_runs(bundle);
  sample_add_random_key(ctx, bundle);
  write_bundle(ctx, argv[1], "counting", bundle);

  bundle = sample_bundle(ctx, false);
  sample_add_loops(ctx, bundle, 2, 3);
  write_bundle(ctx, argv[1], "looping", bundle);

  bundle = sample_bundle(ctx, false);
  bundle->name = "\"quoted\" \\ \033[2J \xc2\x9b \xff caf\xc3\xa9";
  for (int i = 0; i < 2; i++) bundle->shape_sets.at[i].inputs.at[0].name = "spare=x";
  for (int i = 0; i < 20; i++) PUSH(ctx, bundle->properties, (gfb_property){format(ctx, "label%d", i), "bird"});
  write_bundle(ctx, argv[1], "names", bundle);
  for (int i = 2; i < argc; i++) {
    Image expanded = image_expand(ctx, image_read(ctx, argv[i]), 0);
    output_file(ctx, format(ctx, "%s/bundles/expanded-%d.gfb", argv[1], i), expanded.bytes, (int64_t)expanded.size);
  }
  context_destroy(ctx);
  return 0;
}
