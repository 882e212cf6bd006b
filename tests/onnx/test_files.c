/* External data and tensor files, in a folder that each test makes under the current one. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "expect.h"
#include "onnx/model.h"

static void remove_path(void *path) { (void)remove(path); }

static const char *removed_later(Context *ctx, const char *folder, const char *name) {
  char *path = format(ctx, "%s/%s", folder, name);
  context_defer(ctx, remove_path, path);
  return path;
}

static const char *make_folder(Context *ctx, const char *parent) {
  const char *path = mkdtemp((char *)removed_later(ctx, parent, "folder XXXXXX"));
  assert_non_null(path);
  return path;
}

static const char *make_file(Context *ctx, const char *folder, const char *name, const void *data, size_t size) {
  const char *path = removed_later(ctx, folder, name);
  FILE *file = fopen(path, "wb");
  assert_true(file && fwrite(data, 1, size, file) == size && !fclose(file));
  return path;
}

static const char *make_model(Context *ctx, const char *folder, const char *location, const char *more) {
  const char *text =
      format(ctx, "<opset_import: [\"\" : 17]> g () => (w) <uint8[2] w = [\"location\": \"%s\"%s]> {}", location, more);
  return make_file(ctx, folder, "m.onnxtxt", text, strlen(text));
}

static void read_model(Context *ctx, void *path) { (void)onnx_read_model(ctx, path); }
static void read_tensor(Context *ctx, void *path) { (void)onnx_read_tensor(ctx, path); }

static void reads_a_range_and_counts_it_in_the_fingerprint(void **state) {
  const char *folder = make_folder(*state, "."), *data = make_file(*state, folder, "w.bin", "abcd", 4);
  const char *path = make_model(*state, folder, "w.bin", ", \"offset\": \"1\", \"length\": \"2\"");
  const OnnxModel *model = onnx_read_model(*state, path);
  assert_memory_equal(model->graph.initializers.at->data, "bc", 2);
  assert_int_equal(model->files.count, 2);
  assert_string_equal(model->files.at[1], data);
  make_file(*state, folder, "w.bin", "aBcd", 4);
  assert_true(onnx_read_model(*state, path)->fingerprint != model->fingerprint);
}

static void names_each_fault_of_external_data(void **state) {
  static const char *const cases[][3] = {
      {"gone.bin", "", "No such file"},
      {"w.bin", ", \"offset\": \"3\"", "is truncated"},
      {"w.bin", ", \"offset\": \"9223372036854775807\"", "is truncated"},
      {"w.bin", ", \"offset\": \"-1\"", "as an offset"},
      {"w.bin", ", \"length\": \"3\"", "needs 2 bytes"},
      {"", "", "no location"},
      {"../beside.bin", "", "outside the model's folder"},
      {"a/../../beside.bin", "", "outside the model's folder"},
      {"/beside.bin", "", "outside the model's folder"},
      {"link.bin", "", "outside the model's folder"},
  };
  const char *parent = make_folder(*state, "."), *folder = make_folder(*state, parent);
  make_file(*state, parent, "beside.bin", "abcd", 4);
  make_file(*state, folder, "w.bin", "abcd", 4);
  assert_int_equal(symlink("../beside.bin", removed_later(*state, folder, "link.bin")), 0);
  for (int i = 0; i < COUNT_OF(cases); i++)
    expect_failure(*state, read_model, make_model(*state, folder, cases[i][0], cases[i][1]), cases[i][2]);
}

static void follows_a_cache_that_links_both_files_to_one_store(void **state) {
  const char *store = make_folder(*state, "."), *folder = make_folder(*state, ".");
  const char *model = make_model(*state, store, "w.bin", ""), *data = make_file(*state, store, "1f0e", "ab", 2);
  const char *path = removed_later(*state, folder, "net.onnxtxt");
  assert_int_equal(symlink(format(*state, "../%s", model), path), 0);
  assert_int_equal(symlink(format(*state, "../%s", data), removed_later(*state, folder, "w.bin")), 0);
  assert_memory_equal(onnx_read_model(*state, path)->graph.initializers.at->data, "ab", 2);
}

static void tells_tensor_files_apart_by_their_contents(void **state) {
  static const char npy[] = "\x93NUMPY\1\0\x3a\0{'descr': '>i2', 'fortran_order': False, 'shape': (2,), }\n\0\1\0\2";
  static const char proto[] = "\x08\x02\x10\x05\x4a\x04\1\0\2\0";
  const char *folder = make_folder(*state, ".");
  const char *paths[] = {make_file(*state, folder, "a", npy, sizeof npy - 1),
                         make_file(*state, folder, "b", proto, sizeof proto - 1)};
  for (int i = 0; i < COUNT_OF(paths); i++) {
    OnnxTensor t = onnx_read_tensor(*state, paths[i]);
    assert_string_equal(onnx_type_name(t.type), "int16");
    assert_true(shape_equal(&t.shape, &SHAPE(2)));
    assert_memory_equal(t.data, "\1\0\2\0", 4);
  }
  expect_failure(*state, read_tensor, make_file(*state, folder, "c", "1, 2", 4),
                 "neither a .npy file nor an ONNX tensor");
  expect_failure(*state, read_tensor, folder, "is a folder");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(reads_a_range_and_counts_it_in_the_fingerprint),
      TEST(names_each_fault_of_external_data),
      TEST(follows_a_cache_that_links_both_files_to_one_store),
      TEST(tells_tensor_files_apart_by_their_contents),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
