/* cmocka, with a context for each test. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/context.h"
#include <cmocka.h>

static inline int open_context(void **state) { return !(*state = context_create()); }

static inline int close_context(void **state) {
  context_destroy(*state);
  return 0;
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, open_context, close_context)

#endif
