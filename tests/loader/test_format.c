/* Writing, opening and querying bundles, good and damaged. None of it needs a driver. */
#include "bundle/output.h"
#include "fixture.h"
#include "image.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static Image written(Fixture *f) {
  bundle_write(f->ctx, f->sample, f->path);
  return image_read(f->ctx, f->path);
}

static gfb_status open_image(Fixture *f, Image image) {
  gfb_bundle_close(f->bundle);
  return gfb_bundle_open_memory(image.bytes, image.size, NULL, &f->bundle, &f->error);
}

static void assert_unchanged(Fixture *f, Image before) {
  Image now = image_read(f->ctx, f->path);
  assert_int_equal(now.size, before.size);
  assert_memory_equal(now.bytes, before.bytes, now.size);
}

static void check_model(const gfb_bundle *bundle) {
  const gfb_model *model = gfb_bundle_model(bundle);
  assert_string_equal(model->name, "sample");
  assert_int_equal(model->fingerprint, 0x0123456789abcdefU);
  assert_true(model->input_count == 2 && model->output_count == 3 && model->shape_count == 2);
  assert_string_equal(gfb_bundle_metadata(bundle, "labels"), "cat,dog");
  const gfb_tensor *x = gfb_bundle_input(bundle, 1, 0);
  assert_string_equal(x->name, "x");
  assert_true(x->type == GFB_FLOAT32 && x->rank == 2 && x->dims[0] == 16 && x->dims[1] == 4 && x->size == 256);
  assert_int_equal(gfb_bundle_output(bundle, 0, 2)->size, 0);
  const gfb_unit *unit = gfb_workload_unit(gfb_bundle_workload(bundle, 0, 1), UNIT_TABLE);
  assert_string_equal(unit->name, "add_table");
  assert_true(unit->global_size[0] == LARGE && unit->local_size[0] == SAMPLE_GROUP && unit->program == 1);
  assert_true(gfb_unit_argument(unit, 2)->tensor == T_Y && gfb_unit_argument(unit, 2)->access == GFB_WRITE);
}

static void queries_give_what_was_written(void **state) {
  Fixture *f = *state;
  fixture_open(f);
  check_model(f->bundle);
  const gfb_workload *workload = gfb_bundle_workload(f->bundle, 0, 0);
  assert_int_equal(workload->dispatches, SAMPLE_DISPATCHES);
  assert_int_equal(workload->weight_bytes, 2 * BUNDLE_ALIGNMENT + 4 * LARGE);
  assert_int_equal(workload->persistent_bytes, 4 * LARGE + 4);
  assert_int_equal(workload->scratch_bytes, BUNDLE_ALIGNMENT + 4 * LARGE); /* shared with the larger shape set */
  assert_int_equal(workload->io_bytes, 8 * LARGE + 24 + 4);
  uint64_t one_source = gfb_bundle_section(f->bundle, GFB_FILE_FIRST_TABLE_COUNT)->stored_size; /* for both programs */
  assert_int_equal(gfb_bundle_target(f->bundle, 0)->stored_bytes, one_source);
  uint32_t ids[2] = {99, 99};
  assert_int_equal(gfb_workload_tensor_units(workload, T_SCALED, ids, 1), 2);
  assert_true(ids[0] == UNIT_SCALE && ids[1] == 99);
  assert_false(gfb_bundle_input(f->bundle, 2, 0) || gfb_bundle_input(f->bundle, 0, 2) ||
               gfb_bundle_target(f->bundle, 1));
  assert_false(gfb_workload_unit(workload, UNIT_COUNT) || gfb_workload_tensor(workload, TENSOR_COUNT));
  assert_null(gfb_bundle_metadata(f->bundle, "label"));
}

static void shapes_are_found_by_whole_items(void **state) {
  Fixture *f = *state;
  fixture_open(f);
  uint32_t shape = 9;
  assert_ok(f, gfb_bundle_find_shape(f->bundle, "n=64, batch=1", &shape, &f->error));
  assert_int_equal(shape, 1);
  assert_refused(f, gfb_bundle_find_shape(f->bundle, "n=6", &shape, &f->error), GFB_ERROR_ARGUMENT, "'batch=1,n=64'");
  assert_refused(f, gfb_bundle_find_shape(f->bundle, "batch=1", &shape, &f->error), GFB_ERROR_ARGUMENT,
                 "more than one");
}

