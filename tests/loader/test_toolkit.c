/* Tensor files as NumPy and protobuf write them, and suggestions. */
#include "fixture.h"
#include "image.h"
#include "toolkit/suggest.h"
#include "toolkit/tensor_file.h"

#include <stdlib.h>

#define BYTES(literal) ((BundleBytes){literal, sizeof(literal) - 1})
#define DICT(descr, fortran, shape) "{'descr': '" descr "', 'fortran_order': " #fortran ", 'shape': " shape ", }  \n"

static BundleBytes npy(Fixture *f, int version, const char *header, BundleBytes data) {
  Text text = {.ctx = f->ctx};
  uint32_t length = (uint32_t)strlen(header);
  text_append(&text, "\x93NUMPY", 6);
  text_append(&text, (char[]){(char)version, 0}, 2);
  text_append(&text, (const char *)&length, version == 1 ? 2 : 4);
  text_append(&text, header, length);
  text_append(&text, data.data, (size_t)data.size);
  return (BundleBytes){text.chars, (int64_t)text.length};
}

static void reads_as(BundleBytes file, gfb_type type, Shape shape, BundleBytes data) {
  TensorFile tensor;
  char message[TENSOR_MESSAGE_BYTES];
  if (!tensor_file_parse(file.data, (size_t)file.size, &tensor, message)) assert_string_equal(message, "no error");
  assert_true(tensor.type == type && tensor.rank == (uint32_t)shape.rank && tensor.size == (size_t)data.size);
  assert_memory_equal(tensor.dims, shape.dim, tensor.rank * sizeof(int64_t));
  assert_memory_equal(tensor.data, data.data, tensor.size);
  free(tensor.data);
}

static void refused(BundleBytes file, const char *part) {
  TensorFile tensor;
  char message[TENSOR_MESSAGE_BYTES];
  assert_false(tensor_file_parse(file.data, (size_t)file.size, &tensor, message));
  assert_holds(message, part);
}

static void npy_in_every_version_and_spelling(void **state) {
  Fixture *f = *state;
  BundleBytes data = BYTES("abcd");
  for (int version = 1; version <= 3; version++)
    reads_as(npy(f, version, DICT("<i2", False, "(2,)"), data), GFB_INT16, SHAPE(2), data);
  reads_as(npy(f, 1, "{\"shape\":(1L,2L),\"fortran_order\":False,\"descr\":\"f2\"}", data), GFB_FLOAT16, SHAPE(1, 2),
           data);
  reads_as(npy(f, 1, DICT("<f4", False, "()"), data), GFB_FLOAT32, (Shape){0}, data);
  reads_as(npy(f, 1, DICT("<u8", True, "(3, 0)"), BYTES("")), GFB_UINT64, SHAPE(3, 0), BYTES(""));
  reads_as(npy(f, 1, DICT("|b1", False, "(3,)"), BYTES("\0\1\7")), GFB_BOOL, SHAPE(3), BYTES("\0\1\1"));
}

static void npy_in_either_order_and_byte_order(void **state) {
  Fixture *f = *state;
  reads_as(npy(f, 1, DICT(">i4", False, "(2,)"), BYTES("abcdefgh")), GFB_INT32, SHAPE(2), BYTES("dcbahgfe"));
  reads_as(npy(f, 1, DICT("|u1", True, "(2, 3, 2)"), BYTES("agciekbhdjfl")), GFB_UINT8, SHAPE(2, 3, 2),
           BYTES("abcdefghijkl"));
  reads_as(npy(f, 1, DICT(">u2", True, "(2, 2)"), BYTES("AaCcBbDd")), GFB_UINT16, SHAPE(2, 2), BYTES("aAbBcCdD"));
}

static void bad_npy_is_refused_with_the_cause(void **state) {
  Fixture *f = *state;
  BundleBytes data = BYTES("abcd"), good = npy(f, 1, DICT("<i2", False, "(2,)"), data);
  for (int64_t size = 6; size < good.size; size++) refused((BundleBytes){good.data, size}, "truncated");
  refused(npy(f, 4, DICT("<f4", False, "()"), data), "version 4");
  refused(npy(f, 1, DICT("<c8", False, "()"), data), "'<c8'");
  refused(npy(f, 1, DICT("|O", False, "()"), data), "'|O'");
  refused(npy(f, 1, "{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': ()}", data), "record");
  refused(npy(f, 1, "{'descr': '<f4', 'shape': ()}", data), "malformed");
  refused(npy(f, 1, DICT("<f4", False, "(-1,)"), data), "malformed");
  refused(npy(f, 1, DICT("|u1", False, "(3,)"), data), "3 elements, but it holds 4");
  refused(npy(f, 1, DICT("|u1", False, "(4294967296, 4294967296)"), BYTES("")), "truncated");
  refused(npy(f, 1, DICT("<f4", False, "(1,1,1,1,1,1,1,1,1,1,1,1,1)"), data), "more than 12 axes");
  refused(BYTES("PK\3\4"), ".npz");
  refused(BYTES("1.0, 2.0\n"), "neither");
  refused(BYTES(""), "empty");
}

