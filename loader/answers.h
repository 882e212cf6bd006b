/* A self-test's inputs, and how an output is held against its answers. The compiler makes the answers with these same
 * functions, and docs/format.md fixes them, so what they compute can never change. */
#ifndef LOADER_ANSWERS_H
#define LOADER_ANSWERS_H

#include <gpufuse/format.h>
#include <stdbool.h>

/* Fills the input number `index`, of `count` elements of a gfb_type. */
void gfbi_make_up_input(const gfb_file_self_test *test, uint32_t index, uint32_t type, uint64_t count, void *data);

/* Takes the test's answer_count elements, which is at most `count`, from an output. */
void gfbi_pick_answers(const gfb_file_self_test *test, uint32_t type, uint64_t count, const void *data, float *answers);

/* Floats and bytes are magnitudes, which may be near the right one. Other types are right or wrong. */
bool gfbi_is_magnitude(uint32_t type);

/* For magnitudes the mean square of the differences, which is infinite unless each NaN and infinity matches. For other
 * types, the share that differ. */
double gfbi_answers_error(uint32_t type, const float *actual, const float *expected, uint32_t count);

#endif