static uint64_t stored_weights(const gfb_bundle *bundle, bool compressed) {
  uint64_t total = 0;
  const gfb_section *section;
  for (uint32_t i = 0; (section = gfb_bundle_section(bundle, i)); i++) {
    if (strcmp(section->kind, "weights") != 0 || section->compressed != compressed) continue;
    if (!compressed) assert_int_equal(section->offset % (1 << 16), 0);
    total += section->stored_size;
  }
  return total;
}

static void weights_are_stored_once_and_raw_unless_they_shrink(void **state) {
  Fixture *f = *state;
  f->sample = sample_bundle(f->ctx, true);
  BundleBytes table = f->sample->weights.at[2], zeros = {allocate(f->ctx, 1 << 20, 1), 1 << 20};
  PUSH(f->ctx, f->sample->weights, zeros);
  PUSH(f->ctx, f->sample->weights, table); /* never used */
  for (int i = 0; i < 5; i++) PUSH(f->ctx, f->sample->weight_blocks, i == 3 ? 7 : 2);
  BundleTarget *second = sample_add_target(f->ctx, f->sample, "second");
  sample_add_code(f->ctx, second, GFB_CODE_SOURCE, 0, sample_source);
  second->workloads.at[1].tensors.at[T_TABLE].index = 3;
  fixture_open(f);
  assert_int_equal(stored_weights(f->bundle, false), 2 * BUNDLE_ALIGNMENT + table.size);
  assert_in_range(stored_weights(f->bundle, true), 1, 2000);
}

static void opens_from_a_descriptor_at_any_offset(void **state) {
  Fixture *f = *state;
  Image image = written(f);
  Output *archive = output_open(f->ctx, f->path);
  output_write(archive, 5001, image.bytes, (int64_t)image.size);
  output_write(archive, 5001 + (int64_t)image.size, "more", 4);
  output_commit(archive);
  for (uint64_t flags = 0; flags <= GFB_OPEN_COPY; flags++) {
    gfb_bundle_options options = {sizeof options, flags};
    int fd = open(f->path, O_RDONLY);
    gfb_bundle_close(f->bundle);
    assert_refused(f, gfb_bundle_open_fd(fd, 5001, image.size + 5, &options, &f->bundle, &f->error), GFB_ERROR_FILE,
                   "too few");
    assert_refused(f, gfb_bundle_open_fd(fd, UINT64_MAX, 2, &options, &f->bundle, &f->error), GFB_ERROR_FILE,
                   "too few");
    assert_ok(f, gfb_bundle_open_fd(fd, 5001, image.size, &options, &f->bundle, &f->error));
    close(fd);
    check_model(f->bundle);
  }
}

static void other_files_are_refused_with_the_cause(void **state) {
  Fixture *f = *state;
  assert_refused(f, gfb_bundle_open(f->path, NULL, &f->bundle, &f->error), GFB_ERROR_FILE, f->path);
  assert_refused(f, gfb_bundle_open(f->folder, NULL, &f->bundle, &f->error), GFB_ERROR_FILE, "directory");
  assert_refused(f, gfb_bundle_open("a\033[2J\xc2\x9b", NULL, &f->bundle, &f->error), GFB_ERROR_FILE, "(a?[2J?\?)");
  assert_refused(f, gfb_bundle_open(NULL, NULL, &f->bundle, &f->error), GFB_ERROR_ARGUMENT, "null");
  output_file(f->ctx, f->path, "", 0);
  assert_refused(f, gfb_bundle_open(f->path, NULL, &f->bundle, &f->error), GFB_ERROR_DAMAGED, "empty");
  output_file(f->ctx, f->path, "<html>", 6);
  assert_refused(f, gfb_bundle_open(f->path, NULL, &f->bundle, &f->error), GFB_ERROR_DAMAGED, "not a gpufuse bundle");
  assert_int_equal(remove(f->path) || mkfifo(f->path, 0600), 0);
  assert_refused(f, gfb_bundle_open(f->path, NULL, &f->bundle, &f->error), GFB_ERROR_FILE, "not a regular file");
  assert_int_equal(gfb_bundle_open(f->path, NULL, &f->bundle, NULL), GFB_ERROR_FILE);
}

