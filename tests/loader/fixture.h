/* What each test of the loader starts with: a context, a folder of its own, and the sample's description. */
#ifndef TESTS_LOADER_FIXTURE_H
#define TESTS_LOADER_FIXTURE_H

#include "base/text.h"
#include "sample.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
  Context *ctx;
  const char *folder, *path; /* the path is that of the bundle, in the folder */
  Bundle *sample;
  gfb_bundle *bundle; /* this and the runtime are released for the test */
  gfb_runtime *runtime;
  gfb_error error;
} Fixture;

int fixture_set_up(void **state);
int fixture_tear_down(void **state);
#define LOADER_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)

void fixture_open(Fixture *f);                                      /* writes the description and opens it */
gfb_status fixture_create(Fixture *f, gfb_runtime_options options); /* replaces the runtime; sets options.size */
void fixture_start(Fixture *f, gfb_runtime_options options);        /* both, which must succeed */
void fixture_check_run(Fixture *f, int seed);
const char *fixture_target(const Fixture *f); /* the name of the chosen one */

/* Adds a target "native" that holds the default device's own binaries of the sample. */
BundleTarget *fixture_add_native(Fixture *f);

/* How a bundle is refused when a field of a table's first record is far too large. */
typedef struct {
  gfb_file_section_kind kind;
  size_t offset;
  gfb_status status;
  const char *message;
} FieldFault;

#define FIELD(kind, record, field) GFB_SECTION_##kind, offsetof(gfb_file_##record, field)
void fixture_check_faults(Fixture *f, const char *path, const FieldFault *faults, int count);

/* The paths of a folder's files, sorted; NULL past the end. */
const char *fixture_file(Fixture *f, const char *folder, int index);

#define assert_holds(text, part)                                                                                       \
  do {                                                                                                                 \
    if (!strstr(text, part)) assert_string_equal(text, part);                                                          \
  } while (0)

#define assert_ok(f, call)                                                                                             \
  do {                                                                                                                 \
    if (call) assert_string_equal((f)->error.message, "no error");                                                     \
  } while (0)

#define assert_refused(f, call, expected, part)                                                                        \
  do {                                                                                                                 \
    (f)->error = (gfb_error){0};                                                                                       \
    gfb_status returned = (call);                                                                                      \
    assert_holds((f)->error.message, part);                                                                            \
    assert_int_equal(returned, expected);                                                                              \
    assert_int_equal((f)->error.status, expected);                                                                     \
  } while (0)

#endif
