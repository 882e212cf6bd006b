/* What the readers' tests share: a context for each test, and a check of a failure's message. */
#ifndef TESTS_ONNX_EXPECT_H
#define TESTS_ONNX_EXPECT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#undef fail /* the compiler has its own */

#include "base/text.h"

static inline int create_context(void **state) {
  *state = context_create();
  return 0;
}

static inline int destroy_context(void **state) {
  context_destroy(*state);
  return 0;
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, create_context, destroy_context)

static inline void expect_failure(Context *ctx, void (*body)(Context *, void *), const void *user, const char *part) {
  const char *message = context_try(ctx, body, (void *)user);
  if (!message || !strstr(message, part)) assert_string_equal(message ? message : "no failure", part);
}

#endif