static void options_may_be_shorter_or_longer(void **state) {
  Fixture *f = *state;
  written(f);
  struct {
    gfb_bundle_options known;
    uint64_t later;
  } options = {{0, 0}, 1};
  assert_refused(f, gfb_bundle_open(f->path, &options.known, &f->bundle, &f->error), GFB_ERROR_ARGUMENT, "sizeof");
  options.known.size = sizeof options;
  assert_refused(f, gfb_bundle_open(f->path, &options.known, &f->bundle, &f->error), GFB_ERROR_TOO_NEW, "option");
  options.later = 0;
  assert_ok(f, gfb_bundle_open(f->path, &options.known, &f->bundle, &f->error));
  gfb_bundle_close(f->bundle);
  options.known.flags = 1 << 20;
  assert_refused(f, gfb_bundle_open(f->path, &options.known, &f->bundle, &f->error), GFB_ERROR_TOO_NEW, "flag");
  options.known.size = offsetof(gfb_bundle_options, flags);
  assert_ok(f, gfb_bundle_open(f->path, &options.known, &f->bundle, &f->error));
}

static void every_truncation_is_refused(void **state) {
  Fixture *f = *state;
  Image image = written(f);
  for (size_t size = 1; size < image.size; size++) {
    uint8_t *exact = memcpy(allocate_block(f->ctx, (int64_t)size), image.bytes, size); /* so that ASan sees overruns */
    assert_refused(f, open_image(f, (Image){exact, size}), GFB_ERROR_DAMAGED, "truncated");
    release_block(f->ctx, exact);
  }
}

/* Without raw weights a bundle has no padding, so no byte is without meaning. */
static void every_flipped_bit_is_refused(void **state) {
  Fixture *f = *state;
  Image image = written(f);
  for (size_t bit = 0; bit < 8 * image.size; bit++) {
    image.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    assert_int_equal(open_image(f, image), GFB_ERROR_DAMAGED);
    image.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
  }
  assert_ok(f, open_image(f, image));
}

static void a_later_release_may_add_sections_and_fields(void **state) {
  Fixture *f = *state;
  assert_ok(f, open_image(f, image_expand(f->ctx, written(f), 24)));
  check_model(f->bundle);
}

/* Applies `edit` to a copy `i` of the image, mends its checksums, and expects a refusal. */
#define REFUSES(edit, status, part)                                                                                    \
  do {                                                                                                                 \
    Image i = image_expand(f->ctx, original, 0);                                                                       \
    edit;                                                                                                              \
    image_seal(i);                                                                                                     \
    assert_refused(f, open_image(f, i), status, part);                                                                 \
  } while (0)

#define TENSOR(id) IMAGE_TABLE(i, TENSORS, gfb_file_tensor)[id]
#define UNIT(id) IMAGE_TABLE(i, UNITS, gfb_file_unit)[id]
#define ARGUMENT(id) IMAGE_TABLE(i, ARGUMENTS, gfb_file_argument)[id]

static void what_a_later_release_requires_is_named(void **state) {
  Fixture *f = *state;
  Image original = written(f);
  uint32_t unknown = image_header(original)->section_count;
  REFUSES(image_header(i)->version = 2, GFB_ERROR_TOO_NEW, "version 2");
  REFUSES(image_sections(i)[unknown].flags = GFB_SECTION_REQUIRED, GFB_ERROR_TOO_NEW, "kind 1000");
  REFUSES(image_sections(i)[0].codec = 2, GFB_ERROR_TOO_NEW, "codec 2");
  REFUSES(TENSOR(T_BIAS).storage = 1, GFB_ERROR_TOO_NEW, "'bias'");
  REFUSES(TENSOR(T_BIAS).strides[0] = 8, GFB_ERROR_TOO_NEW, "'bias'");
  REFUSES(ARGUMENT(0).kind = 3, GFB_ERROR_TOO_NEW, "argument of kind 3");
  REFUSES(IMAGE_TABLE(i, PORTS, gfb_file_tensor)->type = 16, GFB_ERROR_TOO_NEW, "type 16");
}

static const gfb_device any_device = {.name = "any",
                                      .identity = "",
                                      .features = GFB_FEATURE_INT64,
                                      .global_memory = 1 << 30,
                                      .max_allocation = 1 << 30,
                                      .max_group_size = 64,
                                      .max_group_dims = {64, 64, 64},
                                      .max_argument_bytes = 256,
                                      .address_bits = 64};

static void expect_second_target(Fixture *f, Image image, const char *reason) {
  uint32_t target = 0;
  image_seal(image);
  f->error.status = GFB_OK;
  assert_ok(f, open_image(f, image));
  assert_int_equal(f->error.status, GFB_OK);
  for (uint32_t shape = 0; shape < 2; shape++) {
    assert_refused(f, gfb_bundle_match(f->bundle, 0, shape, &any_device, 0, NULL, &f->error), GFB_ERROR_NO_TARGET,
                   reason);
    assert_ok(f, gfb_bundle_choose(f->bundle, shape, &any_device, 0, &target, &f->error));
    assert_int_equal(target, 1);
    const gfb_unit *unit = gfb_workload_unit(gfb_bundle_workload(f->bundle, 1, shape), UNIT_TABLE);
    assert_true(unit->program == shape && gfb_unit_argument(unit, 2)->tensor == T_Y);
  }
}