static void written_npy_is_numpys_own(void **state) {
  Fixture *f = *state;
  FILE *file = fopen(f->path, "wb");
  assert_true(file && tensor_file_write_npy(file, &(TensorFile){GFB_INT16, 1, {2}, 4, "abcd"}) && !fclose(file));
  const char *header = format(f->ctx, "%-117s\n", "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }");
  BundleBytes expected = npy(f, 1, header, BYTES("abcd"));
  Image image = image_read(f->ctx, f->path);
  assert_int_equal(image.size, expected.size);
  assert_memory_equal(image.bytes, expected.data, image.size);
}

/* In octal, a field's key is its number followed by its wire type. */
static void tensor_proto_in_every_encoding(void **state) {
  (void)state;
  reads_as(BYTES("\010\1\010\2\020\5\102\1t\112\4wxyz"), GFB_INT16, SHAPE(1, 2), BYTES("wxyz"));
  reads_as(BYTES("\012\2\1\2\020\1\042\4wxyz\045WXYZ"), GFB_FLOAT32, SHAPE(1, 2), BYTES("wxyzWXYZ"));
  reads_as(BYTES("\050\377\377\377\377\377\377\377\377\377\1\020\3"), GFB_INT8, (Shape){0}, BYTES("\377"));
  reads_as(BYTES("\020\12\052\2\200\170"), GFB_FLOAT16, (Shape){0}, BYTES("\0\74"));
  reads_as(BYTES("\020\7\072\1\5"), GFB_INT64, (Shape){0}, BYTES("\5\0\0\0\0\0\0\0"));
  reads_as(BYTES("\020\14\132\1\5"), GFB_UINT32, (Shape){0}, BYTES("\5\0\0\0"));
  reads_as(BYTES("\020\13\121stuvwxyz"), GFB_FLOAT64, (Shape){0}, BYTES("stuvwxyz"));
  reads_as(BYTES("\010\0\020\1"), GFB_FLOAT32, SHAPE(0), BYTES(""));
}

static void bad_tensor_proto_is_refused_with_the_cause(void **state) {
  (void)state;
  refused(BYTES("\010\3\020\5\112\4wxyz"), "3 elements, but it holds 2");
  refused(BYTES("\020\5\112\3xyz"), "stray bytes");
  refused(BYTES("\020\5\112\11xyz"), "whole ONNX tensor");
  refused(BYTES("\020\10"), "type 8");
  refused(BYTES("\020\1\160\1"), "another file");
  refused(BYTES("\010\377\377\377\377\377\377\377\377\377\1\020\1"), "negative");
}

static const char *nearest(const char *typed) {
  static const char *const names[] = {"--input", "--output-dir", "--json", "--dim"};
  Suggestion suggestion = {.typed = typed};
  for (int i = 0; i < COUNT_OF(names); i++) suggest(&suggestion, names[i]);
  return suggestion.best ? suggestion.best : "nothing";
}

static void suggests_only_what_is_near(void **state) {
  (void)state;
  assert_string_equal(nearest("--inptu"), "--input");
  assert_string_equal(nearest("--output_dir"), "--output-dir");
  assert_string_equal(nearest("--out"), "--output-dir");
  assert_string_equal(nearest("-JSON"), "--json");
  assert_string_equal(nearest("--fast"), "nothing");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LOADER_TEST(npy_in_every_version_and_spelling), LOADER_TEST(npy_in_either_order_and_byte_order),
      LOADER_TEST(bad_npy_is_refused_with_the_cause), LOADER_TEST(written_npy_is_numpys_own),
      LOADER_TEST(tensor_proto_in_every_encoding),    LOADER_TEST(bad_tensor_proto_is_refused_with_the_cause),
      LOADER_TEST(suggests_only_what_is_near),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
