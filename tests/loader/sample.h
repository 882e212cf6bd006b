/* A small bundle with hand-written kernels that uses all of the format, for tests to alter and write.
 *
 *     y[i] = x[i] * (2 * gain[i]) + bias[i] + table[i]      for the shape sets n=8 and n=64
 *     ticket = the first word of a zeroed arena
 *
 * The doubling is in the Prepare stage, and shares its kernel with the last addition. The bias is added through whole
 * buffers and offsets, the rest through sub-buffers. Each shape set has its own program. The model also has an input
 * that it never reads, "spare", and an empty output, "none". */
#ifndef TESTS_LOADER_SAMPLE_H
#define TESTS_LOADER_SAMPLE_H

#include "bundle/bundle.h"

enum { SMALL = 8, LARGE = 64, SAMPLE_GROUP = 8, SAMPLE_DISPATCHES = 4 };
enum { UNIT_DOUBLE, UNIT_SCALE, UNIT_BIAS, UNIT_TABLE, UNIT_TICKET, UNIT_COUNT };
enum { T_X, T_Y, T_TICKET, T_GAIN, T_BIAS, T_TABLE, T_DOUBLED, T_SCALED, T_BIASED, T_COUNTER, T_EMPTY, TENSOR_COUNT };

extern const char sample_source[];

/* With one target, "portable". A `raw` one has a table that is too large and too random to compress. */
Bundle *sample_bundle(Context *ctx, bool raw);

/* Adds a target like the first, whose programs have no forms yet. Returns it, valid until the next one is added. */
BundleTarget *sample_add_target(Context *ctx, Bundle *bundle, const char *name);
void sample_add_code(Context *ctx, BundleTarget *target, gfb_code_kind kind, int capability, const char *text);

/* Likewise: "images", with source that reads the bias through an image. */
BundleTarget *sample_add_image_target(Context *ctx, Bundle *bundle);

/* Makes each run add one to the ticket. */
void sample_count_runs(Bundle *bundle);

/* Puts the first shape set's last launch in two loops. Each turn adds an octal digit to the ticket: 4 * outer + inner.
 */
void sample_add_loops(Context *ctx, Bundle *bundle, uint32_t outer, uint32_t inner);

/* Makes the ticket's counter each shape set's overflow flag. */
void sample_add_overflow_flags(Context *ctx, Bundle *bundle);

/* For both shape sets, and both outputs that are not empty. */
void sample_add_self_test(Context *ctx, Bundle *bundle);

void sample_input(float *x, int n, int seed);
void sample_output(float *y, int n, int seed);
bool sample_is_right(const float *y, int n, int seed);

/* Sets the input, runs, and compares the outputs; *right is untouched unless the status is GFB_OK. */
gfb_status sample_run(gfb_runtime *runtime, int seed, bool *right, gfb_error *error);

/* To the first shape set, as tensor number TENSOR_COUNT. No kernel reads it. */
void sample_add_random_key(Context *ctx, Bundle *bundle);

/* Likewise, with two checks, and the length of y as its counted axis. No kernel writes it. */
void sample_add_report(Context *ctx, Bundle *bundle);

#endif