#define PASSES_OVER(edit, reason)                                                                                      \
  do {                                                                                                                 \
    Image i = image_expand(f->ctx, original, 0);                                                                       \
    edit;                                                                                                              \
    expect_second_target(f, i, reason);                                                                                \
  } while (0)

#define FIRST_TARGET IMAGE_TABLE(i, TARGETS, gfb_file_target)[0]

static void a_later_target_takes_no_other_with_it(void **state) {
  Fixture *f = *state;
  sample_add_code(f->ctx, sample_add_target(f->ctx, f->sample, "second"), GFB_CODE_SOURCE, 0, sample_source);
  Image original = written(f);
  const uint64_t later_feature = (uint64_t)1 << 63;
  PASSES_OVER(ARGUMENT(0).kind = 3, "argument of kind 3");
  PASSES_OVER(UNIT(UNIT_COUNT + 1).stage = 2, "stage 2"); /* in the second shape set */
  PASSES_OVER(TENSOR(T_BIAS).storage = 1, "'bias'");
  PASSES_OVER(TENSOR(T_BIAS).strides[0] = 8, "'bias'");
  PASSES_OVER(TENSOR(T_BIAS).place = GFB_PLACE_STATE + 1, "'bias'");
  PASSES_OVER(IMAGE_TABLE(i, ARENAS, gfb_file_arena)[2].flags = 4, "flags 4");
  PASSES_OVER(for (int k = 0; k < 2; k++) IMAGE_TABLE(i, CODES, gfb_file_code)[k].kind = 4, "later loader");
  PASSES_OVER(FIRST_TARGET.features = later_feature, "later loader");
  PASSES_OVER((FIRST_TARGET.features = later_feature, ARGUMENT(0).tensor = T_X), "later loader");
  REFUSES(ARGUMENT(0).tensor = T_X, GFB_ERROR_DAMAGED, "Prepare stage");
  REFUSES((ARGUMENT(0).kind = 3, UNIT(1).argument_count = UINT32_MAX), GFB_ERROR_DAMAGED, "too few records");
}

static void impossible_records_are_refused(void **state) {
  Fixture *f = *state;
  Image original = written(f);
  REFUSES(image_sections(i)[GFB_SECTION_ARENAS].record_size = 8, GFB_ERROR_DAMAGED, "wrong size");
  REFUSES((image_sections(i)[2].kind = 63, image_sections(i)[2].flags = 0), GFB_ERROR_DAMAGED, "table is missing");
  REFUSES(TENSOR(T_BIASED).size += 4, GFB_ERROR_DAMAGED, "outside its arena");
  REFUSES(TENSOR(T_SCALED).offset = 4, GFB_ERROR_DAMAGED, "not aligned");
  REFUSES(TENSOR(T_GAIN).index = 3, GFB_ERROR_DAMAGED, "its weight");
  REFUSES(TENSOR(T_X).name = 1 << 20, GFB_ERROR_DAMAGED, "string");
  REFUSES(UNIT(1).local_size[0] = 3, GFB_ERROR_DAMAGED, "impossible sizes");
  REFUSES(UNIT(1).program = 2, GFB_ERROR_DAMAGED, "no program");
  REFUSES(UNIT(2).stage = GFB_STAGE_PREPARE, GFB_ERROR_DAMAGED, "out of order");
  REFUSES(UNIT(1).argument_count = UINT32_MAX, GFB_ERROR_DAMAGED, "too few records");
  REFUSES(ARGUMENT(0).access = GFB_WRITE, GFB_ERROR_DAMAGED, "writes an input or a weight");
  REFUSES(ARGUMENT(3).kind = GFB_ARGUMENT_OFFSET, GFB_ERROR_DAMAGED, "has no buffer"); /* the input */
  REFUSES(ARGUMENT(0).tensor = T_X, GFB_ERROR_DAMAGED, "Prepare stage");
  REFUSES(IMAGE_TABLE(i, PORTS, gfb_file_tensor)->dims[0] = 3, GFB_ERROR_DAMAGED, "not that of its shape");
  REFUSES(IMAGE_TABLE(i, WEIGHTS, gfb_file_weight)->offset = 1 << 20, GFB_ERROR_DAMAGED, "outside its section");
  REFUSES(IMAGE_TABLE(i, CODES, gfb_file_code)->section = 0, GFB_ERROR_DAMAGED, "code is missing");
}

static void huge_claims_are_refused_with_their_numbers(void **state) {
  Fixture *f = *state;
  Image original = written(f);
  REFUSES(image_sections(i)[3].stored_size = 1000000000000, GFB_ERROR_DAMAGED, "claims 1000000000000 bytes");
  REFUSES(IMAGE_TABLE(i, ARENAS, gfb_file_arena)->size = UINT64_MAX, GFB_ERROR_DAMAGED, "18446744073709551615");
  image_sections(original)[3].size = 200000000;
  image_seal(original);
  assert_refused(f, open_image(f, original), GFB_ERROR_DAMAGED, "bytes to 200000000");
}

static void write_sample(Context *ctx, void *fixture) {
  Fixture *f = fixture;
  bundle_write(ctx, f->sample, f->path);
}

static void the_same_description_gives_the_same_bytes(void **state) {
  Fixture *f = *state;
  Image first = written(f);
  f->sample = sample_bundle(f->ctx, false);
  written(f);
  assert_unchanged(f, first);
}

static void a_wrong_description_leaves_the_previous_file(void **state) {
  Fixture *f = *state;
  Image before = written(f);
  f->sample->targets.at[0].workloads.at[1].units.count--;
  const char *message = context_try(f->ctx, write_sample, f);
  assert_holds(message ? message : "", "nothing writes the output 'ticket'");
  assert_unchanged(f, before);
}

/* The limit on a file's size ends the writer in mid-write with a signal or, if that is ignored, acts as a full disk. */
static int write_under_limit(Fixture *f, rlim_t bytes, bool killed) {
  pid_t child = fork();
  if (child == 0) {
    signal(SIGXFSZ, killed ? SIG_DFL : SIG_IGN);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes});
    const char *message = context_try(f->ctx, write_sample, f);
    _exit(message && strstr(message, "cannot write") ? 1 : 0);
  }
  int status = 0;
  assert_int_equal(waitpid(child, &status, 0), child);
  return status;
}

static void a_full_disk_or_a_kill_leaves_the_previous_file(void **state) {
  Fixture *f = *state;
  Image before = written(f);
  f->sample = sample_bundle(f->ctx, true);
  for (int killed = 0; killed < 2; killed++) {
    for (rlim_t bytes = 0; bytes < 150000; bytes = 3 * bytes + 1000) {
      int status = write_under_limit(f, bytes, killed);
      assert_true(killed ? WIFSIGNALED(status) : WIFEXITED(status) && WEXITSTATUS(status) == 1);
      assert_unchanged(f, before);
    }
    if (!killed) assert_null(fixture_file(f, f->folder, 1));
  }
}

static void the_writer_follows_a_link_and_replaces_only_files(void **state) {
  Fixture *f = *state;
  const char *real = format(f->ctx, "%s/real", f->folder);
  output_file(f->ctx, real, "old", 3);
  assert_int_equal(symlink("real", f->path), 0);
  size_t size = written(f).size;
  assert_int_equal(image_read(f->ctx, real).size, size);
  assert_int_equal(remove(f->path) || mkfifo(f->path, 0600), 0);
  const char *message = context_try(f->ctx, write_sample, f);
  assert_holds(message ? message : "", "not a regular file");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LOADER_TEST(queries_give_what_was_written),
      LOADER_TEST(shapes_are_found_by_whole_items),
      LOADER_TEST(weights_are_stored_once_and_raw_unless_they_shrink),
      LOADER_TEST(opens_from_a_descriptor_at_any_offset),
      LOADER_TEST(other_files_are_refused_with_the_cause),
      LOADER_TEST(options_may_be_shorter_or_longer),
      LOADER_TEST(every_truncation_is_refused),
      LOADER_TEST(every_flipped_bit_is_refused),
      LOADER_TEST(a_later_release_may_add_sections_and_fields),
      LOADER_TEST(what_a_later_release_requires_is_named),
      LOADER_TEST(a_later_target_takes_no_other_with_it),
      LOADER_TEST(impossible_records_are_refused),
      LOADER_TEST(huge_claims_are_refused_with_their_numbers),
      LOADER_TEST(the_same_description_gives_the_same_bytes),
      LOADER_TEST(a_wrong_description_leaves_the_previous_file),
      LOADER_TEST(a_full_disk_or_a_kill_leaves_the_previous_file),
      LOADER_TEST(the_writer_follows_a_link_and_replaces_only_files),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
